"""A detector that is installed as a separate package raises a condition that streamseg does not define."""

import os

import httpx
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.support.cli import read_until, run_streamseg, start_streamseg, write_three_shots
from tests.support.mock_camera import MockCamera, write_camera_clip
from tests.support.servers import HOST, find_free_port

CONDITION = "smoke-alarm"
PLUGIN_SOURCE = f"""
from pathlib import Path

from streamseg.core.detector import ConditionChange


class TriggerFileDetector:
    interval, size, max_latency = 0.0, (128, 72), 0.0

    def __init__(self, settings):
        self.is_active = False

    def process_frame(self, frame):
        if Path(__file__).with_name("trigger").exists() != self.is_active:
            self.is_active = not self.is_active
            yield ConditionChange({CONDITION!r}, self.is_active, frame.position)

    def interrupt(self):
        pass

    def flush(self, end):
        return []
"""


@pytest.fixture
def trigger_file(tmp_path, monkeypatch):
    """Installs the detector, and returns a file. The condition is active while that file exists."""
    metadata_directory = tmp_path / "trigger_detector-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: trigger-detector\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[streamseg.detectors]\ntrigger = trigger_detector:TriggerFileDetector\n"
    )
    (tmp_path / "trigger_detector.py").write_text(PLUGIN_SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "trigger").touch()
    return tmp_path / "trigger"


def write_configuration(directory, source):
    path = directory / "streams.toml"
    path.write_text(f"[streams.door]\nsource = '{source}'\ndetectors = ['trigger']\n")
    return path


def get_condition_gauge(client):
    return {
        sample.labels["condition"]: sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
        if sample.name == "streamseg_condition_active"
    }


def test_the_condition_reaches_the_console_and_the_report(trigger_file, page, tmp_path):
    configuration = write_configuration(tmp_path, write_three_shots(tmp_path / "tv.mp4"))
    report = tmp_path / "report.html"
    result = run_streamseg("run", "--config", configuration, "--export", report)
    assert result.returncode == 0, result.stderr
    assert [row.split()[-1] for row in result.stdout.splitlines() if CONDITION in row] == [
        "begins",
        "stream_end",
    ]
    page.goto(report.as_uri())
    expect(page.locator(".condition .chip")).to_have_text(CONDITION)


def test_the_condition_reaches_the_metrics_the_api_and_the_live_page(trigger_file, page, tmp_path):
    address = f"{HOST}:{find_free_port()}"
    arguments = ["run", "--json", "--http", address, "--publish", f"tcp://{HOST}:{find_free_port()}"]
    arguments += ["--state", tmp_path / "state"]
    with (
        MockCamera(write_camera_clip(tmp_path / "camera.mp4")) as camera,
        start_streamseg(*arguments, "--config", write_configuration(tmp_path, camera.start().url)) as process,
        httpx.Client(base_url=f"http://{address}", trust_env=False) as client,
    ):
        read_until(process, "condition.start")
        assert get_condition_gauge(client)[CONDITION] == 1
        assert client.get("/api/streams").json()["streams"][0]["conditions"] == [CONDITION]
        page.goto(f"http://{address}/#/stream/door")
        expect(page.locator(".tile .chip")).to_have_text(["fault", CONDITION])
        expect(page.locator(".condition .chip")).to_have_text(CONDITION)

        trigger_file.unlink()
        read_until(process, "condition.end")
        expect(page.locator(".tile .chip")).to_have_text(["up"])
        assert get_condition_gauge(client)[CONDITION] == 0
        assert client.get("/api/streams").json()["streams"][0]["conditions"] == []
