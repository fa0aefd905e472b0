"""A real RTSP, RTMP and HLS server is suspended, killed and restarted."""

from tests.support.mock_camera import write_camera_clip
from tests.support.outages import STALLED, assert_outages, assert_resumed
from tests.support.servers import MediaServer
from tests.support.service import ServiceProcess

PROTOCOLS = ("rtsp", "rtmp", "hls")


def test_every_protocol_recovers_from_server_suspension_and_crash(tmp_path, clip):
    larger_clip = write_camera_clip(tmp_path / "larger.mp4", size=(256, 144))
    with MediaServer() as server:
        server.publish("door", clip)
        server.wait_for_playlist("door")
        with ServiceProcess(
            tmp_path, {name: server.get_url("door", name) for name in PROTOCOLS}, "--timeout", 2
        ) as run:
            run.wait_for("shot.end", PROTOCOLS)
            server.pause()
            run.wait_for("stream.down", PROTOCOLS)
            assert run.get("/healthz") == "ok\n"
            assert run.get_metric("stream_up") == 0
            server.resume()
            run.wait_for("stream.up", PROTOCOLS, 2)
            server.kill()
            run.wait_for("stream.down", PROTOCOLS, 2)
            server.start(door=larger_clip)
            run.wait_for("stream.up", PROTOCOLS, 3)
            assert run.stop() == 0, run.read_log()
            for name in PROTOCOLS:
                assert run.get_states(name) == ["up", "down", "up", "down", "up"], name
                assert_outages(run, name, STALLED, f"closed|reset|refused|{STALLED}")
                assert_resumed(run, name)
                assert [event["width"] for event in run.get_events(name, "stream.up")] == [160, 160, 256]
