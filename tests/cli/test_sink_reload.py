"""Reloaded sinks, rule warnings and arming, through the real command."""

import signal
from contextlib import closing

from streamseg.storage.incidents.arming import Arming
from streamseg.storage.state_store import StateStore
from tests.support.cli import run_streamseg, write_three_shots
from tests.support.http_origin import HttpOrigin
from tests.support.service import ServiceProcess
from tests.support.webhook_receiver import start_receiver

POLYGON = "polygon = [[0, 0], [1, 0], [1, 1]]"
WARNING = "sinks.webhook: zones: the stream yard can never report 'gate'"


def build_config(source, url, yard_zone):
    return (
        f'[defaults]\nprofile = "camera"\n[sinks.webhook]\nurl = "{url}"\nzones = "gate"\n'
        f'[streams.door]\nsource = "{source}"\nzones.gate.{POLYGON}\n'
        f'[streams.yard]\nsource = "{source}"\nzones.{yard_zone}.{POLYGON}\n'
    )


def test_check_warns_of_a_rule_that_a_stream_cannot_satisfy(tmp_path):
    with start_receiver() as receiver:
        (config := tmp_path / "c.toml").write_text(
            build_config(write_three_shots(tmp_path / "clip.mp4"), receiver.url, "lawn")
        )
        result = run_streamseg("check", "--config", config)
    assert (result.returncode, result.stderr) == (0, f"streamseg: {WARNING}\n")


def test_sighup_reloads_a_sink_and_warns_of_its_rule(tmp_path):
    config = tmp_path / "c.toml"
    with start_receiver() as receiver, HttpOrigin({}) as origin:
        config.write_text(build_config(origin.url, f"{receiver.url}/old", "gate"))
        with ServiceProcess(tmp_path, {}, "--live", "--config", config) as service:
            service.wait_until(lambda: len(receiver.events["/old"]) >= 2)
            assert "never report" not in service.read_log()
            config.write_text(build_config(origin.url, f"{receiver.url}/new", "lawn"))
            service.process.send_signal(signal.SIGHUP)
            service.wait_until(lambda: WARNING in service.read_log())
            service.wait_until(lambda: receiver.events["/new"])
            assert service.stop() == 0
            assert receiver.events["/old"] + receiver.events["/new"] == service.get_events()


def test_start_while_disarmed_is_logged_and_exported(tmp_path):
    with closing(StateStore(tmp_path / "state")) as store:
        Arming(store).set_armed("door", False, "a test")
    with (
        HttpOrigin({}) as origin,
        ServiceProcess(tmp_path, dict.fromkeys(("door", "yard"), origin.url), "--live") as service,
    ):
        service.wait_for("stream.down", ("door", "yard"))
        assert "starting disarmed: door;" in service.read_log()
        assert [service.get_metric("stream_armed", stream) for stream in ("door", "yard")] == [0, 1]
