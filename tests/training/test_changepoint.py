import numpy as np

from streamseg.algorithms.cdms import CdmsParameters
from streamseg.algorithms.changepoint.costs import load_weights
from streamseg.algorithms.changepoint.motion import compute_boundary_motion
from tests.training.changepoint import fit_weights


def test_the_fit_is_seeded_and_gives_each_shipped_weight():
    weights = fit_weights(CdmsParameters(), sequence_count=3, seed=1)
    assert weights == fit_weights(CdmsParameters(), sequence_count=3, seed=1)
    assert list(weights) == list(load_weights())
    assert weights["end_projected_separation"] < 0


def test_a_change_inside_a_pooled_row_keeps_its_full_separation():
    frames = np.repeat([[1.0, 0.0], [-1.0, 0.0]], [31, 29], axis=0)
    motion = compute_boundary_motion(frames, frames, np.arange(0, 61, 3))
    expected = np.where(np.arange(19) == 9, 2 / np.sqrt(2 * frames[:, 0].var()), 0)
    np.testing.assert_allclose(motion.separation, expected, atol=1e-6)
    np.testing.assert_array_equal(np.flatnonzero(motion.jump), [9])
