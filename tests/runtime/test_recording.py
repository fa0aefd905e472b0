"""`--record` on real encoded video: a clip's frames are compared with the source's."""

import json
import os
import shutil
import struct
import threading
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import av
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from streamseg import ConditionChange, Settings, UsageError, analyze
from streamseg.analysis.detectors import registry
from streamseg.config.service import ServiceSettings
from streamseg.core.sources import parse_source
from streamseg.media.record.mp4 import CopiedPacket, Mp4Writer
from streamseg.media.record.ring_buffer import PacketRingBuffer
from streamseg.runtime.outputs import open_service
from streamseg.runtime.recording import clip_muxer
from streamseg.runtime.streams.registry import ProbedStreams
from streamseg.storage.incidents import clips
from streamseg.storage.journal.entries import RetentionPolicy
from tests.support.media import run_ffmpeg
from tests.support.mock_camera import MockCamera
from tests.support.programs import require_program
from tests.support.servers import MediaServer
from tests.support.service import ServiceProcess
from tests.support.video import write_video

FPS = 10
FRAME_COUNT = 600
ENCODINGS = {
    "h264.mp4": "-f lavfi -i sine=d=60:r=8000 -c:v libx264 -bf 3 -g 20 -sc_threshold 0 -c:a aac",
    "h264.ts": "-f lavfi -i sine=d=60:r=8000 -c:v libx264 -bf 3 -g 20 -sc_threshold 0 -c:a aac",
    "h264.mkv": "-f lavfi -i sine=d=60:r=8000 -c:v libx264 -bf 3 -g 20 -sc_threshold 0 -c:a pcm_alaw",
    "hevc.ts": "-c:v libx265 -preset ultrafast -x265-params keyint=20:scenecut=0:log-level=none",
    "raw.h264": "-c:v libx264 -bf 0 -g 20 -sc_threshold 0",
    "mjpeg.avi": "-c:v mjpeg",
}


def generate_numbered_frame(index):
    """Ten vertical bars encode `index` in binary."""
    bars = np.repeat(np.uint8([200 if index >> bit & 1 else 60 for bit in range(10)]), 16)
    return np.broadcast_to(bars[None, :, None], (96, 160, 3)).copy()


def read_frame_numbers(path):
    with av.open(path) as container:
        rows = [frame.to_ndarray(format="gray")[48, 8::16] for frame in container.decode(video=0)]
    return [sum(int(value > 130) << bit for bit, value in enumerate(row)) for row in rows]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "numbered.mp4"
    return write_video(path, map(generate_numbered_frame, range(FRAME_COUNT)), FPS, gop=20)


class ScriptedDetector:
    """Reports each (condition, start, end) of `spans`, in seconds, `max_latency` late."""

    interval, size, max_latency = 0.0, (128, 72), 3.0

    def __init__(self, spans):
        starts = [(start, name, True) for name, start, _ in spans]
        self.changes = sorted(starts + [(end, name, False) for name, _, end in spans])
        self.positions = []

    def process_frame(self, frame):
        self.positions.append(frame.position)
        changes = []
        while self.changes and self.changes[0][0] + self.max_latency <= frame.position.time:
            time, name, is_start = self.changes.pop(0)
            position = min(self.positions, key=lambda position: abs(position.time - time))
            changes.append(ConditionChange(name, is_start, position))
        return changes

    def interrupt(self):
        pass

    def flush(self, end):
        return []


class EventCollector(list):
    write = list.extend


@pytest.fixture
def record(monkeypatch, tmp_path):
    """Returns a function that gives each incident's clip location, and the stream's stats."""

    def record_spans(source, spans, on_finished=lambda: None, **settings):
        monkeypatch.setattr(registry, "load_plugin", lambda *_: lambda settings: ScriptedDetector(spans))
        settings = Settings().updated(record=True, detectors=["scripted"], record_before=4, **settings)
        streams, events = ProbedStreams([(parse_source(source, "door"), settings)]), EventCollector()
        with ExitStack() as stack:
            service, outputs = open_service(stack, streams, ServiceSettings(state=str(tmp_path / "state")))
            assert service.run([*outputs, events]) == 0
            on_finished()
        store = clips.ClipStore(tmp_path / "state", RetentionPolicy(1, 100))
        store.load_index()
        starts = [event for event in events if event.type == "condition.start"]
        assert [event.condition for event in starts] == [name for name, _, _ in spans]
        return [store.get_location("door", f"{e.epoch}-{e.seq}") for e in starts], service.list_stats()[0]

    return record_spans


