"""Rules, arming, zones and snapshots, through Mosquitto and an HTTP receiver."""

import base64
import io
import json
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest
from paho.mqtt.publish import single
from paho.mqtt.subscribe import simple
from PIL import Image

from streamseg.config.shards import StreamAssignment
from streamseg.config.sinks import parse_sinks
from streamseg.core.tags import EventBatch
from streamseg.runtime.sinks.worker import SinkWorker
from streamseg.storage.incidents.arming import Arming
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from tests.support.broker import read_retained, start_mosquitto
from tests.support.cli import read_until, run_streamseg, start_streamseg
from tests.support.event_builder import make_event
from tests.support.servers import HOST, find_free_port
from tests.support.video import generate_shots, write_video
from tests.support.waiting import wait_until


@pytest.fixture
def port(tmp_path):
    with start_mosquitto(tmp_path) as (port, _):
        yield port


@pytest.fixture
def receiver():
    """Refuses the path /small with 413 if the body has a snapshot."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_refused = self.path == "/small" and "snapshot_base64" in event
            if not is_refused:
                server.events.setdefault(self.path, []).append(event)
            self.send_response_only(413 if is_refused else 204)
            self.end_headers()

    with HTTPServer((HOST, 0), Handler) as server:
        server.events, server.url = {}, f"http://{HOST}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def wait_for_state(port, subtopic, expected):
    wait_until(lambda: read_retained(port).get(f"streamseg/{subtopic}") == expected)


@contextmanager
def start_worker(directory, zones=(), **table):
    """Yield a function that appends an event of the live stream `door`, and the arming state."""
    [settings] = parse_sinks({"a": table}, Path(), {})
    assignment = StreamAssignment(frozenset(["door"]), frozenset(["door"]), {"door": zones})
    with ExitStack() as stack:
        store = stack.enter_context(closing(StateStore(directory / "state")))
        event_log, arming = EventLog(store), Arming(store)
        stack.callback(SinkWorker(settings, event_log, lambda: assignment, arming).close)

        def append_event(event_type, **fields):
            event = make_event(event_type, 0, "door", utc=time.time(), **fields)
            event_log.append([EventBatch("door", [event])])

        yield append_event, arming


def test_arming_releases_an_open_start_and_its_end_follows_after_a_restart(tmp_path, receiver):
    with start_worker(tmp_path, plugin="webhook", url=receiver.url) as (append_event, arming):
        arming.set_armed(None, False, "a test")
        append_event("condition.start", condition="activity")
        append_event("condition.start", condition="covered")
        wait_until(lambda: receiver.events)
        arming.set_armed("door", True, "a test")
        wait_until(lambda: len(receiver.events["/"]) == 2)
        arming.set_armed("door", False, "a test")
        append_event("condition.start", condition="lighting")
    with start_worker(tmp_path, plugin="webhook", url=receiver.url, conditions="lighting") as (
        append_event,
        _,
    ):
        append_event("condition.end", condition="lighting", reason="cleared")
        append_event("condition.end", condition="activity", reason="cleared")
    assert [(event["type"], event["condition"]) for event in receiver.events["/"]] == [
        ("condition.start", "covered"),
        ("condition.start", "activity"),
        ("condition.end", "activity"),
    ]


@pytest.mark.parametrize("has_crashed", [False, True])
def test_tampering_sensor_stays_on_until_a_real_end(tmp_path, port, has_crashed):
    with start_worker(tmp_path, plugin="mqtt", port=port) as (append_event, _):
        append_event("condition.start", condition="blinded")
        if not has_crashed:
            append_event("condition.end", condition="blinded", reason="stream_end")
    assert read_retained(port)["streamseg/door/blinded"] == "ON"
    with start_worker(tmp_path, plugin="mqtt", port=port) as (append_event, _):
        if has_crashed:
            append_event("condition.end", condition="blinded", reason="interrupted", interrupted=True)
        append_event("stream.down", reason="timed out")
        wait_for_state(port, "door/online", "OFF")
        assert read_retained(port)["streamseg/door/blinded"] == "ON"
        append_event("condition.start", condition="blinded")
        append_event("condition.end", condition="blinded", reason="accepted")
    assert read_retained(port)["streamseg/door/blinded"] == "OFF"


def test_zone_sensor_is_announced_at_once_and_removed_with_its_zone(tmp_path, port):
    with start_worker(tmp_path, ("gate", "Tür"), plugin="mqtt", port=port) as (append_event, _):
        append_event("condition.start", condition="activity", zone="gate")
    retained = read_retained(port)
    configs = [json.loads(text) for topic, text in retained.items() if "/zones_" in topic]
    assert {config["name"]: retained[config["state_topic"]] for config in configs} == {
        "Activity gate": "ON",
        "Activity Tür": "OFF",
    }
    assert retained["streamseg/door/activity"] == "OFF"
    with start_worker(tmp_path, ("Tür",), plugin="mqtt", port=port) as (append_event, _):
        append_event("condition.end", condition="activity", zone="gate", reason="interrupted")
    assert read_retained(port).keys() == {topic for topic in retained if "gate" not in topic}


def test_arming_over_http_and_mqtt_is_one_state(tmp_path, port):
    video, http_port = (
        write_video(tmp_path / "a.mp4", generate_shots([600], size=(64, 36)), 5),
        find_free_port(),
    )
    (config := tmp_path / "c.toml").write_text(f'[sinks.mqtt]\nport = {port}\nclient_id = "nvr"')
    single("streamseg/door/armed/set", "OFF", qos=1, retain=True, hostname=HOST, port=port)  # not replayed
    options = ["--json", "--realtime", "--config", config, "--http", f"{HOST}:{http_port}"]
    with (
        start_streamseg("run", f"door={video}", f"yard={video}", *options) as process,
        httpx.Client(base_url=f"http://{HOST}:{http_port}/api") as client,
    ):
        read_until(process, "stream.up")
        wait_for_state(port, "nvr/status/armed", "ON")
        assert client.post("/streams/yard/arming", json={"armed": False}).json() == {"armed": False}
        assert client.get("/arming").json() == {"armed": False, "streams": {"door": True, "yard": False}}
        wait_for_state(port, "yard/armed", "OFF")
        assert client.post("/streams/other/arming", json={"armed": False}).status_code == 404
        assert client.post("/arming", json={"armed": "no"}).status_code == 400
        configs = [json.loads(text) for topic, text in read_retained(port).items() if "/switch/" in topic]
        commands = {config["device"]["name"]: config["command_topic"] for config in configs}
        single(commands["nvr"], "ON", qos=1, hostname=HOST, port=port)
        single(commands["door"], "OFF", qos=1, hostname=HOST, port=port)
        wait_for_state(port, "door/armed", "OFF")
        assert client.get("/arming").json()["streams"] == {"door": False, "yard": True}


def test_alert_carries_its_jpeg(tmp_path, port, receiver):
    frames = generate_shots([20])
    video = write_video(tmp_path / "a.mp4", [*frames, *[0 * frames[0]] * 100])
    webhook = 'plugin = "webhook"\ntypes = ["condition.start", "condition.end"]\nsnapshots = true'
    (config := tmp_path / "c.toml").write_text(
        f"[sinks.mqtt]\nport = {port}\n"
        + "".join(
            f'[sinks.{name}]\nurl = "{receiver.url}/{name}"\n{webhook}\n' for name in ("large", "small")
        )
    )
    result = run_streamseg("run", f"door={video}", "--config", config)
    assert result.returncode == 0, result.stderr
    start_jpeg, peak_jpeg = (base64.b64decode(e.pop("snapshot_base64")) for e in receiver.events["/large"])
    assert Image.open(io.BytesIO(start_jpeg)).format == "JPEG"
    assert receiver.events["/small"] == receiver.events["/large"]
    [image] = [json.loads(text) for topic, text in read_retained(port).items() if "/image/" in topic]
    assert simple(image["image_topic"], hostname=HOST, port=port).payload == peak_jpeg
