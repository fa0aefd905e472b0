"""`streamseg run` as a real process, with access to its events, log, metrics and resource usage."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.support.cli import COMMAND, TIMEOUT_SECONDS
from tests.support.servers import HOST, find_free_port
from tests.support.waiting import wait_until


class ProcessUsage(NamedTuple):
    cpu_seconds: float
    megabytes: float
    peak_megabytes: float
    threads: int
    descriptors: int


def get_process_usage(pid):
    directory = Path("/proc", str(pid))
    status = dict(line.split(":", 1) for line in (directory / "status").read_text().splitlines())
    ticks = (directory / "stat").read_text().rpartition(")")[2].split()[11:13]
    return ProcessUsage(
        sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"),
        *(int(status[key].split()[0]) * 1024 / 1e6 for key in ("VmRSS", "VmHWM")),
        int(status["Threads"]),
        len(list((directory / "fd").iterdir())),
    )


class ServiceProcess:
    """Runs `sources`, a URL for each name, on free ports and with its files in `directory`."""

    def __init__(self, directory, sources, *options, command=COMMAND, listeners=True, stdin=None):
        self.directory, self.port, self.endpoint = (
            Path(directory),
            find_free_port(),
            f"tcp://{HOST}:{find_free_port()}",
        )
        arguments = ["run", "--json", "--state", self.directory / "state", *options]
        if listeners:
            arguments += ["--publish", self.endpoint, "--http", f"{HOST}:{self.port}"]
        arguments += [f"{name}={url}" for name, url in sources.items()]
        with (self.directory / "events").open("wb") as events, (self.directory / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)], stdin=stdin, stdout=events, stderr=log
            )
        self._lines, self._events = (self.directory / "events").open("rb"), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._lines.close()

    def get_events(self, stream=None, *event_types):
        while (line := self._lines.readline()).endswith(b"\n"):
            self._events.append(json.loads(line))
        self._lines.seek(-len(line), os.SEEK_CUR)
        return [
            e
            for e in self._events
            if stream in (None, e["stream"]) and (not event_types or e["type"] in event_types)
        ]

    def get_states(self, stream):
        """Such as ["up", "down", "up"]."""
        return [
            e["type"].removeprefix("stream.") for e in self.get_events(stream, "stream.up", "stream.down")
        ]

    def read_log(self):
        return (self.directory / "log").read_text()

    def get(self, path):
        """The body of a page; any status but 200 raises."""
        with build_opener(ProxyHandler({})).open(f"http://{HOST}:{self.port}{path}", timeout=30) as response:
            return response.read().decode()

    def get_metric(self, name, stream=None):
        """The value for one stream, or the sum over all."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics"))
            for sample in family.samples
            if sample.name == f"streamseg_{name}" and stream in (None, sample.labels.get("stream"))
        ]
        assert values, f"there is no metric {name}"
        return sum(values)

    def get_usage(self):
        return get_process_usage(self.process.pid)

    def wait_until(self, condition):
        # Before the first event, the kernels may have to be compiled.
        timeout_seconds = 30 if self.get_events() else TIMEOUT_SECONDS
        try:
            wait_until(condition, timeout_seconds, self.process)
        except AssertionError as error:
            states = {name: self.get_states(name) for name in {e["stream"] for e in self.get_events()}}
            error.add_note(f"{states}\n{self.read_log()}")
            raise

    def wait_for(self, event_type, streams, count=1):
        """Until each of `streams` has had `count` events of this type."""
        self.wait_until(lambda: all(len(self.get_events(name, event_type)) >= count for name in streams))

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)
