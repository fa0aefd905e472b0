import signal

import httpx
from playwright.sync_api import expect

from tests.support.cli import read_until, start_streamseg
from tests.support.event_builder import make_event
from tests.support.mock_camera import MockCamera, write_camera_clip
from tests.support.report import render_report_text
from tests.support.servers import HOST, find_free_port
from tests.web.test_outage_spans import FORMAT


def test_the_report_pairs_conditions_by_name_and_zone(page, tmp_path):
    events = [
        make_event("stream.up", 0, **FORMAT),
        make_event("condition.start", 1, condition="activity", zone="gate"),
        make_event("condition.start", 2, condition="activity"),
        make_event("condition.start", 3, condition="blinded"),
        make_event("condition.end", 4, condition="activity", reason="cleared"),
        make_event("condition.end", 8, condition="activity", zone="gate", reason="cleared"),
        make_event("condition.end", 9, condition="blinded", reason="accepted"),
        make_event("stream.end", 10, reason="finished", detail=None),
    ]
    (path := tmp_path / "report.html").write_text(render_report_text(events, {}))
    page.goto(path.as_uri())
    expect(page.locator(".condition .chip")).to_have_text(["blinded", "activity", "activity in gate"])
    expect(page.locator(".condition .chip.bad")).to_have_text(["blinded"])
    expect(page.locator(".condition > span:nth-child(3)")).to_have_text(["6.0 s", "2.0 s", "7.0 s"])


def test_a_reload_replaces_the_zones_in_the_api_and_the_metrics(tmp_path):
    address, path, polygon = f"{HOST}:{find_free_port()}", tmp_path / "c.toml", [[0, 0], [1, 0], [0, 0.5]]
    arguments = ["run", "--json", "--http", address, "--publish", f"tcp://{HOST}:{find_free_port()}"]
    with MockCamera(write_camera_clip(tmp_path / "camera.mp4")) as camera:
        text = f"[streams.door]\nsource = '{camera.start().url}'\nprofile = 'camera'\n"
        text += f"[streams.door.zones.gate]\npolygon = {polygon}\n"
        path.write_text(text)
        with (
            start_streamseg(*arguments, "--state", tmp_path / "state", "--config", path) as process,
            httpx.Client(base_url=f"http://{address}", trust_env=False) as client,
        ):
            read_until(process, "stream.up")
            assert 'zone="gate"' in client.get("/metrics").text
            path.write_text(text.replace("zones.gate", "zones.lawn"))
            process.send_signal(signal.SIGHUP)
            read_until(process, "stream.up")
            metrics = client.get("/metrics").text
            assert ('zone="gate"' in metrics, 'zone="lawn"' in metrics) == (False, True)
            assert client.get("/api/streams").json()["streams"][0]["zones"] == {
                "lawn": {"polygon": polygon, "min_area": None, "min_duration": None}
            }
