"""Mock TCP, HTTP and UDP cameras with different failure modes, read concurrently by one process."""

import socket
import sys
import time

from tests.support.outages import STALLED, assert_outages, assert_resumed
from tests.support.servers import HOST
from tests.support.service import ServiceProcess

FAULTY_STAGE_SCRIPT = """
from streamseg.analysis.pipeline import AnalysisPipeline
from streamseg.cli import main

def raise_error(*_):
    raise ZeroDivisionError("injected stage failure")

def initialize(self, stream, *args, original=AnalysisPipeline.__init__, **kwargs):
    original(self, stream, *args, **kwargs)
    if stream == "faulty":
        self.process_batch = raise_error

AnalysisPipeline.__init__ = initialize
main()
"""


def test_each_outage_is_reported_once_and_stream_recovers(tmp_path, camera, other_clip):
    faults = {
        "tcp-silent": (camera("tcp"), "silent", STALLED),
        "tcp-sound": (camera("tcp", sound=True), "sound", STALLED),
        "tcp-closed": (camera("tcp"), "close", "closed"),
        "http-silent": (camera("http"), "silent", STALLED),
        "http-closed": (camera("http"), "close", "closed"),
        "udp-silent": (camera("udp"), "silent", STALLED),
    }
    late_cameras = {"tcp-late": camera("tcp"), "http-late": camera("http")}
    sources = {name: mock.start().url for name, (mock, _, _) in faults.items()}
    sources |= {name: mock.url for name, mock in late_cameras.items()} | {"steady": camera().start().url}
    with ServiceProcess(tmp_path, sources, "--timeout", 1.5) as run:
        run.wait_for("stream.down", late_cameras)
        run.wait_until(lambda: all(run.get_metric("reconnections_total", name) >= 2 for name in late_cameras))
        for mock in late_cameras.values():
            mock.start()
        run.wait_for("shot.start", faults)
        for mock, mode, _ in faults.values():
            mock.mode = mode
        run.wait_for("stream.down", faults)
        run.wait_until(lambda: all(run.get_metric("reconnections_total", name) >= 2 for name in faults))
        assert run.get("/healthz") == "ok\n"
        assert [run.get_metric("stream_up", name) for name in (*faults, "steady")] == [0] * len(faults) + [1]
        for mock, _, _ in faults.values():
            mock.stop()
            mock.clip, mock.mode = other_clip, "play"
            mock.start()
        run.wait_for("stream.up", faults, 2)
        run.wait_for("stream.up", late_cameras)
        assert run.stop() == 0, run.read_log()

        assert run.get_states("steady") == ["up"]
        for name in late_cameras:
            assert run.get_states(name) == ["down", "up"]
            assert_outages(run, name, "refused")
        for name, (_, _, reason) in faults.items():
            assert_outages(run, name, reason)
            assert_resumed(run, name)
            formats = [(event["codec"], event["width"]) for event in run.get_events(name, "stream.up")]
            assert formats == [("h264", 160), ("hevc", 256)], name


def test_unresponsive_or_raising_streams_do_not_block_others(tmp_path, camera):
    with socket.create_server((HOST, 0)) as unresponsive_server:
        address = f"{HOST}:{unresponsive_server.getsockname()[1]}"
        sources = {scheme: f"{scheme}://{address}/live" for scheme in ("http", "rtsp", "rtmp")}
        sources |= {"faulty": camera().start().url, "steady": camera().start().url}
        # With this timeout, any code that blocks on an unresponsive camera fails the test.
        command = [sys.executable, "-c", FAULTY_STAGE_SCRIPT]
        with ServiceProcess(tmp_path, sources, "--timeout", 3600, command=command) as run:
            run.wait_for("shot.start", ["steady"], 3)
            assert run.get("/healthz") == run.get("/readyz") == "ok\n"
            assert run.stop() == 0, run.read_log()
            assert run.get_states("steady") == ["up"]
            assert run.get_events("steady")[-1]["reason"] == "stopped"
            assert run.read_log().count("injected stage failure") == 1, run.read_log()
            # The stream.up of each failed attempt is discarded, and must leave no gap in seq.
            faulty_events = [(event["type"], event["seq"]) for event in run.get_events("faulty")]
            assert faulty_events == [("stream.down", 0), ("stream.end", 1)]


def test_threads_and_descriptors_do_not_grow_with_reconnections(tmp_path, camera):
    disconnecting_camera = camera(burst=15).start()
    streams = [f"camera{index}" for index in range(8)]

    def measure_idle_usage(connection_count):
        """Usage is lowest between retries, so the minimum of many readings is comparable."""
        run.wait_for("stream.down", streams, connection_count)
        readings = [time.sleep(0.01) or run.get_usage() for _ in range(60)]
        return min(usage.threads for usage in readings), min(usage.descriptors for usage in readings)

    with ServiceProcess(tmp_path, dict.fromkeys(streams, disconnecting_camera.url)) as run:
        before = measure_idle_usage(1)
        after = measure_idle_usage(len(run.get_events(streams[0], "stream.down")) + 4)
        # A leak of one per connection would add more than 30.
        assert all(final <= initial + 6 for initial, final in zip(before, after, strict=True)), (
            before,
            after,
        )
