"""Approximate decoding gives the same frame numbers and cuts as `decode_all`."""

import re
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from msgspec.structs import replace

from streamseg import analyze
from streamseg.media.decode import contexts
from streamseg.media.demux.packets import is_second_field
from streamseg.workflows import analyze as analyze_module
from tests.support.events import assert_coherent, filter_events, get_boundary_frames
from tests.support.media import read_samples
from tests.support.programs import require_program
from tests.support.video import generate_shots, write_video

LENGTHS = [33, 18, 27, 41, 20, 22]
CUTS = np.cumsum(LENGTHS)[:-1].tolist()
FIXED_GOP = "b-adapt=0:scenecut=0"
ENCODINGS = {
    "closed.mp4": {"options": {"x264-params": FIXED_GOP}},
    "closed.ts": {"options": {"x264-params": FIXED_GOP}},
    "open.mkv": {"options": {"x264-params": f"{FIXED_GOP}:open-gop=1"}},
    "refresh.ts": {"options": {"x264-params": f"{FIXED_GOP}:intra-refresh=1"}},
    "interlaced.ts": {"options": {"x264-params": f"{FIXED_GOP}:interlaced=1"}},
    "hevc.mp4": {"codec": "libx265"},
    "mpeg2.ts": {"codec": "mpeg2video", "options": {"bf": "2"}},
}


@pytest.fixture(scope="module")
def frames():
    return generate_shots(LENGTHS)


@pytest.mark.parametrize("name", ENCODINGS)
def test_skipped_frames_are_counted_and_fetched_exactly(tmp_path, frames, name):
    video = write_video(tmp_path / name, frames, **ENCODINGS[name])
    complete, sparse = read_samples(video, decode_all=True), read_samples(video)
    assert len(complete) == len(frames)
    assert len(sparse) < 0.85 * len(complete) or name == "refresh.ts"
    assert [position for s in sparse for position in (*s.skipped, s.position)] == [
        s.position for s in complete
    ]
    for index in np.random.default_rng(0).permutation(len(sparse))[:40]:
        if fetch := sparse[index].fetch:
            for position, thumbnail in zip(sparse[index].skipped, fetch(), strict=True):
                assert np.array_equal(thumbnail.luma, complete[position.frame].image.luma)
    assert get_boundary_frames(list(analyze(video))) == get_boundary_frames(
        list(analyze(video, decode_all=True))
    )


@pytest.mark.parametrize("name", ["closed.mp4", "closed.mkv"])
def test_h264_frames_beside_a_cut_need_no_fetch(tmp_path, frames, name):
    video = write_video(tmp_path / name, frames, **ENCODINGS["closed.mp4"])
    complete, sparse = read_samples(video, decode_all=True), read_samples(video)
    decoded = {sample.position.frame: sample.image.luma for sample in sparse}
    assert len(decoded) < 0.7 * len(frames)
    assert {frame for cut in CUTS for frame in (cut - 1, cut)} <= decoded.keys()
    assert all(np.array_equal(luma, complete[frame].image.luma) for frame, luma in decoded.items())


def test_timestamps_in_decoding_order_do_not_reorder_frames(tmp_path, frames):
    video, remuxed = write_video(tmp_path / "a.mp4", frames, **ENCODINGS["closed.mp4"]), tmp_path / "b.mp4"
    arguments = ["-i", video, "-c", "copy", "-bsf:v", "setts=pts=DTS+1024:dts=DTS+1024", remuxed]
    subprocess.run([require_program("ffmpeg"), "-v", "error", *arguments], check=True)
    assert get_boundary_frames(list(analyze(remuxed))) == CUTS


def test_every_decoder_is_told_the_x264_version(tmp_path, frames, monkeypatch):
    """4:4:4 from x264 before build 151 decodes only with it. Current x264 cannot write such a file."""
    video = write_video(tmp_path / "old.mp4", frames, **ENCODINGS["closed.mp4"])
    video.write_bytes(re.sub(rb"x264 - core \d{3}", b"x264 - core 142", video.read_bytes()))
    create_context, builds = contexts.CodecContextFactory.create_context, []

    def record_build(factory):
        builds.append((context := create_context(factory)).options.get("x264_build"))
        return context

    monkeypatch.setattr(contexts.CodecContextFactory, "create_context", record_build)
    assert get_boundary_frames(list(analyze(video))) == CUTS
    assert set(builds) == {"142"}


