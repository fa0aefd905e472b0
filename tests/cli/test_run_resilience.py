"""A running service, against bad reloads, early signals, idle HTTP clients and an unread standard output."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import quote

import httpx
import pytest

from tests.support.cli import (
    COMMAND,
    TIMEOUT_SECONDS,
    open_plain_subscriber,
    parse_events,
    receive_until,
    start_streamseg,
    write_three_shots,
)
from tests.support.servers import HOST, MediaServer, find_free_port
from tests.support.service import ServiceProcess


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_three_shots(tmp_path_factory.mktemp("resilience") / "clip.mp4")


@pytest.fixture(scope="module")
def camera_url(clip):
    with MediaServer() as server:
        yield server.publish("cam", clip)


def build_command(module_name, **constants):
    """The command line, with shorter timeouts in `module_name`."""
    setup = f"import {module_name} as module; vars(module).update({constants!r})"
    return [sys.executable, "-c", f"{setup}; from streamseg.cli import main; main()"]


@contextmanager
def open_full_pipe():
    """Yield a reader, a writer, and the number of filler bytes in the pipe."""
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    filler_size = 0
    with suppress(BlockingIOError):
        while True:
            filler_size += os.write(write_descriptor, bytes(4096))
    os.set_blocking(write_descriptor, True)
    with os.fdopen(read_descriptor, "rb") as reader, os.fdopen(write_descriptor, "wb") as writer:
        yield reader, writer, filler_size


def test_invalid_reload_stops_no_stream(tmp_path, camera_url):
    config = tmp_path / "config.toml"
    streams_toml = "".join(f'[streams.{name}]\nsource = "{camera_url}"\n' for name in "ab")
    config.write_text(streams_toml)
    invalid_configs = {
        "streams.a: rtsp://": f'[defaults]\nstart = "10"\n{streams_toml}',
        "an end needs --no-live": f'{streams_toml}end = "10"',
        "no plugin 'absent' in streamseg.detectors": (
            f'[defaults]\ndetectors = ["absent"]\n{streams_toml}detectors = []'
        ),
        "--token names a file": f'token = "absent"\n{streams_toml}',
        "no plugin 'absent' in streamseg.sinks": f"{streams_toml}[sinks.absent]",
    }
    with ServiceProcess(tmp_path, {}, "--config", config) as service:
        service.wait_for("stream.up", "ab")
        for count, (expected_message, toml) in enumerate(invalid_configs.items(), 1):
            config.write_text(toml)
            service.process.send_signal(signal.SIGHUP)
            service.wait_until(lambda count=count: service.read_log().count("keeping the old") == count)
            assert expected_message in service.read_log().splitlines()[-1]
        assert not service.get_events(None, "stream.end", "stream.down")
        assert service.stop() == 0


def test_sighup_during_start_up_reloads_once_running(tmp_path, camera_url):
    config = tmp_path / "config.toml"
    config.write_text(f'[streams.old]\nsource = "{camera_url}"')
    # The signal is raised after the configuration is read, and before the streams start.
    script = (
        "import pathlib, signal, streamseg.runtime.outputs as outputs\n"
        "open_service = outputs.open_service\n"
        "def open_after_sighup(*arguments):\n"
        f"    path = pathlib.Path({str(config)!r})\n"
        "    path.write_text(path.read_text().replace('streams.old', 'streams.new'))\n"
        "    signal.raise_signal(signal.SIGHUP)\n"
        "    return open_service(*arguments)\n"
        "outputs.open_service = open_after_sighup\n"
        "from streamseg.cli import main; main()"
    )
    with ServiceProcess(tmp_path, {}, "--config", config, command=[sys.executable, "-c", script]) as service:
        service.wait_for("stream.up", ["new"])
        assert service.stop() == 0
        assert "1 added, 0 changed, 1 removed" in service.read_log()


def test_sighup_without_a_config_is_logged_and_ignored(tmp_path, camera_url):
    with ServiceProcess(tmp_path, {"cam": camera_url}) as service:
        service.wait_for("stream.up", ["cam"])
        service.process.send_signal(signal.SIGHUP)
        service.wait_until(lambda: "ignoring SIGHUP" in service.read_log())
        assert not service.get_events(None, "stream.end")
        assert service.stop() == 0


def test_idle_http_connections_cannot_exhaust_file_descriptors(tmp_path, camera_url):
    config = tmp_path / "config.toml"
    config.write_text(f'[streams.a]\nsource = "{camera_url}"\n')
    command = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", *COMMAND]
    with ExitStack() as stack, ServiceProcess(tmp_path, {}, "--config", config, command=command) as service:
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        service.wait_for("stream.up", "a")
        client = stack.enter_context(httpx.Client(trust_env=False, timeout=30))
        event_stream = stack.enter_context(client.stream("GET", f"http://{HOST}:{service.port}/api/events"))
        for _ in range(1050):
            stack.enter_context(socket.create_connection((HOST, service.port), 30))
        assert service.get("/healthz") == "ok\n"
        assert service.get_usage().descriptors < 400

        config.write_text(f'[streams.b]\nsource = "{camera_url}"\n')
        service.process.send_signal(signal.SIGHUP)
        service.wait_for("stream.up", "b")
        assert any('"stream":"b"' in line for line in event_stream.iter_lines())
        limit_line, reload_line = service.read_log().splitlines()
        assert "limit of 256 HTTP connections" in limit_line and "reloaded" in reload_line


def test_incomplete_http_requests_time_out_and_event_streams_do_not(tmp_path, camera_url):
    command = build_command("streamseg.web.connections", REQUEST_TIMEOUT_SECONDS=0.5)
    requests = [
        b"",
        b"GET /healthz HT",
        b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\nGET /",
        b"POST /api/login HTTP/1.1\r\nHost: localhost\r\n"
        b"Content-Type: application/json\r\nContent-Length: 9\r\n\r\n{",
    ]
    with ExitStack() as stack, ServiceProcess(tmp_path, {"cam": camera_url}, command=command) as service:
        service.wait_for("stream.up", ["cam"])
        client = stack.enter_context(httpx.Client(trust_env=False, timeout=30))
        event_stream = stack.enter_context(client.stream("GET", f"http://{HOST}:{service.port}/api/events"))
        connections = [
            stack.enter_context(socket.create_connection((HOST, service.port), 30)) for _ in requests
        ]
        for connection, request in zip(connections, requests, strict=True):
            connection.sendall(request)
        for connection in connections:
            while connection.recv(4096):  # raises TimeoutError unless the server closes the connection
                pass
        service.process.terminate()
        assert any("stream.end" in line for line in event_stream.iter_lines())


@pytest.mark.parametrize("is_stderr_shared", [False, True], ids=["json", "table-with-stderr"])
def test_unread_standard_output_does_not_block_a_live_run(camera_url, is_stderr_shared):
    endpoint = f"tcp://{HOST}:{find_free_port()}"
    command = build_command(
        "streamseg.runtime.queued_output", STALL_WARNING_SECONDS=0.1, SHUTDOWN_TIMEOUT_SECONDS=1
    )
    arguments = ["run", camera_url, "--publish", endpoint, "--http", f"{HOST}:{find_free_port()}"]
    arguments += [] if is_stderr_shared else ["--json"]
    with open_full_pipe() as (_, writer, _), open_plain_subscriber(endpoint) as subscriber:
        stderr = writer if is_stderr_shared else subprocess.PIPE
        with start_streamseg(*arguments, command=command, stdout=writer, stderr=stderr) as process:
            for _ in range(3):
                receive_until(subscriber, "shot.start", process)
            process.terminate()
            assert receive_until(subscriber, "stream.end", process)[-1]["reason"] == "stopped"
            assert process.wait(TIMEOUT_SECONDS) == 1
            if not is_stderr_shared:
                stall_line, exit_line = process.stderr.read().splitlines()
                assert "standard output is not being read" in stall_line
                assert "timed out waiting for standard output" in exit_line


def test_file_run_waits_for_its_reader_and_loses_nothing(clip):
    # With these limits, a queued standard output would drop events and exit.
    command = build_command(
        "streamseg.runtime.queued_output", MAX_QUEUED_EVENTS=1, SHUTDOWN_TIMEOUT_SECONDS=0
    )
    port = find_free_port()

    def is_analysis_finished():
        with suppress(httpx.TransportError):
            streams = httpx.get(f"http://{HOST}:{port}/api/streams", trust_env=False).json()["streams"]
            return streams[0]["time"] > 2.9
        return False

    arguments = ["run", "--json", clip, "--http", f"{HOST}:{port}"]
    with (
        open_full_pipe() as (reader, writer, filler_size),
        start_streamseg(*arguments, command=command, stdout=writer) as process,
    ):
        writer.close()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not is_analysis_finished():
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        events = parse_events(reader.read()[filler_size:])
        assert (process.wait(TIMEOUT_SECONDS), process.stderr.read()) == (0, "")
    assert (events[0]["type"], events[-1]["type"]) == ("stream.up", "stream.end")
    assert [event["seq"] - events[0]["seq"] for event in events] == list(range(len(events)))


def test_unicode_stream_names_in_metrics_and_the_http_api(tmp_path, camera_url):
    names = ["Tür", "門"]
    with ServiceProcess(tmp_path, dict.fromkeys(names, camera_url)) as service:
        service.wait_for("shot.end", names, count=2)
        assert [stream["name"] for stream in json.loads(service.get("/api/streams"))["streams"]] == names
        subprocess.run(["promtool", "check", "metrics"], input=service.get("/metrics").encode(), check=True)
        with httpx.Client(
            base_url=f"http://{HOST}:{service.port}/api", trust_env=False, timeout=30
        ) as client:
            for name, requested_name in [*zip(names, names, strict=True), ("Tür", "Tu\u0308r")]:
                assert service.get_metric("stream_up", name) == 1
                path, query = f"/streams/{quote(requested_name)}", {"stream": requested_name}
                assert {event["stream"] for event in client.get(f"{path}/events").json()["events"]} == {name}
                assert client.get(f"{path}/picture.jpg").headers["content-type"] == "image/jpeg"
                tag_id = client.get("/tags", params=query).json()["tags"][0]["id"]
                assert client.post(f"{path}/tags/{tag_id}", json={"name": name}).status_code == 200
                assert name in [tag["name"] for tag in client.get("/tags", params=query).json()["tags"]]
                with client.stream("GET", "/events", params=query) as response:
                    data_line = next(line for line in response.iter_lines() if line.startswith("data:"))
                assert json.loads(data_line.removeprefix("data:"))["stream"] == name
