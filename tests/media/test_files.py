"""Every codec and container gives the cuts of the reference video, at the expected times."""

from fractions import Fraction

import av
import numpy as np
import pytest

from streamseg import InputError, analyze
from streamseg.imaging.downscaling import MAX_FRAME_PIXELS
from tests.support.events import analyze_until_failure, assert_coherent, filter_events, get_boundary_frames
from tests.support.media import run_ffmpeg
from tests.support.video import generate_shots, write_video

CUTS, FRAME_COUNT = [33, 71, 112], 150


@pytest.fixture(scope="module")
def frames():
    return generate_shots([33, 38, 41, 38], size=(192, 108))


@pytest.fixture(scope="module")
def reference_video(frames, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("files") / "plain.mp4", frames)


def assert_expected_shots(events, cuts=CUTS, frame_count=FRAME_COUNT, fps=25):
    assert_coherent(events)
    assert (get_boundary_frames(events), events[-1].frame) == (cuts, frame_count)
    assert [e.time for e in filter_events(events, "shot.end")] == pytest.approx(
        [index / fps for index in [*cuts, frame_count]], abs=0.002
    )


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("hevc.mp4", {"codec": "libx265"}),
        ("ten-bit.mkv", {"pix_fmt": "yuv420p10le"}),
        ("av1.mkv", {"codec": "libsvtav1", "options": {"preset": "12"}}),
        ("vp9.webm", {"codec": "libvpx-vp9", "options": {"deadline": "realtime", "cpu-used": "8"}}),
        ("vp8.webm", {"codec": "libvpx", "options": {"deadline": "realtime"}}),
        ("mpeg2.ts", {"codec": "mpeg2video", "options": {"bf": "2"}}),
        ("mpeg2.mpg", {"codec": "mpeg2video", "options": {"bf": "2", "qmax": "1", "qmin": "1"}}),
        ("mpeg4.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
        ("h264.avi", {}),
        ("h264.flv", {}),
        ("full-range.avi", {"codec": "mjpeg", "pix_fmt": "yuvj422p"}),
        ("prores.mov", {"codec": "prores", "pix_fmt": "yuv422p10le"}),
        ("grey.mkv", {"codec": "ffv1", "pix_fmt": "gray16le"}),
        ("rgb.mkv", {"codec": "libx264rgb", "pix_fmt": "rgb24"}),
        ("packed.avi", {"codec": "rawvideo", "pix_fmt": "yuyv422"}),
        ("semi-planar.nut", {"codec": "rawvideo", "pix_fmt": "nv12"}),
        ("no-timestamps.h264", {}),
        ("open-gop.mp4", {"options": {"x264-params": "open-gop=1:bframes=3:b-adapt=0"}}),
        ("intra-refresh.ts", {"options": {"intra-refresh": "1"}}),
        ("interlaced.ts", {"options": {"x264-params": "interlaced=1"}}),
        ("café 12:30 %d=1.mp4", {}),
    ],
)
def test_any_codec_container_and_name(frames, tmp_path, name, encoding):
    video = write_video(tmp_path / name, frames, **encoding)
    assert_expected_shots(list(analyze(video)))
    part = list(analyze(video, start=4, end="00:00:05:10"))
    assert [(e.frame, e.time) for e in filter_events(part, "shot.start")] == [(100, 4), (112, 4.48)]
    assert part[-1].frame == 135


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rotated.mp4", "-c copy -metadata:s:v rotate=90"),
        ("anamorphic.mp4", "-vf scale=96:108,setsar=2"),
        ("odd.mkv", "-vf scale=191:107 -pix_fmt yuv444p"),
        ("thumbnail.mp4", "-vf scale=32:18 -crf 12"),
        ("paletted.avi", "-c:v rawvideo -pix_fmt pal8"),
        ("longer-sound.mkv", "-f lavfi -i sine=d=9 -c:v copy -c:a flac"),
    ],
)
def test_any_geometry_and_stream_layout(reference_video, tmp_path, name, options):
    assert_expected_shots(list(analyze(run_ffmpeg(reference_video, options, tmp_path / name))))


def test_a_variable_rate_takes_its_times_from_timestamps(frames, tmp_path):
    times = [i / 30 if i < 71 else 71 / 30 + (i - 71) / 10 for i in range(FRAME_COUNT)]
    events = list(analyze(write_video(tmp_path / "variable.mp4", frames, 30, times=times)))
    assert get_boundary_frames(events) == CUTS
    assert [e.time for e in filter_events(events, "shot.start")] == pytest.approx(
        [times[index] for index in [0, *CUTS]]
    )


