"""Plugin sinks, through a configuration file and the real command."""

import contextlib
import hmac
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from streamseg_plugins.mqtt import Mqtt

from streamseg.core.events import ConditionEnd, ConditionStart
from tests.support.cli import parse_events, read_until, run_streamseg, start_streamseg, write_three_shots
from tests.support.programs import require_program
from tests.support.servers import HOST, find_free_port
from tests.support.video import generate_shots, write_video


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_three_shots(tmp_path_factory.mktemp("clips") / "tv.mp4")


def write_config(directory, text):
    (directory / "streamseg.toml").write_text(text)
    return "--json", "--config", directory / "streamseg.toml"


def test_an_external_package_adds_a_sink(tmp_path, clip):
    package = tmp_path / "package"
    package.mkdir()
    (package / "pyproject.toml").write_text(
        '[project]\nname = "tally"\nversion = "1"\n'
        '[project.entry-points."streamseg.sinks"]\ntally = "tally:Tally"'
    )
    (package / "tally.py").write_text(
        "class Tally:\n"
        "    def __init__(self, path, token): self.path, self.token, self.frames = path, token, []\n"
        "    def send(self, event):\n"
        "        if token := self.token:\n"
        "            self.token = None\n"
        "            raise OSError(f'refused {token}')\n"
        "        self.frames.append(event.frame)\n"
        "    def close(self): open(self.path, 'w').write(str(self.frames))\n"
    )
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", tmp_path / "site", package]
    subprocess.run(install, check=True, capture_output=True)
    table = f'[sinks.tally]\npath = "{tmp_path}/out"\ntypes = ["shot.start"]\ntoken = {{ env = "A_TOKEN" }}'
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "A_TOKEN": "hunter2"}
    result = run_streamseg("run", clip, *write_config(tmp_path, table), env=environment)
    assert (result.returncode, (tmp_path / "out").read_text()) == (0, "[0, 30, 55]")
    assert result.stderr == "streamseg: sink tally is down: refused ...\nstreamseg: sink tally is up\n"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("[sinks.other]", "no plugin 'other'"),
        ("[sinks.webhook]", "url"),
        ('[sinks.webhook]\nurl = "hunter2"', "expected http"),
        ('[sinks.webhook]\nurl = "http://127.0.0.1:1"\nsecert = "hunter2"', "did you mean secret"),
        ('[sinks.webhook]\nurl = "http://me:hunter2#1@127.0.0.1"', "percent-encoded"),
        ('[sinks.mqtt]\ntls = "/none/ca.pem"', "CA file /none/ca.pem"),
        ('[sinks.mqtt]\nprefix = "a/#"', "prefix"),
        ('[sinks.mqtt]\ntypes = ["shots"]', "no event type"),
    ],
)
def test_a_bad_sink_is_refused_before_anything_starts(tmp_path, clip, table, cause):
    result = run_streamseg("check", clip, *write_config(tmp_path, table))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr and "hunter2" not in result.stderr


@contextlib.contextmanager
def start_receiver(port, statuses):
    """Responds with `statuses` in order (None: no response), then with 204. Yields the accepted requests."""
    accepted = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = (
                self.rfile.read(int(self.headers["Content-Length"])),
                statuses.pop(0) if statuses else 204,
            )
            if status is None:
                return time.sleep(1)
            accepted.extend([(self.headers, body)] * (status == 204))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield accepted
        server.shutdown()


def test_a_webhook_that_was_down_gets_what_it_missed_signed(tmp_path, clip):
    port = find_free_port()
    table = f'url = "http://{HOST}:{port}/hunter2"\nsecret = "s3"\ntypes = "shot.end"\ntimeout = 0.5'
    arguments = (
        "run",
        clip,
        "--state",
        tmp_path / "state",
        *write_config(tmp_path, f"[sinks.webhook]\n{table}"),
    )
    first = run_streamseg(*arguments)
    assert (first.returncode, "is down" in first.stderr, "hunter2" in first.stderr) == (0, True, False)
    with start_receiver(port, []) as accepted:
        printed = first.stdout + run_streamseg(*arguments).stdout + run_streamseg(*arguments).stdout
    assert [json.loads(body) for _, body in accepted] == [
        e for e in parse_events(printed) if e["type"] == "shot.end"
    ]
    for headers, body in accepted:
        parts = dict(part.split("=") for part in headers["Streamseg-Signature"].split(","))
        assert parts["sha256"] == hmac.new(b"s3", parts["t"].encode() + b"." + body, "sha256").hexdigest()


def test_a_webhook_is_retried_unless_the_event_itself_is_refused(tmp_path, clip):
    port = find_free_port()
    table = f'[sinks.webhook]\nurl = "http://{HOST}:{port}"\ntypes = "shot.start"\ntimeout = 0.3'
    with start_receiver(port, [503, None, 204, 422, 302]) as accepted:
        result = run_streamseg("run", clip, *write_config(tmp_path, table))
    assert [json.loads(body)["frame"] for _, body in accepted] == [0, 55]
    assert "status 422" in result.stderr