@pytest.mark.parametrize("name", ENCODINGS)
def test_clip_has_the_frames_around_the_condition(video, record, tmp_path, name):
    [location], stats = record(run_ffmpeg(video, ENCODINGS[name], tmp_path / name), [("a", 21, 25)])
    numbers = read_frame_numbers(location.path)
    first = numbers[0]
    assert 150 <= first <= 170 and max(numbers) <= 310
    assert numbers[: 301 - first] == list(range(first, 301))
    assert location.offset == pytest.approx(21 - first / FPS, abs=0.01)
    with av.open(location.path) as container:
        assert container.duration / av.time_base == pytest.approx(len(numbers) / FPS, abs=0.8)
        assert len(container.streams.audio) == name.startswith("h264")
        if container.streams.audio:
            sample_count = sum(frame.samples for frame in container.decode(audio=0))
            assert sample_count / 8000 == pytest.approx(len(numbers) / FPS, abs=1)
    assert stats.clips_dropped == 0


def test_clip_of_a_slow_plugin_has_its_start(video, record, monkeypatch):
    monkeypatch.setattr(ScriptedDetector, "max_latency", 52.0)
    [location], _ = record(video, [("a", 6, 7)])
    assert read_frame_numbers(location.path)[0] == 20


def test_clip_after_a_splice_and_a_seek_has_the_right_frames(video, record, tmp_path):
    part = run_ffmpeg(video, "-t 30 -c:v libx264 -g 20 -sc_threshold 0", tmp_path / "part.ts")
    (spliced := tmp_path / "spliced.ts").write_bytes(part.read_bytes() * 2)
    [location], _ = record(spliced, [("a", 45, 46)], start=10)
    assert read_frame_numbers(location.path)[:110] == list(range(100, 210))


def write_video_with_new_parameter_sets(video, codec, suffix, directory):
    """The frame size and the entropy coding parameters change at 20 s. Timestamps are continuous."""
    options = {
        "h264": ("-c:v libx264 -x264-params {}", "cabac=0", "qp=18"),
        "hevc": (
            "-c:v libx265 -preset ultrafast -x265-params log-level=none:{}",
            "wpp=0",
            "ctu=16:signhide=1",
        ),
    }
    template, *variants = options[codec]
    parts = []
    for index, (variant, size) in enumerate(zip(variants, ("160x128", "160x96"), strict=True)):
        encoding = template.format(f"keyint=20:scenecut=0:bframes=0:{variant}")
        timing = f"-ss {20 * index} -t 20 -output_ts_offset {20 * index} -mpegts_flags initial_discontinuity"
        parts.append(run_ffmpeg(video, f"{timing} -s {size} {encoding}", directory / f"{index}{suffix}"))
    header_bytes = 13 if suffix == ".flv" else 0
    (path := directory / f"joined{suffix}").write_bytes(
        parts[0].read_bytes() + parts[1].read_bytes()[header_bytes:]
    )
    if suffix == ".flv":  # as over RTMP, there is no declared duration
        path.write_bytes(path.read_bytes().replace(b"duration", b"unknown_"))
    return path


@pytest.mark.parametrize(
    ("codec", "suffix"), [("hevc", ".hevc"), ("h264", ".h264"), ("h264", ".flv"), ("hevc", ".ts")]
)
def test_clips_decode_during_and_after_a_change_of_parameter_sets(video, record, tmp_path, codec, suffix):
    source = write_video_with_new_parameter_sets(video, codec, suffix, tmp_path)
    (during, after), stats = record(source, [("a", 19, 20), ("b", 33, 34)], record_after=4)
    assert read_frame_numbers(during.path)[:100] == list(range(140, 240))
    assert read_frame_numbers(after.path)[:100] == list(range(280, 380))
    assert stats.clips_dropped == 0
    header = after.path.read_bytes()
    size_offset = header.rindex(b"hvc1" if codec == "hevc" else b"avc1") + 28
    assert struct.unpack_from(">HH", header, size_offset) == (160, 96)
    with av.open(during.path) as container:  # a player may seek past the change
        container.seek(8 * av.time_base)
        assert next(container.decode(video=0)).height == 96