@pytest.mark.parametrize("start", [55, 56, 57, 58])
def test_start_and_end_are_frame_accurate(tmp_path, frames, start):
    video = write_video(tmp_path / "part.mp4", frames, **ENCODINGS["closed.mp4"])
    events = list(analyze(video, start=start / 25, end=(start + 41) / 25))
    assert [e.frame for e in filter_events(events, "shot.start")] == [start, 78]
    assert events[-1].frame == start + 41


@pytest.mark.parametrize("trim", [0.44, 0.48, 0.52, 0.56])
def test_a_file_trimmed_by_an_edit_list_keeps_its_frame_numbers(tmp_path, frames, trim):
    complete, trimmed = (
        write_video(tmp_path / "whole.mp4", frames, **ENCODINGS["closed.mp4"]),
        tmp_path / "part.mp4",
    )
    subprocess.run(
        [require_program("ffmpeg"), "-v", "error", "-ss", str(trim), "-i", complete, "-c", "copy", trimmed],
        check=True,
    )
    positions = [
        position for sample in read_samples(trimmed) for position in (*sample.skipped, sample.position)
    ]
    assert positions == [sample.position for sample in read_samples(trimmed, decode_all=True)]


def test_rotated_anamorphic_file_reports_its_display_aspect(tmp_path, frames):
    plain, rotated = write_video(tmp_path / "plain.mp4", frames), tmp_path / "turned.mp4"
    arguments = ["-i", plain, "-c", "copy", "-aspect", "2:1", "-metadata:s:v", "rotate=90", rotated]
    subprocess.run([require_program("ffmpeg"), "-v", "error", *arguments], check=True)
    assert [next(analyze(video)).aspect for video in (plain, rotated)] == [1.7778, 0.5]
    assert np.allclose(
        read_samples(rotated)[70].image.luma[:36].mean(),
        read_samples(plain)[70].image.luma[:, 64:].mean(),
        atol=1,
    )


def test_events_do_not_depend_on_the_number_of_cores(tmp_path, frames, monkeypatch):
    video, runs = write_video(tmp_path / "cores.mp4", frames * 2, **ENCODINGS["closed.mp4"]), []
    for cpu_count in (1, 2, 7):
        monkeypatch.setattr(analyze_module, "get_cpu_count", lambda cpu_count=cpu_count: cpu_count)
        runs.append([replace(event, epoch="") for event in analyze(video)])
    assert runs[0] == runs[1] == runs[2]
    assert_coherent(runs[0])


@pytest.mark.parametrize(
    ("name", "codec"), [("big.mp4", "libx264"), ("big.ts", "mpeg2video"), ("big.avi", "mjpeg")]
)
def test_approximate_decoding_keeps_the_cuts_and_the_reported_size(tmp_path, name, codec):
    large = [frame.repeat(4, 0).repeat(4, 1)[:, :1274] for frame in generate_shots(LENGTHS[:3])]
    encoding = {"pix_fmt": "yuvj420p"} if codec == "mjpeg" else {}
    events = list(analyze(write_video(tmp_path / name, large, codec=codec, **encoding)))
    assert (events[0].width, events[0].height, events[-1].frame) == (1274, 720, len(large))
    assert [e.frame for e in filter_events(events, "shot.start")] == [0, *CUTS[:2]]


def test_a_camera_is_sampled_but_its_cuts_are_exact(tmp_path):
    static_frames = [
        frame for length in LENGTHS for frame in generate_shots([1], scenes=[length])[:1] * (length + 50)
    ]
    video = write_video(
        tmp_path / "camera.mp4", static_frames, options={"x264-params": "scenecut=0:bframes=0"}
    )
    assert len(read_samples(video, profile="camera")) < len(static_frames) / 2
    starts = filter_events(list(analyze(video, profile="camera")), "shot.start")
    assert [e.frame for e in starts] == [0, *(cut + 50 * n for n, cut in enumerate(CUTS, 1))]
    assert all(e.seen_frame - e.frame <= 6 for e in starts)


@pytest.mark.parametrize(("pts", "expected"), [(None, True), (1800, True), (3600, False), (-3003, False)])
def test_a_second_field_is_recognised_by_its_timestamp(pts, expected):
    previous, packet = av.Packet(1), av.Packet(1)
    previous.pts, packet.pts, packet.time_base = 0, pts, Fraction(1, 90_000)
    assert is_second_field(previous, packet) == expected


def test_a_plugin_detector_or_known_clips_get_every_frame(tmp_path, frames):
    video = write_video(tmp_path / "closed.mp4", frames, **ENCODINGS["closed.mp4"])
    for settings in ({"detectors": ("any",)}, {"references": str(tmp_path)}):
        assert len(read_samples(video, **settings)) == len(frames)
