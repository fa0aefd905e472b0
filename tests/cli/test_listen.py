import signal
import sys

from streamseg.core.events import decode_event
from tests.support.cli import parse_import_times, start_streamseg
from tests.support.delivery import find_free_endpoint
from tests.support.event_load import serve_events


def read_events(process, event_count):
    return [decode_event(process.stdout.readline()) for _ in range(event_count)]


def test_suspended_listener_receives_every_event():
    endpoint = find_free_endpoint()
    with (
        serve_events(endpoint) as publish,
        start_streamseg("listen", "--json", "--from-start", endpoint) as process,
    ):
        assert publish(1) == read_events(process, 1)
        process.send_signal(signal.SIGSTOP)
        sent = publish(100_000)
        process.send_signal(signal.SIGCONT)
        assert read_events(process, 100_000) == sent


def test_cursor_file_resumes_after_the_last_printed_event(tmp_path):
    endpoint = find_free_endpoint()
    with serve_events(endpoint) as publish:
        for _ in range(2):
            sent = [event for event in publish(90) if event.stream == "tv"]
            arguments = ("--json", "--from-start", "--stream", "tv", "--cursor", tmp_path / "cursor")
            with start_streamseg("listen", endpoint, *arguments) as process:
                assert read_events(process, 30) == sent
                process.send_signal(signal.SIGINT)
                assert process.communicate() == ("", "")
                assert process.returncode == 0


def test_prints_a_table_without_loading_the_analysis(tmp_path):
    endpoint, command = find_free_endpoint(), [sys.executable, "-X", "importtime", "-m", "streamseg"]
    with (
        serve_events(endpoint) as publish,
        (tmp_path / "imports").open("w") as imports,
        start_streamseg("listen", "--from-start", endpoint, command=command, stderr=imports) as process,
    ):
        publish(1)
        assert process.stdout.readline().split()[:2] == ["clock", "stream"]
        assert process.stdout.readline().split()[2] == "cam1"
        process.terminate()
        assert process.wait() == 0
    packages = parse_import_times((tmp_path / "imports").read_text())
    assert "zmq" in packages
    assert not packages & {"numba", "scipy", "av"}