@pytest.mark.parametrize(
    ("options", "suffix"),
    [
        ("-ar 8000 -c:a pcm_alaw", ".mkv"),
        ("-ar 8000 -c:a g726", ".mkv"),
        ("-ar 8000 -c:a libmp3lame", ".mkv"),
        ("-ar 96000 -c:a pcm_s24le", ".mov"),
        ("-ar 48000 -c:a mp2", ".ts"),
        ("-ar 48000 -ac 6 -c:a ac3", ".ts"),
    ],
)
def test_unsupported_audio_is_transcoded_in_sync(video, record, tmp_path, options, suffix):
    # A tone from 7 to 8 s, after a second of missing packets.
    tone = "aevalsrc=0.5*sin(2*PI*440*t)*between(t\\,7\\,8):d=12:s=8000:n=160"
    loss = "-bsf:a noise=drop=between(pts*tb\\,4\\,5)" if suffix == ".mkv" else ""
    source = run_ffmpeg(
        video, f"-f lavfi -i {tone} -t 12 -c:v copy {options} {loss}", tmp_path / f"a{suffix}"
    )
    [location], stats = record(source, [("a", 7, 8)])
    with av.open(location.path) as container:
        assert container.streams.audio[0].codec_context.name == "aac"
        frames = list(container.decode(audio=0))
    samples, sample_rate = np.concatenate([f.to_ndarray()[0] for f in frames]), frames[0].sample_rate
    tone_times = np.flatnonzero(abs(samples) > 0.1) / sample_rate + frames[0].time - location.offset
    assert (tone_times[0], tone_times[-1]) == pytest.approx((0, 1), abs=0.2)
    assert stats.clips_dropped == 0


def test_overlapping_conditions_share_a_clip_of_limited_length(video, record):
    spans = [("a", 10, 1000), ("b", 12, 13), ("c", 45, 46)]
    (first, second, third), _ = record(video, spans, record_max=15)
    assert first.path == second.path != third.path
    assert second.offset - first.offset == pytest.approx(2)
    assert 250 <= max(read_frame_numbers(first.path)) <= 255


