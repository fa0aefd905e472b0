"""Cameras that lengthen their keyframe interval while the view is static."""

import subprocess

import pytest

from streamseg import analyze
from tests.support.programs import require_program


def write_camera(path, keyframe_times, seconds, noise_expression="1"):
    """A static view, whose sensor noise stops while `noise_expression` is 0. Only keyframes retain it."""
    source = "testsrc2=s=320x180:r=5,trim=end_frame=1,eq=contrast=0.5,loop=-1:1,setpts=N/5/TB"
    source += f",noise=c0s=4:c0f=t:enable='{noise_expression}'"
    options = f"-t {seconds} -c:v libx264 -threads 1 -preset veryfast -crf 28 -bf 0 -g 9999 -sc_threshold 0"
    command = [require_program("ffmpeg"), "-v", "error", "-f", "lavfi", "-i", source, *options.split()]
    subprocess.run([*command, "-force_key_frames", keyframe_times, path], check=True)
    return path


def list_frozen_events(path, **settings):
    events = analyze(path, profile="camera", **settings)
    return [event for event in events if getattr(event, "condition", None) == "frozen"]


@pytest.mark.parametrize("decode_all", [False, True])
@pytest.mark.parametrize(("keyframe_times", "seconds"), [("0,2,4,6,26,46,48,50", 60), ("0,100", 105)])
def test_long_keyframe_interval_is_no_freeze(tmp_path, keyframe_times, seconds, decode_all):
    path = write_camera(tmp_path / "a.mp4", keyframe_times, seconds)
    assert list_frozen_events(path, decode_all=decode_all) == []


@pytest.mark.parametrize("decode_all", [False, True])
def test_repeated_keyframe_confirms_a_freeze(tmp_path, decode_all):
    path = write_camera(tmp_path / "a.mp4", "0,2,4,6,26,46,66,68", 70, "not(between(t,7,65.9))")
    start, end = list_frozen_events(path, decode_all=decode_all)
    assert (start.time, start.seen_frame, end.time) == (pytest.approx(7, abs=1.5), 46 * 5, 66)


def test_freeze_without_keyframes_is_reported_after_the_timeout(tmp_path):
    start, _ = list_frozen_events(write_camera(tmp_path / "a.mp4", "0", 125, "lt(t,3)"))
    assert start.time < 4
    assert start.seen_frame == pytest.approx(120 * 5, abs=5)