@pytest.mark.parametrize(
    ("rate", "timecode"), [(Fraction(24000, 1001), "01:00:00:00"), (Fraction(30000, 1001), "00:48:02;28")]
)
def test_no_drift_after_an_hour(tmp_path, rate, timecode):
    first, second = generate_shots([1, 1], size=(64, 36))
    segments = [
        write_video(tmp_path / f"{i}.h264", [f] * 50, rate, gop=50, options={"bf": "0"}).read_bytes()
        for i, f in enumerate((first, second))
    ]
    (tmp_path / "hour.h264").write_bytes(segments[0] * (86_400 // 50) + segments[1])
    video = run_ffmpeg(
        tmp_path / "hour.h264", f"-c copy -bsf:v setts=ts=N*1001/{rate.numerator}/TB", tmp_path / "hour.mp4"
    )
    cut = filter_events(list(analyze(video, start=float(86_300 / rate))), "shot.start")[1]
    assert (cut.frame, cut.timecode) == (86_400, timecode)
    assert cut.time == pytest.approx(float(86_400 / rate), abs=1e-3)


def test_embedded_timecode_is_used_for_start_and_events(reference_video, tmp_path):
    video = run_ffmpeg(reference_video, "-c copy -timecode 10:00:00:00", tmp_path / "master.mov")
    starts = filter_events(list(analyze(video, start="10:00:02:00")), "shot.start")
    assert [(e.frame, e.timecode) for e in starts] == [
        (50, "10:00:02:00"),
        (71, "10:00:02:21"),
        (112, "10:00:04:12"),
    ]


@pytest.mark.parametrize(
    "settings", [{"start": 99}, {"start": 3, "end": 2}, {"start": "00:00:03:00", "end": 2}]
)
def test_invalid_range_is_rejected(reference_video, settings):
    with pytest.raises(InputError, match="start"):
        list(analyze(reference_video, **settings))


@pytest.mark.parametrize(
    "changes",
    [
        "",
        "-vf scale=320:240",
        "-mpegts_start_pid 0x200",
        "-vf scale=96:54 -mpegts_start_pid 0x200",
        "-c:v mpeg2video -q 3 -mpegts_start_pid 0x200",
    ],
)
def test_concatenated_transport_streams_lose_no_frame(reference_video, tmp_path, changes):
    first, second = (
        run_ffmpeg(reference_video, options, tmp_path / name).read_bytes()
        for options, name in (("", "a.ts"), (changes, "b.ts"))
    )
    for count, data in ((2, first + second), (3, first + second + first)):
        (tmp_path / "joined.ts").write_bytes(data)
        cuts = [part * FRAME_COUNT + index for part in range(count) for index in [0, *CUTS]][1:]
        assert_expected_shots(list(analyze(tmp_path / "joined.ts")), cuts, count * FRAME_COUNT)


def test_33_bit_timestamp_wraparound_is_not_a_cut(reference_video, tmp_path):
    assert_expected_shots(
        list(
            analyze(
                run_ffmpeg(
                    reference_video, f"-c copy -output_ts_offset {2**33 / 90_000 - 3.5}", tmp_path / "wrap.ts"
                )
            )
        )
    )


@pytest.mark.parametrize("suffix", [".mp4", ".ts", ".mkv"])
@pytest.mark.parametrize("seed", range(4))
def test_corruption_is_reported_and_is_not_a_cut(tmp_path, suffix, seed):
    video = write_video(
        tmp_path / f"damaged{suffix}", generate_shots([150, 50], seed=seed), options={"crf": "14"}
    )
    data = bytearray(video.read_bytes())
    index = int(len(data) * (0.2 + 0.07 * seed))
    data[index : index + 3000] = np.random.default_rng(seed).bytes(3000)
    video.write_bytes(data)
    events, message = analyze_until_failure(video)
    assert_coherent(events)
    assert "damaged" in message
    assert events[-1].reason == "failed"
    assert [start.time for start in filter_events(events, "shot.start")] == [0, 6]


@pytest.mark.parametrize("name", ["short.mp4", "short.mkv", "short.avi"])
def test_truncated_file_keeps_its_events(reference_video, tmp_path, name):
    video = run_ffmpeg(reference_video, "-movflags faststart", tmp_path / name)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 7 // 10])
    events, message = analyze_until_failure(video)
    assert_coherent(events)
    assert get_boundary_frames(events)[:2] == CUTS[:2]
    assert "truncated" in message


def test_audio_with_cover_art_is_rejected(reference_video, tmp_path):
    cover = run_ffmpeg(reference_video, "-frames:v 1", tmp_path / "cover.png")
    audio_file = run_ffmpeg(
        cover,
        "-f lavfi -i sine=d=1 -map 0 -map 1 -c:v copy -disposition:v attached_pic",
        tmp_path / "song.flac",
    )
    assert analyze_until_failure(audio_file) == ([], f"{audio_file}: has no video stream")


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
def test_frame_over_the_pixel_limit_is_rejected(tmp_path, suffix):
    video = tmp_path / f"huge{suffix}"
    with av.open(video, "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = 8208, 8192
        frame = av.VideoFrame.from_ndarray(np.zeros((8192 * 3 // 2, 8208), np.uint8), "yuv420p")
        container.mux(stream.encode(frame) + stream.encode())
    events, message = analyze_until_failure(video)
    assert not events
    assert f"{MAX_FRAME_PIXELS:,} pixels" in message
