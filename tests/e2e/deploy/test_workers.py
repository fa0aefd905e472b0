"""The StatefulSet's own command line, with only its paths, addresses and ports replaced."""

import base64
import os
import re
import time
from contextlib import ExitStack, contextmanager

import msgspec

from streamseg import subscribe
from streamseg.config.shards import Shard
from streamseg.core.events import encode_json
from tests.support.cli import COMMAND, parse_events, run_streamseg
from tests.support.deploy import (
    TOKEN,
    get_http_status,
    render_kustomization,
    replace_strings,
    start_process,
)
from tests.support.mock_camera import MockCamera, write_camera_clip
from tests.support.servers import HOST, USER, find_free_port
from tests.support.waiting import wait_until


class Worker:
    """Mounts what a pod would, with `camera` instead of the example's cameras."""

    def __init__(self, directory, index, resources, camera):
        self._directory, self._index, self._camera = directory, index, camera
        self.port, publish = find_free_port(), find_free_port()
        self.endpoint = f"tcp://{HOST}:{publish}"
        self._replacements = {"9464": self.port, "5557": publish}
        self.update_mounts(resources)

    def update_mounts(self, resources):
        (self._container,) = resources["StatefulSet"]["spec"]["template"]["spec"]["containers"]
        for mount in self._container["volumeMounts"]:
            self._replacements[mount["mountPath"]] = self._directory / mount["name"]
            (self._directory / mount["name"]).mkdir(parents=True, exist_ok=True)
        for name, data in resources["Secret"]["data"].items():
            (self._directory / "secrets" / name).write_bytes(base64.b64decode(data))
        for name, text in resources["ConfigMap"]["data"].items():
            text = re.sub(r'rtsp://[^"]+', self._camera.url, replace_strings(text, self._replacements))
            (self._directory / "config" / name).write_text(text)

    @contextmanager
    def start_until_ready(self):
        variables = {
            variable["name"]: variable.get("value", str(self._index)) for variable in self._container["env"]
        }
        replacements = self._replacements | {f"$({name})": value for name, value in variables.items()}
        arguments = [replace_strings(argument, replacements) for argument in self._container["args"]]
        with start_process(
            [*COMMAND, *arguments], self._directory / "log", env=os.environ | variables
        ) as process:
            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                path = self._container[probe]["httpGet"]["path"]
                wait_until(lambda path=path: get_http_status(self.port, path) == 200)
            yield process

    def read_journal(self):
        return parse_events(
            run_streamseg("events", "--json", "--state", self._directory / "state/state").stdout
        )


def test_one_subscription_loses_nothing_when_a_worker_is_killed_or_removed(tmp_path):
    resources, secrets = render_kustomization(tmp_path / "two"), tmp_path / "two/secrets"
    (kept,), (moved,) = ([name for name in ("door", "hall") if Shard(i, 2).is_assigned(name)] for i in (0, 1))
    password = (secrets / "camera-password").read_text().strip()
    assert f'username = "{USER}"' in resources["ConfigMap"]["data"]["streamseg.toml"]
    clip, received = write_camera_clip(tmp_path / "clip.mp4"), []

    def read_until(stream, event_type):
        """Return the next event of this stream and type."""
        deadline = time.monotonic() + 30
        while True:
            item = subscription.receive(max(0, deadline - time.monotonic()))
            assert item and item.type != "gap"
            received.append(event := msgspec.json.decode(encode_json(item)))
            if (event["stream"], event["type"]) == (stream, event_type):
                return event

    def stop(process):
        process.terminate()
        assert process.wait(30) == 0

    with ExitStack() as stack:
        camera = stack.enter_context(MockCamera(clip, "http", password=password).start())
        workers = [Worker(tmp_path / f"worker{index}", index, resources, camera) for index in (0, 1)]
        keys = {"key": secrets / "client.key", "server_key": secrets / "server.pub"}
        endpoints = [worker.endpoint for worker in workers]
        subscription = stack.enter_context(subscribe(endpoints, from_start=True, **keys))
        unauthorized_subscription = stack.enter_context(subscribe(endpoints, from_start=True))
        first, second = (stack.enter_context(worker.start_until_ready()) for worker in workers)
        assert get_http_status(workers[0].port, "/metrics") == 401
        assert (
            get_http_status(workers[0].port, "/metrics", headers={"Authorization": f"Bearer {TOKEN}"}) == 200
        )
        before = read_until(moved, "shot.start")

        second.kill()
        second.wait()
        second = stack.enter_context(workers[1].start_until_ready())
        assert read_until(moved, "stream.end")["reason"] == "failed"
        assert read_until(moved, "shot.start")["epoch"] == before["epoch"]
        assert unauthorized_subscription.receive(0) is None

        stop(second)
        read_until(moved, "stream.end")
        stop(first)
        read_until(kept, "stream.end")
        for worker, name in zip(workers, (kept, moved), strict=True):
            stream_events = [event for event in received if event["stream"] == name]
            assert stream_events == worker.read_journal()
            assert [event["seq"] for event in stream_events] == list(range(len(stream_events)))

        # With one worker, the other's stream starts a new epoch there.
        workers[0].update_mounts(
            render_kustomization(tmp_path / "one", worker_count=1) | {"Secret": resources["Secret"]}
        )
        stack.enter_context(workers[0].start_until_ready())
        after = read_until(moved, "stream.up")
        assert after["epoch"] != before["epoch"] and after["seq"] == 0
