"""`split` and `stills` by activity and by label."""

from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from streamseg.core.events import encode_json
from tests.support.camera_events import build_camera_events
from tests.support.cli import run_streamseg
from tests.support.video import write_video


def build_segment(start, end, label, name=None):
    frames = {"start_frame": 25 * start, "end_frame": 25 * end}
    return {**frames, "start_time": start, "end_time": end, "label": label, "name": name}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Ten seconds in which the brightness gives the second, and their events."""
    directory = tmp_path_factory.mktemp("excerpts")
    frames = [np.full((48, 64, 3), index // 25 * 20, np.uint8) for index in range(250)]
    segments = [build_segment(0, 2, "a1"), build_segment(2, 7, "a2", "../x"), build_segment(7, 10, "a1")]
    rows = [
        ("stream.up", 0),
        ("shot.start", 0),
        ("condition.start", 1),
        ("condition.start", 1, {"zone": "z"}),
    ]
    rows += [("condition.end", 2), ("condition.end", 3, {"zone": "z"}), ("condition.start", 7)]
    rows += [("condition.end", 8), ("window.segments", 0, {"segments": segments})]
    (directory / "e.jsonl").write_bytes(b"\n".join(map(encode_json, build_camera_events(rows))))
    return write_video(directory / "door.mp4", frames), "--events", directory / "e.jsonl"


def write_files(*arguments):
    result = run_streamseg(*arguments)
    assert result.returncode == 0, result.stderr
    return [Path(line) for line in result.stdout.splitlines()]


def read_source_seconds(path):
    """The source's second for each second of the clip, whose frames must be evenly spaced."""
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(len(frames)) / 25)
    assert len(frames) % 25 == 0
    return [round(frame.to_ndarray(format="rgb24").mean() / 20) for frame in frames[::25]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--by activity", {"0001-activity": [0, 1, 2, 3], "0002-activity": [6, 7, 8]}),
        ("--by activity --pad 0 --join 4", {"0001-activity": [1, 2, 3, 4, 5, 6, 7]}),
        ("--by activity --pad 0 --concat", {"activity": [1, 2, 7]}),
        ("--by label --pad 1", {"0001-a1": [0, 1, 2, 6, 7, 8, 9], "0002-_x": [1, 2, 3, 4, 5, 6, 7]}),
    ],
)
def test_clips_contain_their_intervals(inputs, options, expected, tmp_path):
    paths = write_files("split", *inputs, "-o", tmp_path, *options.split())
    assert {path.stem.removeprefix("door-"): read_source_seconds(path) for path in paths} == expected


def test_still_is_from_the_longest_segment_of_its_label(inputs, tmp_path):
    paths = write_files("stills", *inputs, "-o", tmp_path, "--by", "label")
    seconds = {path.name: round(np.mean(Image.open(path)) / 20) for path in paths}
    assert seconds == {"door-0001-a1.jpg": 8, "door-0002-_x.jpg": 4}


def test_activity_is_detected_without_a_profile(tmp_path):
    generator = np.random.default_rng(0)
    background = generator.integers(60, 160, (18, 32, 1)).repeat(10, 0).repeat(10, 1).repeat(3, 2)
    frames = [(background + generator.integers(0, 4, (180, 320, 1))).astype(np.uint8) for _ in range(200)]
    for index in range(100, 130):
        frames[index][50:140, 8 * (index - 100) :][:, :40] = 245
    video = write_video(tmp_path / "door.mp4", frames, 10)
    (path,) = write_files("stills", video, "-o", tmp_path / "stills", "--by", "activity")
    assert (np.asarray(Image.open(path).convert("L")) > 230).sum() > 3000
