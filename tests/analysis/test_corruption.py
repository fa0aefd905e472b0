import numpy as np
import pytest

from streamseg import FramePosition
from streamseg.analysis.shots.corruption import CorruptionFilter
from streamseg.analysis.stage import Boundary
from streamseg.imaging.downscaling import Corruption, Downscaler
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import Letterbox
from streamseg.media.synthetic import Scene


def filter_cut_after_gap(before, after, gap_seconds):
    corruption_filter, downscaler = CorruptionFilter(), Downscaler()
    for number, (image, corruption, time) in enumerate(
        [
            (before, Corruption.NONE, 0),
            (before, Corruption.BROKEN, 0.04),
            (after, Corruption.NONE, gap_seconds),
        ]
    ):
        thumbnail = downscaler.downscale_array(np.ascontiguousarray(image), "rgb24")._replace(
            corruption=corruption
        )
        corruption_filter.observe(AnalysisFrame(FramePosition(number, time), thumbnail, Letterbox()))
    boundaries = corruption_filter.filter_boundaries([Boundary(FramePosition(2, gap_seconds), "cut")])
    assert corruption_filter.hold_start is None
    return boundaries


@pytest.mark.parametrize("gap_seconds", [0.08, 1.2])
def test_a_cut_to_another_scene_survives_a_loss(gap_seconds):
    assert filter_cut_after_gap(Scene(0).render_frame(0), Scene(1).render_frame(0), gap_seconds)


def test_a_pan_during_a_long_loss_is_no_cut():
    panorama = Scene(0, (800, 180)).render_frame(0)
    views = (panorama[:, left : left + 320] for left in range(0, 480, 10))
    panned = next(view for view in views if filter_cut_after_gap(panorama[:, :320], view, 0.08))
    assert filter_cut_after_gap(panorama[:, :320], panned, 1.2) == []
