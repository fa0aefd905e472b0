from io import BytesIO

import av
import numpy as np
import pytest
from PIL import Image

from streamseg.analysis.conditions import ConditionStage
from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.snapshots import SnapshotRecorder
from streamseg.core.changes import Snapshot
from streamseg.core.detector import ConditionChange
from streamseg.core.events import FramePosition
from streamseg.core.state import StreamState
from streamseg.imaging.downscaling import Downscaler
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import Letterbox
from streamseg.imaging.orientation import Orientation
from streamseg.imaging.source_frame import SourceFrame


class TrackerHarness:
    """Pushes uniform frames, so that a JPEG's level identifies its frame."""

    def __init__(self, detector_states=None):
        self.emitter = EventEmitter("door", "door", StreamState(), records_changes=True)
        self.recorder = SnapshotRecorder(self.emitter, detector_states)
        self.tracker = ConditionStage(self.emitter, self.recorder)

    def push_frame(self, time, level):
        image, self.position = np.full((90, 160, 3), level, np.uint8), FramePosition(time, time)
        frame = AnalysisFrame(self.position, Downscaler().downscale_array(image, "rgb24"), Letterbox())
        self.recorder.observe_frame(frame, SourceFrame.from_rgb(image))

    def report_change(self, condition, is_start=True, **fields):
        self.tracker.apply_change(ConditionChange(condition, is_start, self.position, **fields))

    def take_levels(self):
        snapshots = [change for change in self.emitter.take_changes() if isinstance(change, Snapshot)]
        return [(s.kind, round(np.mean(Image.open(BytesIO(s.jpeg))), -1)) for s in snapshots]


def test_peak_is_recorded_periodically_and_at_the_end():
    harness = TrackerHarness()
    for time, level, area in ((0, 50, 0.1), (1, 60, 0.2), (2, 70, 0.4), (3, 80, 0.3)):
        harness.push_frame(time, level)
        harness.report_change("activity", area=area)
    assert harness.take_levels() == [("start", 50)]
    harness.push_frame(11, 90)
    assert harness.emitter.has_urgent_changes and harness.take_levels() == [("peak", 70)]
    harness.report_change("activity", area=0.5)
    harness.push_frame(12, 100)
    harness.report_change("activity", False)
    assert harness.take_levels() == [("peak", 90)]


def test_zones_that_start_together_share_one_encoding():
    harness = TrackerHarness()
    harness.push_frame(0, 50)
    harness.report_change("activity", zone="a")
    harness.report_change("activity", zone="b")
    first, second = harness.emitter.take_changes()
    assert (first.incident.zone, second.incident.zone) == ("a", "b") and first.jpeg is second.jpeg


def test_tampering_has_the_reference_view_after_a_restart():
    first_run = TrackerHarness({})
    first_run.push_frame(0, 120)
    first_run.recorder.mark_reference_view()
    second_run = TrackerHarness({state.name: state.data for state in first_run.emitter.take_changes()})
    for harness in (first_run, second_run):
        harness.push_frame(1, 40)
        harness.report_change("covered")
        harness.report_change("activity")
        assert harness.take_levels() == [("start", 40), ("reference", 120), ("start", 40)]


@pytest.mark.parametrize(
    ("size", "expected_size"),
    [((160, 90), (640, 360)), ((960, 540), (960, 540)), ((1440, 2560), (720, 1280))],
)
def test_jpeg_size_is_clamped(size, expected_size):
    jpeg = SourceFrame.from_rgb(np.zeros((*size[::-1], 3), np.uint8)).encode_jpeg()
    assert Image.open(BytesIO(jpeg)).size == expected_size


def test_crop_is_in_upright_coordinates_at_full_resolution():
    image = np.random.default_rng(0).integers(0, 255, (40, 80, 3), np.uint8)
    frame = SourceFrame(av.VideoFrame.from_ndarray(image, "rgb24"), Orientation(90, False), 1.0)
    np.testing.assert_array_equal(frame.crop_rgb((0.5, 0.25, 1, 0.5)), np.rot90(image)[20:40, 20:])
    assert frame.crop_rgb((1, 1, 1, 1)).shape == (1, 1, 3)
