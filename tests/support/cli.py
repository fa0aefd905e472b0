"""Runs the command line as a subprocess, and reads its output and published events."""

import contextlib
import functools
import json
import subprocess
import sys
import time

import zmq

from tests.support.video import generate_shots, write_video

COMMAND = [sys.executable, "-m", "streamseg"]
TIMEOUT_SECONDS = 120  # the first run may have to compile


@functools.cache
def _generate_three_shots():
    return generate_shots([30, 25, 20])


def write_three_shots(path):
    """Three seconds, with cuts at frames 30 and 55."""
    return write_video(path, _generate_three_shots())


def run_streamseg(*arguments, command=COMMAND, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([*command, *map(str, arguments)], text=True, timeout=TIMEOUT_SECONDS, **options)


@contextlib.contextmanager
def start_streamseg(*arguments, command=COMMAND, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen([*command, *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def parse_events(text):
    return [json.loads(line) for line in text.splitlines()]


def read_until(process, event_type):
    events = []
    while not events or events[-1]["type"] != event_type:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        events.append(json.loads(line))
    return events


@contextlib.contextmanager
def open_plain_subscriber(endpoint):
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.linger = 0
        socket.subscribe(b"")
        socket.connect(endpoint)
        yield socket


def receive_until(socket, event_type, process):
    events = []
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not events or events[-1]["type"] != event_type:
        assert time.monotonic() < deadline
        has_exited = process.poll() is not None
        if socket.poll(500):
            topic, body = socket.recv_multipart()
            events.append(json.loads(body))
            assert topic.decode() == "{stream}/{type}".format(**events[-1])
        else:
            assert not has_exited, process.stderr.read()
    return events


def list_imported_packages(*arguments):
    """The top-level packages that a successful command imports."""
    result = run_streamseg(*arguments, command=[sys.executable, "-X", "importtime", "-m", "streamseg"])
    assert result.returncode == 0, result.stderr
    return parse_import_times(result.stderr)


def parse_import_times(import_times):
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in import_times.splitlines()}
