from contextlib import closing
from datetime import datetime
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamseg.core.addresses import Address, parse_address, parse_endpoint
from streamseg.core.stats import StreamStats
from streamseg.core.tags import EventBatch
from streamseg.core.text import describe_exception
from streamseg.core.timecode import format_clock_time
from streamseg.errors import UsageError
from streamseg.outputs.console import ConsoleOutput
from streamseg.outputs.metrics import Metrics
from streamseg.storage.journal.event_log import EventLog
from streamseg.web.access import AccessPolicy
from streamseg.web.server import HttpServer, build_monitoring_routes
from tests.support.event_builder import make_event
from tests.support.sample_events import make_shot_end
from tests.support.servers import find_free_port


def parse_metrics(metrics):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(metrics.render().decode())
        for sample in family.samples
    }


def test_console_shows_names_as_text(capsys):
    ConsoleOutput().write([make_shot_end(name="[/bold] :smile:\n\x1b[2J")])
    heading, row = capsys.readouterr().out.splitlines()
    assert r"[/bold] :smile:\n\x1b[2J" in row
    assert row.index("00:00:01.000") == heading.index("start")


def test_console_shows_the_transition_only_for_the_shot_that_started(capsys):
    start = make_event(
        "shot.start", 1, shot=1, timecode="", transition="wipe", transition_frames=5, confidence=1
    )
    ConsoleOutput().write([start, make_shot_end(shot=1), start, make_shot_end(shot=2)])
    _, first_row, second_row = capsys.readouterr().out.splitlines()
    assert first_row.endswith("frames 25-49, wipe")
    assert second_row.endswith("frames 25-49")


def test_console_shows_a_provisional_tag_that_its_shot_created(capsys):
    fields = {"tag": "t1", "name": None, "membership": None, "distance": None, "final": False}
    ConsoleOutput(show_open_shots=True).write([make_event("shot.tag", 0, shot=0, timecode="", **fields)])
    assert capsys.readouterr().out.endswith("so far, new tag\n")


def test_console_shows_the_local_time_of_live_events(capsys):
    console, utc = ConsoleOutput(), datetime(2030, 1, 2, 3, 4, 5).timestamp()
    file_event = make_event("condition.start", 7, condition="black")
    for event in (file_event, make_event("condition.start", 7, condition="activity", utc=utc), file_event):
        console.write([event])
    file_heading, _, heading, live_row, file_row = capsys.readouterr().out.splitlines()
    assert file_heading.startswith("stream")
    assert heading.startswith("clock")
    assert live_row.startswith("2030-01-02 03:04:05")
    assert heading.index("what") == live_row.index("activity") == file_row.index("black")


def test_clock_time_rounding_carries_into_hours():
    assert format_clock_time(3599.9996) == "01:00:00.000"


def test_metrics_follow_streams_and_events():
    stream_stats = [StreamStats("tv", up=True, frames_read=7)]
    metrics = Metrics(lambda: stream_stats, EventLog())
    metrics.write([make_shot_end(), make_shot_end()])
    stream_stats.append(StreamStats("door"))
    stream_stats[0].stage_seconds["decode"] += 1.5
    values = parse_metrics(metrics)
    assert all(name.startswith("streamseg_") for name, *_ in values)
    assert values["streamseg_events_total", "tv", "shot.end"] == 2
    assert values["streamseg_events_total", "door", "shot.end"] == 0
    assert values["streamseg_frames_read_total", "tv"] == 7
    assert values["streamseg_stage_seconds_total", "decode", "tv"] == 1.5
    assert values["streamseg_stream_up", "door"] == 0
    assert ("streamseg_last_frame_age_seconds", "door") not in values


def test_probes_are_independent_and_close_releases_the_port():
    address = Address("127.0.0.1", find_free_port())

    def get_status_code(path):
        try:
            response = build_opener(ProxyHandler({})).open(f"http://{address}{path}", timeout=30)
        except HTTPError as error:
            response = error
        with response:
            return response.status

    with closing(
        HttpServer(
            address,
            build_monitoring_routes(Metrics(list, EventLog()), lambda: True, lambda: "starting"),
            AccessPolicy(),
        )
    ):
        assert [get_status_code(path) for path in ("/healthz", "/readyz", "/other")] == [200, 503, 404]
    with closing(
        HttpServer(
            address,
            build_monitoring_routes(Metrics(list, EventLog()), lambda: False, lambda: None),
            AccessPolicy(),
        )
    ):
        assert [get_status_code(path) for path in ("/healthz", "/readyz")] == [503, 200]


def test_addresses_and_endpoints_are_parsed():
    assert parse_address("[::1]:80") == ("::1", 80)
    assert parse_endpoint("tcp://[::1]:80") == "tcp://[::1]:80"
    assert parse_endpoint("tcp://*:80") == "tcp://0.0.0.0:80"
    assert parse_endpoint("ipc://events") == "ipc://events"


@pytest.mark.parametrize(
    "text", ["", "ipc://", "a:1", "tcp://a", "tcp://:1", "tcp://a:0", "tcp://a:65536", "udp://a:1"]
)
def test_bad_endpoints_are_rejected(text):
    with pytest.raises(UsageError, match="tcp://HOST:PORT"):
        parse_endpoint(text)


def test_an_unexpected_error_is_described_without_its_url():
    with pytest.raises(OSError) as caught:
        raise OSError("cannot open 'rtsp://me:two words@127.0.0.1/a'")
    line = describe_exception(caught.value)
    assert line.startswith("unexpected OSError at test_outputs.py:")
    assert line.endswith("cannot open 'rtsp://...")


def test_an_unknown_condition_is_escaped_and_keeps_its_series_after_it_ends(capsys):
    condition = '[bold]"smoke"\n'
    event_log = EventLog()
    metrics = Metrics(lambda: [StreamStats("tv"), StreamStats("door")], event_log)
    for seq, (event_type, expected) in enumerate([("condition.start", 1), ("condition.end", 0)]):
        events = event_log.append(
            [EventBatch("tv", [make_event(event_type, seq, seq=seq, condition=condition)])]
        )
        metrics.write(events)
        values = parse_metrics(metrics)
        assert values["streamseg_condition_active", condition, "tv"] == expected
        assert ("streamseg_condition_active", condition, "door") not in values
        assert values["streamseg_condition_active", "black", "door"] == 0
        ConsoleOutput().write(events)
        assert r'[bold]"smoke"\n' in capsys.readouterr().out
