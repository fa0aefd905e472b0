import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from streamseg.cli import demo
from streamseg.cli.demo_scoring import Interval, score_run
from streamseg.core.events import Segment, ShotEnd, WindowSegments
from streamseg.errors import StreamsegError
from streamseg.media import synthetic

TRUE_SHOTS = [Interval(0, 50, "A"), Interval(50, 100, "C"), Interval(100, 150, "A")]
TRUE_SCENES = [Interval(0, 50, "studio"), Interval(50, 100, "street"), Interval(100, 150, "studio")]
CORRECT_INTERVALS = [(0, 50, "x"), (50, 100, "y"), (100, 150, "x")]


def test_demo_matches_its_ground_truth_and_removes_temporary_files(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", "from streamseg.cli import main; main()", "demo"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    for shot in demo.TRUE_SHOTS:
        assert result.stdout.count(f" {shot.start}-{shot.end} ") >= 2  # the truth and shot columns
    for expected_text in (
        "shot.start",
        "shot.tag",
        "shot.end",
        "window.segments",
        "streamseg_frames_read_total",
    ):
        assert expected_text in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_demo_fails_if_the_video_differs_from_the_ground_truth(monkeypatch):
    other_frames = synthetic.generate_program([40, 40], [0, 1])
    monkeypatch.setattr(synthetic, "generate_program", lambda *_, **__: other_frames)
    result = CliRunner().invoke(demo.demo)
    assert isinstance(result.exception, StreamsegError)
    assert "FAIL  every cut is frame-accurate" in result.output
    assert "pass  every published event was received" in result.output


def list_failed_checks(shots=CORRECT_INTERVALS, segments=CORRECT_INTERVALS, frame_count=150, lost_count=0):
    common = {"v": 1, "stream": "demo", "epoch": "e", "seq": 0, "time": 0, "seen_frame": 0}
    events = [
        ShotEnd(**common, frame=end, shot=0, timecode="", start_frame=start, start_time=0, tag=tag, name=None)
        for start, end, tag in shots
    ]
    for start, end, label in segments:
        segment = Segment(start_frame=start, end_frame=end, start_time=0, end_time=0, label=label, name=None)
        events.append(WindowSegments(**common, frame=start, segments=[segment]))
    metrics = {"streamseg_frames_read_total": frame_count, "streamseg_events_total": len(events) + lost_count}
    return [
        check.description for check in score_run(TRUE_SHOTS, TRUE_SCENES, events, metrics) if not check.passed
    ]


def test_segments_may_span_windows_and_have_small_boundary_errors():
    assert list_failed_checks(segments=[(0, 30, "p"), (30, 53, "p"), (53, 98, "q"), (98, 150, "p")]) == []


@pytest.mark.parametrize(
    ("overrides", "expected_prefix"),
    [
        ({"shots": [(0, 51, "x"), (51, 100, "y"), (100, 150, "x")]}, "every cut"),
        ({"shots": [(0, 20, "x"), (20, 50, "x"), *CORRECT_INTERVALS[1:]]}, "every cut"),
        ({"shots": []}, "every cut"),
        ({"shots": [*CORRECT_INTERVALS[:2], (100, 150, "z")]}, "each set-up"),
        ({"shots": [(0, 50, "x"), (50, 100, "x"), (100, 150, "x")]}, "each set-up"),
        ({"shots": [(0, 50, "x"), (50, 100, None), (100, 150, "x")]}, "each set-up"),
        ({"segments": [(0, 150, "x")]}, "segments match the scenes on 67%"),
        ({"segments": []}, "segments match the scenes on 0%"),
        ({"frame_count": 149}, "every frame"),
        ({"lost_count": 1}, "every published event"),
    ],
)
def test_each_mismatch_fails_its_check(overrides, expected_prefix):
    assert list_failed_checks(**overrides)[0].startswith(expected_prefix)
