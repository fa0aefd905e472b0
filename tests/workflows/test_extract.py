"""Stills and clips."""

import json
import subprocess
from contextlib import closing
from itertools import pairwise

import av
import numpy as np
import pytest
from PIL import Image

from streamseg.core.sources import parse_source
from streamseg.media.extract.clips import ClipEncoder
from streamseg.media.extract.representative import ShotInterval, select_representative_frames
from tests.support.cli import run_streamseg, write_three_shots
from tests.support.programs import require_program
from tests.support.video import generate_shots, write_video

SHOT_BOUNDARIES = [0, 30, 55, 75]
TONE = "aevalsrc=0.5*sin(2*PI*440*t)*between(t\\,1.2\\,2.2):s=48000:d=3"  # during the second shot only


def run_ffmpeg(*arguments):
    return subprocess.check_output(
        [require_program("ffmpeg"), "-v", "error", *map(str, arguments)], timeout=60
    )


def probe_stream(path):
    arguments = [require_program("ffprobe"), "-v", "error", "-show_streams", "-of", "json", path]
    return json.loads(subprocess.check_output(arguments, timeout=60))["streams"][0]


def decode_frames(path):
    with av.open(path) as container:
        return [
            (frame.time, frame.to_ndarray(format="rgb24").astype(int)) for frame in container.decode(video=0)
        ]


def compute_mean_difference(actual, expected):
    return np.abs(actual - expected).mean()


@pytest.mark.parametrize(
    ("name", "video_codec"), [("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.avi", "mpeg4")]
)
def test_clips_contain_the_frames_and_audio_of_their_shots(name, video_codec, tmp_path):
    video, audio_codec = tmp_path / name, "aac" if name == "a.ts" else "pcm_s16le"
    inputs = "-i", write_three_shots(tmp_path / "mute.mp4"), "-f", "lavfi", "-i", TONE
    run_ffmpeg(*inputs, "-c:v", video_codec, "-q:v", 2, "-c:a", audio_codec, video)
    result = run_streamseg("split", video, "-o", tmp_path / "clips")
    assert (result.returncode, result.stderr) == (0, "")
    frames = decode_frames(video)
    for path, (start, end) in zip(result.stdout.split(), pairwise(SHOT_BOUNDARIES), strict=True):
        pairs = zip(decode_frames(path), frames[start:end], strict=True)
        assert max(compute_mean_difference(actual[1], expected[1]) for actual, expected in pairs) < 5
        samples = np.frombuffer(run_ffmpeg("-i", path, "-f", "f32le", "-"), np.float32)
        sample_count = (end - start) * 1920
        assert 0 <= len(samples) - sample_count < 1024
        for edge in (samples[:480], samples[sample_count - 480 : sample_count]):
            assert edge.std() == pytest.approx(0.35 if start == 30 else 0, abs=0.06)


def test_rotation_aspect_color_and_variable_frame_rate_are_preserved(tmp_path):
    times = [n / 25 + 0.013 * min(n, 40) for n in range(75)]
    source, video = (
        write_video(tmp_path / "plain.mp4", generate_shots([30, 25, 20]), times=times),
        tmp_path / "a.mp4",
    )
    tags = "h264_metadata=colour_primaries=9:transfer_characteristics=18:matrix_coefficients=9"
    run_ffmpeg(
        "-i", source, "-c", "copy", "-aspect", "32:9", "-bsf:v", tags, tagged := tmp_path / "tagged.mp4"
    )
    with av.open(tagged) as original, av.open(video, "w") as rotated:
        stream = rotated.add_stream_from_template(original.streams.video[0])
        stream.set_display_rotation(90)
        for packet in filter(lambda packet: packet.size, original.demux()):
            packet.stream = stream
            rotated.mux(packet)
    saved_events = run_streamseg("run", video, "--json").stdout
    clip = run_streamseg("split", video, "-o", tmp_path, "--events", "-", input=saved_events).stdout.split()[
        1
    ]
    assert [time + times[30] for time, _ in decode_frames(clip)] == pytest.approx(times[30:55], abs=1e-4)
    assert float(probe_stream(clip)["duration"]) == pytest.approx(times[55] - times[30], abs=1e-3)
    for key in ("color_primaries", "color_transfer", "color_space", "sample_aspect_ratio", "side_data_list"):
        assert probe_stream(clip)[key] == probe_stream(video)[key]
    stills = run_streamseg(
        "stills", video, "-o", tmp_path, "--events", "-", input=saved_events
    ).stdout.split()
    assert [Image.open(path).size for path in stills] == [(180, 640)] * 3


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize(
    ("name", "encoder_options"),
    [
        ("a.mp4", {"gop": 250}),
        ("a.ts", {"options": {"x264-params": "open-gop=1:b-adapt=0"}, "gop": 14}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.avi", {"codec": "mpeg2video"}),
        ("a.webm", {"codec": "libvpx", "options": {"deadline": "realtime"}}),
    ],
)
def test_representative_frame_matches_its_timestamp_and_is_not_a_flash(
    name, encoder_options, quick, tmp_path
):
    frames = generate_shots([30, 25, 20])
    frames[15] = frames[15] if quick else np.full_like(frames[15], 255)
    video = write_video(tmp_path / name, frames, **encoder_options)
    intervals = [ShotInterval(start / 25, end / 25, True) for start, end in pairwise(SHOT_BOUNDARIES)]
    selected_frames, expected_frames = (
        dict(select_representative_frames(parse_source(video), intervals, 2, quick=quick)),
        decode_frames(video),
    )
    assert list(selected_frames) == [0, 1, 2]
    for index, selected in selected_frames.items():
        frame_index = round(selected.time * 25)
        assert SHOT_BOUNDARIES[index] <= frame_index < SHOT_BOUNDARIES[index + 1] and (
            quick or frame_index != 15
        )
        assert (
            compute_mean_difference(
                selected.frame.to_ndarray(format="rgb24"), expected_frames[frame_index][1]
            )
            == 0
        )


def test_source_is_never_overwritten(tmp_path):
    video = write_three_shots(tmp_path / "tv-0002.mp4")
    before = video.read_bytes()
    result = run_streamseg("split", video, "-o", tmp_path, "--stream", "tv")
    assert result.returncode == 2 and "it is an input" in result.stderr
    assert list(tmp_path.iterdir()) == [video] and video.read_bytes() == before


def test_concatenated_intervals_keep_their_audio(tmp_path):
    video, clip = tmp_path / "a.mkv", tmp_path / "clip.mp4"
    inputs = "-i", write_three_shots(tmp_path / "mute.mp4"), "-f", "lavfi", "-i", TONE
    run_ffmpeg(*inputs, "-c:v", "copy", "-c:a", "pcm_s16le", video)
    with closing(ClipEncoder(parse_source(video), 1, 18)) as writer:
        writer.write(clip, [(0.2, 0.6), (1.6, 2.0), (2.6, 3.0)])
    samples = np.frombuffer(run_ffmpeg("-i", clip, "-f", "f32le", "-"), np.float32)
    assert np.flatnonzero(abs(samples) > 0.25)[[0, -1]] / 48_000 == pytest.approx([0.4, 0.8], abs=0.005)
    assert len(decode_frames(clip)) == 30
