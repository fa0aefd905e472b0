"""`run` with a plain SUB socket and promtool, on a file and on a real RTSP server."""

import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

from tests.support.cli import (
    open_plain_subscriber,
    parse_events,
    receive_until,
    start_streamseg,
    write_three_shots,
)
from tests.support.programs import require_program
from tests.support.servers import MediaServer, find_free_port

ANALYSIS_EVENT_TYPES = {"shot.start", "shot.tag", "shot.end", "window.segments"}


def fetch_valid_metrics(port):
    def fetch_text(path):
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.read().decode()

    assert fetch_text("/healthz") == fetch_text("/readyz") == "ok\n"
    metrics = fetch_text("/metrics")
    check = subprocess.run(
        [require_program("promtool"), "check", "metrics"], input=metrics, text=True, capture_output=True
    )
    assert check.returncode == 0, check.stdout + check.stderr
    assert 'streamseg_stream_up{stream="tv"} 1.0' in metrics
    return metrics


def test_realtime_file_is_published_and_monitored(tmp_path):
    clip, endpoint, port = (
        write_three_shots(tmp_path / "clip.mp4"),
        f"tcp://127.0.0.1:{find_free_port()}",
        find_free_port(),
    )
    arguments = [
        "run",
        f"tv={clip}",
        "--json",
        "--realtime",
        "--publish",
        endpoint,
        "--http",
        f"127.0.0.1:{port}",
    ]
    with open_plain_subscriber(endpoint) as socket, start_streamseg(*arguments) as process:
        received = receive_until(socket, "shot.start", process)
        fetch_valid_metrics(port)
        received += receive_until(socket, "stream.end", process)
        stdout, stderr = process.communicate()
    assert (process.returncode, stderr) == (0, "")
    assert received == parse_events(stdout)
    assert {event["type"] for event in received} >= ANALYSIS_EVENT_TYPES
    assert [event["frame"] for event in received if event["type"] == "shot.end"] == [30, 55, 75]
    assert all("utc" in event for event in received)


def test_live_source_is_published_and_monitored_by_default(tmp_path):
    endpoint, port = f"tcp://127.0.0.1:{find_free_port()}", find_free_port()
    # The default addresses are patched to free ports, so that concurrent test runs do not collide.
    launcher_code = (
        f"from streamseg.cli import main, run; run.LIVE_PUBLISH = {endpoint!r};"
        f"run.LIVE_HTTP = '127.0.0.1:{port}'; main()"
    )
    with MediaServer(password="hunter2") as server, open_plain_subscriber(endpoint) as socket:
        url = server.publish("door", write_three_shots(tmp_path / "clip.mp4"))
        with start_streamseg(
            "run", "--json", f"tv={url}", command=[sys.executable, "-c", launcher_code]
        ) as process:
            received = receive_until(socket, "shot.end", process)
            metrics = fetch_valid_metrics(port)
            process.terminate()
            received += receive_until(socket, "stream.end", process)
            stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert received == parse_events(stdout)
    event_types = [event["type"] for event in received]
    assert set(event_types) >= ANALYSIS_EVENT_TYPES
    assert event_types.count("shot.start") == event_types.count("shot.end") >= 2
    assert "hunter2" not in stdout + stderr + metrics