def test_full_disk_drops_clips_and_logs_once(video, record, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(clips, "RESERVED_BYTES", shutil.disk_usage(tmp_path).total)
    locations, stats = record(video, [("a", 10, 11), ("b", 40, 41)])
    assert locations == [None, None] and stats.clips_dropped == 2
    assert caplog.text.count("reserved for the journal") == 1


def test_blocked_disk_does_not_block_the_analysis(video, record, monkeypatch):
    is_finished = threading.Event()
    monkeypatch.setattr(Mp4Writer, "write_packets", lambda *_: is_finished.wait())
    monkeypatch.setattr(clip_muxer, "MAX_QUEUED_BYTES", video.stat().st_size // 3)
    _, stats = record(video, [("a", 10, 55)], on_finished=is_finished.set)
    assert stats.frames_read == FRAME_COUNT and stats.clips_dropped == 1


def test_record_without_a_state_directory_is_a_usage_error(video):
    with pytest.raises(UsageError, match="--state DIR"):
        analyze(video, record=True)
    with ExitStack() as stack, pytest.raises(UsageError, match="--state DIR"):
        open_service(stack, ProbedStreams([(parse_source(video), Settings(record=True))]), ServiceSettings())


@pytest.mark.parametrize(("max_seconds", "max_bytes", "first_time"), [(25, 1e9, 70), (1e9, 25_000, 90)])
def test_ring_buffer_is_bounded_and_starts_at_a_keyframe(max_seconds, max_bytes, first_time):
    buffer = PacketRingBuffer(max_seconds, max_bytes)
    for time in range(3, 105):
        buffer.append_packet(CopiedPacket(None, bytes(1000), time, time, 1, True, time % 10 == 0))
    assert [packet.pts for packet in buffer.list_packets(0)] == list(range(first_time, 105))


@pytest.mark.parametrize("retention", [RetentionPolicy(2.5, 100), RetentionPolicy(100, 2.5)])
def test_retention_deletes_the_oldest_clips(tmp_path, retention):
    store = clips.ClipStore(tmp_path, retention)
    for age_days in (2, 4, 1, 3):
        path = store.get_path("..", str(age_days))
        store.write_metadata(path, clips.ClipMetadata("..", {str(age_days): 0.0}))
        path.write_bytes(bytes(1_000_000))
        os.utime(path, (0, path.stat().st_mtime - age_days * 86_400))
    store.load_index()
    store.apply_retention()
    assert [age_days for age_days in "1234" if store.get_location("..", age_days)] == ["1", "2"]
    assert len(list((tmp_path / "clips").iterdir())) == 4


def test_live_clips_are_served_and_survive_a_reconnection_and_a_crash(tmp_path):
    frames = [generate_numbered_frame(1 + index) * (index < 25) for index in range(250)]  # then black
    source = write_video(tmp_path / "camera.mp4", frames, gop=10, options={"bf": "0"})
    with (
        MockCamera(source, sound=True).start() as camera,
        ServiceProcess(tmp_path, {"door": camera.url}, "--record") as service,
    ):
        service.wait_until(lambda: service.get_events("door", "condition.start"))
        start = service.get_events("door", "condition.start")[0]
        path = f"/api/streams/door/incidents/{start['epoch']}-{start['seq']}/clip.mp4"
        camera.stop()
        service.wait_until(lambda: "down" in service.get_states("door"))
        camera.start()
        service.wait_until(lambda: len(list_written_clips(tmp_path)) == 2)
        opener, url = build_opener(ProxyHandler({})), f"http://127.0.0.1:{service.port}{path}"
        with opener.open(Request(url, headers={"Range": "bytes=4-7"})) as response:
            assert (response.status, response.read()) == (206, b"ftyp")
        with pytest.raises(HTTPError, match="403") as denial:
            opener.open(Request(url, headers={"Sec-Fetch-Site": "cross-site"}))
        denial.value.close()
        assert service.get_metric("clips_dropped_total") == 0
    for clip_path in list_written_clips(tmp_path):  # the process was killed while it wrote the second
        assert read_frame_numbers(clip_path)[:20] == list(range(1, 21))
        assert json.loads(clip_path.with_suffix(".json").read_text())["stream"] == "door"


@pytest.mark.parametrize("audio_codec", ["aac", "pcm_mulaw"])
def test_rtsp_clip_has_audio_and_plays_in_a_browser(tmp_path, audio_codec):
    frames = [generate_numbered_frame(1 + index) * (index < 25) for index in range(125)]  # then black
    silent = write_video(tmp_path / "silent.mp4", frames)
    source = run_ffmpeg(
        silent, f"-f lavfi -i sine=d=5:r=8000 -c:v libx264 -g 10 -c:a {audio_codec}", tmp_path / "camera.mov"
    )
    with (
        MediaServer() as server,
        ServiceProcess(
            tmp_path,
            {"door": server.publish("door", source)},
            "--record",
            "--record-max=1",
            "--record-before=1",
        ) as service,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=require_program("chromium")).new_page()
        service.wait_until(lambda: service.get_events("door", "condition.start"))
        page.goto(f"http://127.0.0.1:{service.port}/")

        def get_first_clip():
            return json.loads(service.get("/api/incidents"))["incidents"][-1]["clip"]

        service.wait_until(get_first_clip)
        duration, width, audio_byte_count = page.evaluate(
            """url => new Promise((resolve, reject) => {
                const video = Object.assign(document.createElement("video"), { src: url, muted: true });
                video.onerror = () => reject(video.error.message);
                video.onended = () =>
                    resolve([video.duration, video.videoWidth, video.webkitAudioDecodedByteCount]);
                video.play().catch(reject);
            })""",
            get_first_clip()["path"],
        )
        assert duration >= 1 and width == 160 and audio_byte_count > 0
        assert service.get_metric("clips_dropped_total") == 0


def list_written_clips(directory):
    return [path for path in directory.glob("state/clips/*.mp4") if b"moof" in path.read_bytes()]
