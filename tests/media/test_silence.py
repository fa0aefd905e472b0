import subprocess

import pytest

from streamseg import analyze
from tests.support.events import strip_epoch


def write_video(path, volume="if(between(t,3,14.5),0,1)", options="-c:a aac", audio_seconds=18):
    """18 s of video. The second channel has a tone with an RMS level of -23 dBFS, scaled by `volume`."""
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-f",
        "lavfi",
        "-i",
        "testsrc2=s=64x36:r=10:d=18",
        "-f",
        "lavfi",
        "-i",
    ]
    command += [f"aevalsrc='0|0.1*sin(2764*t)*{volume}':s=16000:d={audio_seconds}"]
    subprocess.run([*command, "-c:v", "libx264", "-g", "10", *options.split(), path], check=True)
    return path


def list_silence_times(events):
    return [event.time for event in events if getattr(event, "condition", None) == "silence"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("silence") / "a.mp4")


def test_silence_is_dated_to_its_start_and_deterministic(video):
    events = list(analyze(video))
    assert list_silence_times(events) == pytest.approx([3, 14.5], abs=0.15)
    start = next(event for event in events if event.type == "condition.start")
    assert 128 <= start.seen_frame <= 136
    assert strip_epoch(list(analyze(video))) == strip_epoch(events)


@pytest.mark.parametrize(
    ("name", "options"), [("a.ts", "-c:a mp2"), ("a.mkv", "-c:a pcm_u8"), ("a.mov", "-c:a pcm_s24le")]
)
def test_other_codecs(tmp_path, name, options):
    events = analyze(write_video(tmp_path / name, options=options), silence_level=-40)
    assert list_silence_times(events) == pytest.approx([3, 14.5], abs=0.15)


@pytest.mark.parametrize(
    "settings", [{"silence_after": 12}, {"profile": "camera"}, {"start": 15}, {"end": 9}]
)
def test_settings_that_exclude_it(video, settings):
    assert list_silence_times(analyze(video, **settings)) == []


def test_level_is_settable(tmp_path):
    path = write_video(tmp_path / "a.mp4", "if(gt(t,5),0.03,1)")  # -53 dBFS
    assert list_silence_times(analyze(path)) == []
    assert list_silence_times(analyze(path, silence_level=-50)) == pytest.approx([5, 18], abs=0.15)


def test_short_sound_between_probes_interrupts_silence(tmp_path):
    path = write_video(tmp_path / "a.mp4", "(lt(t,1)+between(t,2.5,2.7))")
    assert list_silence_times(analyze(path)) == pytest.approx([2.7, 18], abs=0.15)


def test_video_without_audio_raises_nothing(tmp_path):
    assert list_silence_times(analyze(write_video(tmp_path / "a.mp4", options="-an"))) == []


def test_audio_that_stops_arriving_is_silence(tmp_path):
    path = write_video(tmp_path / "a.ts", "1", audio_seconds=4)
    # FFmpeg writes the last 0.3 s of audio at the end of the file.
    assert list_silence_times(analyze(path)) == pytest.approx([3.8, 18], abs=0.25)


def test_damaged_audio_does_not_fail_the_stream(tmp_path):
    events = list(analyze(write_video(tmp_path / "a.mp4", "1", "-c:a aac -bsf:a noise=amount=3")))
    assert (events[-1].reason, events[-1].frame) == ("finished", 180)
    assert list_silence_times(events) == []


def test_audio_without_a_decoder_raises_nothing(tmp_path):
    path = write_video(tmp_path / "a.mkv")
    path.write_bytes(path.read_bytes().replace(b"A_AAC", b"A_XYZ"))
    events = list(analyze(path))
    assert (events[-1].reason, list_silence_times(events)) == ("finished", [])
