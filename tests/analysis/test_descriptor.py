import itertools

import numpy as np
import pytest

from streamseg import Descriptor
from streamseg.analysis.tagging.builtin_descriptor import BUILTIN_DESCRIPTOR
from streamseg.analysis.tagging.histogram_descriptor import compute_statistics
from tests.support.setups import GRADES, render_setup
from tests.training.descriptor import fit_projection


def compute_distance(first, second):
    return np.linalg.norm(BUILTIN_DESCRIPTOR.describe(first) - BUILTIN_DESCRIPTOR.describe(second))


@pytest.mark.parametrize("grade", GRADES)
def test_takes_of_one_setup_are_within_the_matching_limits_in_every_grade(grade):
    assert isinstance(BUILTIN_DESCRIPTOR, Descriptor)
    setups = 12
    first, second = (
        np.array(
            [
                BUILTIN_DESCRIPTOR.describe(render_setup(seed, BUILTIN_DESCRIPTOR.size, grade, take))
                for seed in range(setups)
            ]
        )
        for take in range(2)
    )
    distances = np.linalg.norm(first[:, None] - second, axis=2)
    assert distances.argmin(axis=1).tolist() == list(range(setups))
    assert np.mean(distances.diagonal() < BUILTIN_DESCRIPTOR.radius) > 0.9
    cut_contrast_limit = 0.85 * np.median(distances[~np.eye(setups, dtype=bool)])
    assert np.mean(distances.diagonal() < cut_contrast_limit) > 0.9


def test_any_image_gives_two_unit_vectors():
    rng, shape = np.random.default_rng(0), (*BUILTIN_DESCRIPTOR.size[::-1], 3)
    flat = [np.full(shape, color, np.uint8) for color in itertools.product((0, 1, 255), repeat=3)]
    specks = [(rng.random(shape) < density).astype(np.uint8) * 255 for density in (0.001, 0.1, 0.5, 0.999)]
    for image in flat + specks:
        vector = BUILTIN_DESCRIPTOR.describe(image)
        assert (vector.shape, vector.dtype) == ((256,), np.float32)
        assert np.linalg.norm(vector.reshape(2, 128), axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_layout_outweighs_exposure(seed):
    image = render_setup(seed, BUILTIN_DESCRIPTOR.size)
    dimmed = (image * 0.5).round().astype(np.uint8)
    assert compute_distance(image, image[::-1, ::-1]) > 2 * compute_distance(image, dimmed)


def test_patterns_match_a_plain_count():
    image = render_setup(0, BUILTIN_DESCRIPTOR.size)
    luma = image.mean(axis=2) / (image.mean() + 2)
    steps = np.stack([luma[:-2, 1:-1], luma[1:-1, :-2], luma[2:, 1:-1], luma[1:-1, 2:]]) - luma[1:-1, 1:-1]
    codes = np.ravel_multi_index(tuple(np.digitize(steps, (-0.05, 0.05))), (3, 3, 3, 3))
    expected = np.bincount(codes.ravel(), minlength=81) / codes.size
    np.testing.assert_allclose(compute_statistics(image)[:81] ** 2 - 4e-4, expected, atol=1e-4)


def test_fitting_suppresses_what_varies_within_a_setup():
    rng = np.random.default_rng(0)
    shots = rng.normal(size=(200, 1, 40)) + rng.normal(size=(200, 4, 40)) * np.r_[1, np.full(39, 0.01)]
    gains = np.linalg.norm(fit_projection(shots)[1], axis=1)
    assert gains[0] < 0.7 * gains[1:].min()
