"""`run` on files: output, usage errors and shutdown."""

import os
import pty
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import (
    TIMEOUT_SECONDS,
    list_imported_packages,
    parse_events,
    read_until,
    run_streamseg,
    start_streamseg,
    write_three_shots,
)
from tests.support.servers import find_free_port


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_three_shots(tmp_path_factory.mktemp("run") / "clip.ts")


def assert_single_error_line(result, expected_status):
    assert result.returncode == expected_status, result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith("streamseg: ")
    assert "unexpected" not in line
    return line


def test_every_source_is_read_although_some_fail(clip, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video\n")
    invalid_paths = [tmp_path / name for name in ("missing.mp4", "empty.mp4", "text.mp4")]
    with clip.open("rb") as piped:
        result = run_streamseg("run", "--json", *invalid_paths, clip, clip, f"tv={clip}", "-", stdin=piped)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 3
    assert all(path.name in result.stderr for path in invalid_paths)
    for name in ("clip", "clip-2", "tv", "stdin"):
        events = [event for event in parse_events(result.stdout) if event["stream"] == name]
        assert [event["frame"] for event in events if event["type"] == "shot.end"] == [30, 55, 75]
        assert [event["seq"] - events[0]["seq"] for event in events] == list(range(len(events)))
        assert events[-1]["reason"] == "finished"


def test_table_goes_to_standard_output_and_progress_to_a_terminal(clip):
    pty_master, pty_slave = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"}
    with start_streamseg("run", "--realtime", f"tv={clip}", stderr=pty_slave, env=environment) as process:
        os.close(pty_slave)
        output = b""
        try:
            while chunk := os.read(pty_master, 65536):
                output += chunk
        except OSError:  # Linux raises EIO when the other end of the pty is closed
            pass
        os.close(pty_master)
        table = process.stdout.read()
        assert process.wait() == 0
    assert "━" in output.decode()
    assert "frames 30-54, cut" in table
    assert "\x1b" not in table


def test_json_run_on_a_file_loads_no_output_that_it_does_not_use(clip):
    packages = list_imported_packages("run", "--json", clip)
    assert "av" in packages
    assert not packages & {"rich", "zmq", "uvicorn", "starlette", "prometheus_client"}


def test_help_imports_no_slow_packages():
    packages = list_imported_packages("--help")
    assert "click" in packages
    assert not packages & {"numpy", "numba", "scipy", "av", "rich", "zmq", "uvicorn"}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "SOURCE"),
        (["a.mp4", "--jsn"], "--jsn"),
        (["a.mp4", "--profile", "film"], "--profile"),
        (["a.mp4", "--window", "0"], "window"),
        (["a.mp4", "--timeout", "nan"], "timeout"),
        (["a.mp4", "--publish", "5557"], "--publish"),
        (["a.mp4", "--http", "127.0.0.1:70000"], "--http"),
    ],
)
def test_usage_error_is_one_line(arguments, expected_message):
    assert expected_message in assert_single_error_line(run_streamseg("run", *arguments), 2)


@pytest.mark.parametrize(
    "leading_arguments",
    [[], ["listen"], *(["run", "a.mp4", name] for name in ("--profile", "--window", "--publish", "--http"))],
)
def test_misplaced_url_is_redacted(leading_arguments):
    line = assert_single_error_line(
        run_streamseg(*leading_arguments, "rtsp://me:it's a \\hunter2@127.0.0.1/live?token=sesame"), 2
    )
    assert "hunter2" not in line
    assert "sesame" not in line


def test_connection_error_contains_no_secret():
    result = run_streamseg(
        "run", "--no-live", f"rtsp://me:hunter2@127.0.0.1:{find_free_port()}/door?token=sesame"
    )
    output = assert_single_error_line(result, 1) + result.stdout
    assert "door" in output
    assert "hunter2" not in output
    assert "sesame" not in output


@pytest.mark.parametrize(("option", "scheme"), [("--publish", "tcp://"), ("--http", "")])
def test_a_port_in_use_is_refused_before_any_analysis(clip, option, scheme):
    address = "127.0.0.1", find_free_port()
    with socket.create_server(address):
        result = run_streamseg("run", "--json", clip, option, f"{scheme}127.0.0.1:{address[1]}")
    assert f"{address[1]}: Address already in use" in assert_single_error_line(result, 2)
    assert not result.stdout


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_the_open_shot(clip, signal_number):
    with start_streamseg("run", "--json", "--realtime", clip) as process:
        events = read_until(process, "shot.start")
        process.send_signal(signal_number)
        events += parse_events(process.stdout.read())
        assert process.wait() == 1
        assert process.stderr.read() == "streamseg: stopped before the end of clip\n"
    event_types = [event["type"] for event in events]
    assert event_types.count("shot.start") == event_types.count("shot.end")
    assert (event_types[-1], events[-1]["reason"]) == ("stream.end", "stopped")


def test_unresponsive_http_server_does_not_block_sigterm():
    port = find_free_port()
    with (
        socket.create_server(("127.0.0.1", port)) as server,
        start_streamseg("run", "--timeout", "3600", f"http://127.0.0.1:{port}/a.mp4") as process,
    ):
        server.settimeout(TIMEOUT_SECONDS)
        with server.accept()[0]:
            process.terminate()
            assert process.wait(TIMEOUT_SECONDS) == 1
        assert process.stderr.read() == "streamseg: interrupted\n"


@pytest.mark.parametrize("format_options", [["--json"], []])
def test_broken_pipe_exits_without_an_error(clip, format_options):
    with start_streamseg("run", "--realtime", *format_options, clip) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""
        assert process.wait() == 0


def test_a_full_disk_is_a_failure(clip):
    with Path("/dev/full").open("w") as full:
        result = run_streamseg("run", "--json", clip, stdout=full, stdin=subprocess.DEVNULL)
    assert "No space left" in assert_single_error_line(result, 1)