@contextlib.contextmanager
def start_broker(port):
    with subprocess.Popen(
        [require_program("mosquitto"), "-p", str(port)], stderr=subprocess.DEVNULL
    ) as process:
        try:
            while (probe := socket.socket()).connect_ex((HOST, port)):
                probe.close()
                time.sleep(0.02)
            probe.close()
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def subscribe_to_broker(port):
    client, messages, subscribed = Client(CallbackAPIVersion.VERSION2), Queue(), threading.Event()
    client.on_message = lambda _, __, message: messages.put(
        (message.topic, message.payload.decode("latin-1"))
    )
    client.on_subscribe = lambda *_: subscribed.set()
    client.connect(HOST, port)
    client.subscribe("#", qos=1)
    client.loop_start()
    assert subscribed.wait(10)

    def receive_until(*expected):
        received = []
        while expected not in received:
            received.append(messages.get(timeout=30))
        return received

    yield receive_until
    client.disconnect()
    client.loop_stop()


def test_mqtt_has_events_states_discovery_and_a_last_will(tmp_path):
    port, frames = find_free_port(), generate_shots([20])
    video = write_video(tmp_path / "a.mp4", [*frames, *[0 * frames[0]] * 1500])
    options = write_config(tmp_path, f'[sinks.mqtt]\nport = {port}\nclient_id = "nvr"')
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(start_streamseg("run", f"hall.east={video}", "--realtime", *options))
        printed = read_until(process, "condition.start")
        process.send_signal(signal.SIGSTOP)  # so that the subscriber is there before the sink reconnects
        with start_broker(port), subscribe_to_broker(port) as receive_until:
            process.send_signal(signal.SIGCONT)
            received = receive_until("streamseg/hall.east/black", "ON")
        events = [json.loads(text) for topic, text in received if "/events/" in topic]
        assert events == printed[:-1]
        with (
            start_broker(port),
            subscribe_to_broker(port) as receive_until,
        ):  # a new broker, with no retained messages
            retained = dict(receive_until("streamseg/hall.east/online", "ON"))
            assert retained["streamseg/hall.east/black"] == "ON"
            process.kill()
            receive_until("streamseg/nvr/status", "offline")
    configs = {topic: json.loads(text) for topic, text in retained.items() if "/binary_sensor/" in topic}
    assert len({config["unique_id"] for config in configs.values()}) == 11
    for topic, config in configs.items():
        assert re.fullmatch(r"homeassistant/binary_sensor/[\w-]+/\w+/config", topic)
        assert {
            config["state_topic"],
            *(entry["topic"] for entry in config["availability"]),
        } <= retained.keys()


def test_mqtt_gives_any_plugin_condition_its_own_retained_topic_and_sensor():
    levels = {
        "loud_noise": "loud_noise",
        "loud.noise": "loud.noise",
        "zone/+/#": "zone%2F%2B%2F%23",
        "fumée\0": "fum%C3%A9e%00",
        "online": "%6Fnline",
        "%6Fnline": "%256Fnline",
        "": "%",
    }
    port = find_free_port()
    fields = {"v": 1, "stream": "door", "epoch": "e", "frame": 0, "time": 0.0, "seen_frame": 0}
    events = [ConditionStart(**fields, seq=seq, condition=name) for seq, name in enumerate(levels)]
    for name in ("loud.noise", "online", "started earlier"):
        events.append(ConditionEnd(**fields, seq=len(events), condition=name))
    with start_broker(port), contextlib.closing(Mqtt(port=port, client_id="nvr")) as sink:
        for event in events:
            sink.send(event)
        with subscribe_to_broker(port) as receive_until:  # subscribes late, so it gets the retained messages
            sink.close()
            retained = dict(receive_until("streamseg/nvr/status", "offline"))
    expected = dict.fromkeys(levels.values(), "ON") | {"online": "ON", "black": "OFF"}
    expected |= dict.fromkeys(("loud.noise", "%6Fnline", "started%20earlier"), "OFF")
    assert {level: retained[f"streamseg/door/{level}"] for level in expected} == expected
    configs = {topic: json.loads(text) for topic, text in retained.items() if topic.endswith("/config")}
    names = {config["state_topic"]: config["name"] for config in configs.values()}
    assert names.keys() == {topic for topic in retained if topic.startswith("streamseg/door/")}
    assert names["streamseg/door/zone%2F%2B%2F%23"] == "Zone/+/#"
    assert len({config["unique_id"] for config in configs.values()}) == len(names)
    for topic in configs:
        assert re.fullmatch(r"homeassistant/binary_sensor/[\w-]+/\w+/config", topic, re.ASCII)
