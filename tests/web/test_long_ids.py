"""Numbers in a URL that are too long for `int` or for SQLite."""

import subprocess

import httpx

from tests.support.cli import write_three_shots
from tests.support.service import ServiceProcess


def test_a_long_number_is_a_client_error(tmp_path):
    paths = (
        "shots/{}.jpg",
        "shots/{}/similar",
        "snapshots/{}.jpg",
        "tags/t{}.jpg",
        "incidents/{}",
        "incidents/{}/start.jpg",
        "incidents/{}/clip.mp4",
        "events?after={}",
        "snapshots?after={}",
    )
    sources = {
        "tv": write_three_shots(tmp_path / "tv.mp4"),
        "idle": "-",
    }  # the pipe keeps the service running
    with (
        ServiceProcess(tmp_path, sources, stdin=subprocess.PIPE) as service,
        service.process.stdin,
        httpx.Client(base_url=f"http://127.0.0.1:{service.port}/api/streams/tv/", trust_env=False) as client,
    ):
        service.wait_for("stream.end", ["tv"])
        service.wait_until(lambda: client.get("shots/0.jpg").status_code == 200)
        for path in paths:
            for digit_count in (18, 19, 5000):
                assert client.get(path.format("9" * digit_count)).status_code in (400, 404), path
