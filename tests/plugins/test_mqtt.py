"""The MQTT sink against Mosquitto: denials, protocol versions, certificates and removed streams."""

import json
import re
import signal
import subprocess
import time
from contextlib import closing

import pytest
from paho.mqtt.publish import single
from streamseg_plugins import mqtt_connection
from streamseg_plugins.mqtt import Mqtt

from tests.support.broker import read_retained, start_mosquitto, start_mqtt_311_proxy
from tests.support.cli import read_until, start_streamseg
from tests.support.event_builder import make_event
from tests.support.programs import require_program
from tests.support.servers import HOST
from tests.support.video import generate_shots, write_video


@pytest.fixture
def port(tmp_path):
    with start_mosquitto(tmp_path) as (port, _):
        yield port


def make_alert(stream):
    return make_event("condition.start", 0, stream, condition="covered")


def run_sink(port, client_id, streams, assigned, configured, **options):
    with closing(Mqtt(port=port, client_id=client_id, **options)) as sink:
        sink.set_streams(set(assigned), set(configured))
        for stream in streams:
            sink.send(make_alert(stream))


def test_denied_event_fails_until_the_broker_allows_it(tmp_path, caplog):
    (acl := tmp_path / "acl").write_text("topic streamseg/+/+")
    with (
        start_mosquitto(tmp_path, f"acl_file {acl}") as (port, broker),
        closing(Mqtt(port=port, client_id="nvr")) as sink,
    ):
        for _ in range(2):
            with pytest.raises(OSError, match=r"streamseg/door/events/condition\.start: not authorized"):
                sink.send(make_alert("door"))
        acl.write_text("topic streamseg/#")  # denied discovery entries do not block events
        broker.send_signal(signal.SIGHUP)
        read_retained(port)  # a round trip, after which the broker has reloaded
        sink.send(make_alert("door"))
        sink.send(make_alert("hall"))
    assert caplog.text.count("denied publishing") == 1


@pytest.mark.parametrize("rejection", [b"\x20\x02\x00\x01", b""], ids=["connack", "close"])
def test_broker_without_mqtt_5_gets_events(port, rejection):
    with start_mqtt_311_proxy(port, rejection) as proxy_port, closing(Mqtt(port=proxy_port)) as sink:
        sink.send(make_alert("door"))
    assert read_retained(port)["streamseg/door/covered"] == "ON"


def test_bad_certificate_is_named(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:{HOST}".split()
    command = [require_program("openssl"), *options, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    with start_mosquitto(tmp_path, f"certfile {certificate}\nkeyfile {key}") as (port, _):
        with closing(Mqtt(port=port, tls=str(certificate))) as sink:
            sink.send(make_alert("door"))
        monkeypatch.setattr(mqtt_connection, "TIMEOUT_SECONDS", 2)
        with (
            closing(Mqtt(port=port, tls=True)) as sink,
            pytest.raises(OSError, match=r"certificate is not trusted: self.signed"),
        ):
            sink.send(make_alert("door"))


def test_unicode_stream_names_get_distinct_ascii_discovery_ids(port):
    names = ["Tür", "Tör", "門"]
    run_sink(port, "nvr", names, names, names)
    retained = read_retained(port)
    assert [retained[f"streamseg/{name}/covered"] for name in names] == ["ON"] * 3
    configs = {topic: json.loads(text) for topic, text in retained.items() if topic.endswith("/config")}
    assert len(configs) == 3 * 11 and {config["device"]["name"] for config in configs.values()} == set(names)
    assert all(re.fullmatch(r"[\w/-]+", topic, re.ASCII) for topic in configs)


@pytest.mark.parametrize("discovery", [True, False])
def test_restart_deletes_only_own_streams_that_no_shard_has(port, discovery):
    kept = ["door", "moved", "adopted"]
    run_sink(port, "a", kept, kept, kept, discovery=discovery)
    run_sink(port, "b", ["adopted"], ["adopted"], ["adopted"], discovery=discovery)
    expected = read_retained(port)
    run_sink(port, "a", ["門"], ["門"], ["門", *kept], discovery=discovery)
    assert read_retained(port)["streamseg/門/covered"] == "ON"
    # The journal's backlog has events of the removed stream, and of one that another worker has now.
    run_sink(port, "a", ["門", "adopted"], ["door"], ["door", "moved"], discovery=discovery)
    assert read_retained(port) == expected


def test_stream_without_owner_topic_is_found_by_its_discovery_entries(port):
    run_sink(port, "a", ["door"], ["door"], ["door"])
    single("streamseg/status/owners/door", None, qos=1, retain=True, hostname=HOST, port=port)
    run_sink(port, "a", [], [], [])
    assert read_retained(port) == {"streamseg/a/status": "offline"}


def test_reload_deletes_removed_stream_and_shutdown_keeps_the_others(port, tmp_path):
    video, config = (
        write_video(tmp_path / "a.mp4", generate_shots([600], size=(64, 36)), 5),
        tmp_path / "c.toml",
    )
    kept = f'[sinks.mqtt]\nport = {port}\n[streams.door]\nsource = "{video}"\n'
    config.write_text(f'{kept}[streams.hall]\nsource = "{video}"\n')

    def wait_for_topic_count(expected):
        deadline = time.monotonic() + 30
        while sum("hall" in topic for topic in read_retained(port)) != expected:
            assert time.monotonic() < deadline

    with start_streamseg("run", "--json", "--realtime", "--config", config) as process:
        read_until(process, "stream.up")
        wait_for_topic_count(11 + 11 + 1 + 2 + 1)  # sensors, the owner, the switch and the image entity
        config.write_text(kept)
        process.send_signal(signal.SIGHUP)
        read_until(process, "stream.end")
        wait_for_topic_count(0)
        process.terminate()
        process.communicate(timeout=30)
    retained = read_retained(port)
    assert retained["streamseg/door/online"] == "OFF" and not any("hall" in topic for topic in retained)
