"""The scheduler's guarantees to and about any detector."""

import numpy as np
import pytest

from streamseg import ConditionChange, Segmenter, UsageError, analyze
from streamseg.analysis.detectors import registry
from tests.support.events import run_segmenter
from tests.support.video import write_video


class RecordingDetector:
    interval, size, max_latency = 1.0, (128, 72), 0.0
    condition = "custom"

    def __init__(self):
        self.frames = []

    def process_frame(self, frame):
        self.frames.append(frame)
        return [ConditionChange(self.condition, True, frame.position)]

    def interrupt(self):
        pass

    def flush(self, end):
        return [ConditionChange("never-started", False, end)]


@pytest.fixture
def detector(monkeypatch):
    instance = RecordingDetector()
    monkeypatch.setattr(registry, "load_plugin", lambda group, name: lambda settings: instance)
    return instance


def generate_stripes(frame_count):
    """Stripes 2 pixels wide, which a thumbnail cannot resolve."""
    row = np.tile(np.uint8([30, 30, 220, 220]), 160)
    return [np.broadcast_to(row[:, None], (360, 640, 3)).copy()] * frame_count


def test_each_start_gets_exactly_one_end(detector):
    events = run_segmenter(generate_stripes(75), detectors=["custom"])
    assert [(e.type, e.condition, e.frame) for e in events if e.type.startswith("condition")] == [
        ("condition.start", "custom", 0),
        ("condition.end", "custom", 75),
    ]
    assert [frame.position.frame for frame in detector.frames] == [0, 25, 50]


@pytest.mark.parametrize("is_file", [False, True])
def test_a_large_size_gets_the_decoded_pixels(detector, is_file, tmp_path):
    detector.size, frames = (320, 180), generate_stripes(75)
    if is_file:
        list(analyze(write_video(tmp_path / "stripes.mp4", frames), detectors=["custom"]))
    else:
        run_segmenter(frames, detectors=["custom"])
    assert [frame.luma.shape for frame in detector.frames] == [(180, 320)] * 3
    assert all(np.abs(np.diff(frame.luma)).mean() > 150 for frame in detector.frames)


def test_a_small_size_is_downscaled(detector):
    detector.size = (32, 18)
    run_segmenter(generate_stripes(1), detectors=["custom"])
    assert (detector.frames[0].luma.shape, detector.frames[0].chroma.shape) == ((18, 32), (2, 9, 16))


def test_a_condition_name_that_is_unsafe_in_a_topic_is_refused(detector):
    detector.condition = "a/#"
    with pytest.raises(UsageError, match="the condition or zone 'a/#'"):
        run_segmenter(generate_stripes(1), detectors=["custom"])


def test_an_unknown_or_oversized_detector_is_refused(request):
    with pytest.raises(UsageError, match="no plugin 'absent'"):
        Segmenter(detectors=["absent"])
    request.getfixturevalue("detector").size = (8000, 4000)
    with pytest.raises(UsageError, match="at most 1920 x 1080"):
        Segmenter(detectors=["custom"])
