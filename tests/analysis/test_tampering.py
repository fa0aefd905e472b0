"""The tampering detector on thumbnails: kinds of fault, slow changes, restarts and sparse frames."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from streamseg.analysis.detectors.debounce import Debouncer
from streamseg.analysis.detectors.tampering import TamperingDetector
from streamseg.core.detector import DetectorFrame
from streamseg.core.events import FramePosition
from streamseg.core.settings import Settings

Y, X = np.mgrid[:72, :128]
CHROMA = np.random.default_rng(0).normal(0, 5, (2, 36, 64)).astype(np.float32)


def draw_scene(seed):
    rng, image = np.random.default_rng(seed), np.full((72, 160), 110.0)
    for top, left, height, width in rng.integers((-8, -8, 3, 3), (72, 160, 24, 24), (160, 4)):
        image[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)] = rng.uniform(50, 190)
    return image


SCENE, OTHER_SCENE = draw_scene(1)[:, :128], draw_scene(2)[:, :128]
KNIT = 100 + 130 * gaussian_filter(np.random.default_rng(3).normal(0, 1, (72, 128)), 1.5)
FAULTS = {
    "knit": ("covered", KNIT),
    "plaid": ("covered", gaussian_filter(60.0 + 40 * (X // 9 % 2) + 40 * (Y // 9 % 2), 0.8)),
    "left_half": ("covered", np.where(X < 66, 70, SCENE)),
    "textured_bottom_half": ("covered", np.where(Y > 34, KNIT, SCENE)),
    "mild_defocus": ("defocused", gaussian_filter(SCENE, 0.55)),
    "small_turn": ("moved", draw_scene(1)[:, 5:133]),
    "other_scene": ("moved", OTHER_SCENE),
    "glare": ("blinded", 0.7 * SCENE + 500 * np.exp(-((X - 70) ** 2 + (Y - 30) ** 2) / 900)),
}
HARMLESS_VIEWS = {
    "truck": np.where((X < 90) & (Y > 20), OTHER_SCENE, SCENE),
    "white_van": np.where((X < 70) & (Y > 28) & (Y < 68), 255, SCENE),
    "person": np.where(((X - 64) / 28) ** 2 + ((Y - 72) / 66) ** 2 < 1, 40, SCENE),
    "one_lamp_off": SCENE * np.where(X < 64, 0.1, 1),
    "lights_off": 0.1 * SCENE + 12,
}


def run_detector(*plan, state=None, period=0.5):
    """Return the fault changes and the final state for a list of (image, seconds)."""
    detector, rng, changes = TamperingDetector(Settings()), np.random.default_rng(4), []
    detector.restore_state(state)
    images = [image for image, seconds in plan for _ in range(round(seconds / period))]
    for index, image in enumerate(images):
        luma = (image + rng.normal(0, 0.8, image.shape)).clip(0, 255).astype(np.float32)
        changes += detector.process_frame(DetectorFrame(FramePosition(index, index * period), luma, CHROMA))
    detector.flush(FramePosition(len(images), len(images) * period))
    faults = [change for change in changes if change.condition != "lighting"]
    summary = [(c.condition, "start" if c.is_start else c.reason, c.position.time) for c in faults]
    return summary, detector.take_state()


@pytest.mark.parametrize("period", [0.5, 5])
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_held_until_the_view_returns(name, period):
    condition, image = FAULTS[name]
    changes, _ = run_detector((SCENE, 10), (image, 100), (SCENE, 10), period=period)
    assert changes == [(condition, "start", 10), (condition, "cleared", 110)]


@pytest.mark.parametrize("name", HARMLESS_VIEWS)
def test_an_object_or_a_lighting_change_is_no_fault(name):
    assert run_detector((SCENE, 10), (HARMLESS_VIEWS[name], 100), (SCENE, 20))[0] == []


def test_one_sabotage_keeps_its_first_condition():
    plan = [(FAULTS[name][1], 10) for name in ("knit", "glare", "other_scene", "left_half")]
    assert run_detector((SCENE, 10), *plan, (0.4 * plan[-1][0], 10))[0] == [("covered", "start", 10)]


def test_focus_drift_is_reported():
    plan = [(gaussian_filter(SCENE, sigma), 10) for sigma in np.linspace(0, 0.8, 60)]
    assert [change[:2] for change in run_detector(*plan)[0]] == [("defocused", "start")]


def test_dusk_and_dawn_are_no_fault():
    plan = [(gain * SCENE, 5) for gain in np.geomspace(1, 0.03, 60)]
    assert run_detector(*plan, *plan[::-1])[0] == []


@pytest.mark.parametrize("cover", [np.full((72, 128), 90.0), KNIT], ids=["plain", "knit"])
def test_a_cover_from_the_start_is_reported(cover):
    changes, _ = run_detector((cover, 10), (SCENE, 10))
    assert changes == [("covered", "start", 0), ("covered", "cleared", 10)]


def test_a_restart_reports_the_stored_fault_and_its_end():
    _, state = run_detector((SCENE, 10), (OTHER_SCENE, 10))
    assert run_detector((OTHER_SCENE, 30), state=state)[0] == [("moved", "start", 0)]
    assert run_detector((SCENE, 5), state=state)[0] == [("moved", "start", 0), ("moved", "cleared", 0)]


def test_a_restart_distinguishes_night_from_a_turn():
    _, state = run_detector((SCENE, 10))
    assert run_detector((OTHER_SCENE, 10), state=state)[0] == [("moved", "start", 0)]
    changes, state = run_detector((0.3 * OTHER_SCENE, 10), state=state)
    assert changes == []
    assert run_detector((0.3 * OTHER_SCENE, 10), (SCENE, 10), state=state)[0] == []


def test_recurrence_does_not_extend_the_release_time():
    debouncer = Debouncer("lighting", 0, 2)
    changes = [c for time in range(40) for c in debouncer.update(time % 4 == 0, FramePosition(time, time))]
    assert [change.position.time for change in changes if change.is_start] == list(range(0, 40, 4))
