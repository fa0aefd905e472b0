"""Outages, downtime and lost video in the page and on the console."""

import pytest
from playwright.sync_api import expect

from streamseg.outputs.console import ConsoleOutput
from tests.support.event_builder import make_event
from tests.support.report import render_report_text

FORMAT = {"source": "s", "codec": "h264", "pixel_format": "yuv420p", "width": 16, "height": 9, "fps": 25}
FORMAT |= {"frame_rate": "25/1", "start_timecode": "00:00:00:00"}


def make_live_event(event_type, time, **fields):
    return make_event(event_type, time, utc=1_800_000_000 + time, **fields)


def build_restart_events(end_reason="stopped", is_still_down=True):
    downtime = {"downtime": 20}
    return [
        make_live_event("stream.up", 0, **FORMAT),
        make_live_event("stream.loss", 5, duration=1.5),
        make_live_event("stream.down", 10, reason="stalled"),
        make_live_event("stream.end", 15, reason=end_reason, detail=None),
        *([make_live_event("stream.down", 35, reason="refused", **downtime)] if is_still_down else []),
        make_live_event("stream.up", 42, **FORMAT, **({} if is_still_down else downtime)),
    ]


@pytest.mark.parametrize(
    ("end_reason", "is_still_down", "outage_length"),
    [("stopped", True, "32.0 s"), ("stopped", False, "5.0 s"), ("failed", False, "32.0 s")],
)
def test_the_page_separates_an_outage_from_downtime(page, tmp_path, end_reason, is_still_down, outage_length):
    path = tmp_path / "report.html"
    path.write_text(render_report_text(build_restart_events(end_reason, is_still_down), {}))
    page.goto(path.as_uri())
    expect(page.locator(".condition .chip")).to_have_text(["service down", "outage", "video lost"])
    expect(page.locator(".condition > span:nth-child(3)")).to_have_text(["20.0 s", outage_length, "1.5 s"])


def test_the_console_gives_each_length(capsys):
    ConsoleOutput().write(build_restart_events())
    text = capsys.readouterr().out
    for note in ("1.5 s of video is missing", "was not running for 20.0 s", "after an outage of 32.0 s"):
        assert note in text
