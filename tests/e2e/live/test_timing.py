"""Long GOPs, codec changes, lost data and outages: what is reported, and at which times."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from streamseg import Settings
from streamseg.core.sources import parse_source
from streamseg.runtime.streams.worker import StreamWorker
from tests.support.cli import TIMEOUT_SECONDS, start_streamseg
from tests.support.mock_camera import write_camera_clip
from tests.support.scripted_camera import ScriptedCamera
from tests.support.servers import MediaServer
from tests.support.service import ServiceProcess

FPS = 25


def test_a_keyframe_interval_longer_than_the_timeout_is_no_outage(tmp_path):
    clip = write_camera_clip(tmp_path / "long_gop.mp4", [10 * FPS], gop=10 * FPS)
    with MediaServer() as server:
        url = server.publish("door", clip)
        with (
            start_streamseg("check", "--json", "--timeout", 2, url) as check,
            ServiceProcess(tmp_path, {"door": url}, "--timeout", 2) as run,
        ):
            run.wait_until(lambda: run.get_states("door"))
            assert run.get_states("door") == ["up"], run.read_log()
            assert json.loads(check.communicate(timeout=TIMEOUT_SECONDS)[0])["ok"]


def test_a_codec_change_on_an_open_connection_reconnects(tmp_path):
    clips = {
        name: write_camera_clip(tmp_path / f"{name}.mp4", [50], codec=codec)
        for name, codec in {"h264": "libx264", "hevc": "libx265", "mpeg2video": "mpeg2video"}.items()
    }
    pairs = [("h264", "hevc"), ("hevc", "h264"), ("h264", "mpeg2video"), ("mpeg2video", "h264")]
    with ExitStack() as stack:
        sources = {
            f"{old}-{new}": stack.enter_context(
                ScriptedCamera(clips[old], second_clip=clips[new], switch_index=100)
            )
            .start()
            .url
            for old, new in pairs
        }
        run = stack.enter_context(ServiceProcess(tmp_path, sources, "--timeout", 3))
        run.wait_for("stream.up", sources, 2)
        for old, new in pairs:
            assert [event["codec"] for event in run.get_events(f"{old}-{new}", "stream.up")] == [old, new]
        reasons = [event["reason"] for event in run.get_events(None, "stream.down")]
        assert any("decoding errors" in reason for reason in reasons), reasons


def test_time_follows_the_source_through_lost_udp_data(tmp_path):
    # One shot, then a cut at a known source time after each gap. The clips do not loop during the test.
    clip = write_camera_clip(tmp_path / "clip.mp4", [15 * FPS + 10, 10 * FPS])
    gaps = {"second": range(53, 78), "long": range(53, 353), "outage": range(53, 353)}
    with ExitStack() as stack:
        cameras = {
            name: stack.enter_context(ScriptedCamera(clip, "udp", lost_indices=gap))
            for name, gap in gaps.items()
        }
        config = tmp_path / "config.toml"
        config.write_text(
            "".join(
                f'[streams.{name}]\nsource = "{camera.url}"\ntimeout = {4 if name == "outage" else 30}\n'
                for name, camera in cameras.items()
            )
            + f'[streams.absent]\nsource = "{ScriptedCamera(clip).url}"\n'
        )
        run = stack.enter_context(ServiceProcess(tmp_path, {}, "--config", config))
        run.wait_for("stream.down", ["absent"])  # the service is running
        for camera in cameras.values():
            camera.start()

        def list_cuts(name):
            return [
                event
                for event in run.get_events(name, "shot.start")
                if event["transition"] not in ("start", "resume")
            ]

        run.wait_until(lambda: all(any(cut["time"] > 14.5 for cut in list_cuts(name)) for name in cameras))
        for name in cameras:
            # The receiver may miss the first GOP of 10 frames while it starts.
            elapsed_frames = [
                round((cut["time"] - run.get_events(name, "stream.up")[0]["time"]) * FPS)
                for cut in list_cuts(name)
                if cut["time"] < 24  # the clip's next cut may arrive while another camera is still awaited
            ]
            assert elapsed_frames in ([385], [375]), name
        for name in ("second", "long"):
            assert run.get_states(name) == ["up"]
            [loss] = run.get_events(name, "stream.loss")
            assert loss["duration"] == pytest.approx(len(gaps[name]) / FPS, abs=0.05)
        assert run.get_states("outage") == ["up", "down", "up"]


def test_outages_and_downtime_have_their_true_start_and_length(tmp_path, camera):
    stalled, absent = camera().start(), camera()
    sources, options = {"stalled": stalled.url, "absent": absent.url}, ("--timeout", 2)
    with ServiceProcess(tmp_path, sources, *options) as run:
        run.wait_for("stream.up", ["stalled"])
        stalled.mode = "silent"
        run.wait_for("stream.down", sources)
        stalled.stop()
        assert run.stop() == 0
        first_run = {name: run.get_events(name, "stream.down", "stream.end") for name in sources}
        [last_shot] = run.get_events("stalled", "shot.end")[-1:]
    assert first_run["stalled"][0]["utc"] == last_shot["utc"]
    restart_utc = time.time()
    with ServiceProcess(tmp_path, sources, *options) as run:
        run.wait_for("stream.down", sources)
        stalled.mode = "play"
        stalled.start()
        absent.start()
        run.wait_for("stream.up", sources)
        for name, (down, end) in first_run.items():
            down_again, up = run.get_events(name, "stream.down", "stream.up")
            assert end["time"] - down["time"] > 1.5
            assert down_again["utc"] > restart_utc
            assert down_again["downtime"] == pytest.approx(down_again["utc"] - end["utc"], abs=0.05)
            assert "downtime" not in up
            for event in (end, down_again, up):
                assert event["frame"] == down["frame"]
                assert event["time"] - down["time"] == pytest.approx(event["utc"] - down["utc"], abs=1.2)


def test_stream_down_does_not_wait_for_the_background_pool(camera):
    source, release, down_event = camera(burst=100).start(), threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as background_pool, ThreadPoolExecutor(1) as reader_pool:
        background_pool.submit(release.wait)
        worker = StreamWorker(parse_source(source.url), Settings(window=2), background_pool)

        def read_batches():
            for batch in worker.iter_batches():
                if any(event.type == "stream.down" for event in batch.events):
                    down_event.set()

        reader = reader_pool.submit(read_batches)
        try:
            assert down_event.wait(30)
            assert worker.stats.frames_read > 50
        finally:
            release.set()
            worker.stop()
        reader.result()
