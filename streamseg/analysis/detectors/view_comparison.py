"""Compares a frame with a reference view, block by block.

Edge positions are invariant to lighting, so a view is recognized by its gradients and not by its brightness.
An object on the lens is out of focus, which distinguishes it from an object in the scene.
"""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.detectors.block_statistics import COLUMN_COUNT, ROW_COUNT, compute_block_statistics
from streamseg.imaging.downscaling import HEIGHT, WIDTH, Float32Array

type ViewClass = Literal[
    "normal", "unknown", "lighting", "covered", "half_covered", "defocused", "moved", "blinded"
]

_MIN_TEXTURE = 16.0  # mean squared gradient, above noise
_MIN_STRONG_TEXTURE = 50.0
_MIN_BLOCK_COUNT = 8  # more than a burnt-in clock covers
# Of a block's gradients.
_MIN_CORRELATION = 0.6
_EXACT_CORRELATION = 0.8
_MIN_FINE_DETAIL = 0.5  # squared Laplacian over squared gradient; a block with less is blurred
_MAX_UNIFORM_DETAIL = 0.8
_MAX_UNIFORM_SPREAD = 5.0  # of the squared gradients, between the 10th and the 90th percentile
_MIN_LEVEL_CORRELATION = 0.85
_LIGHT_STEP = 1.35
_MAX_DIM_LUMA = 32.0
_MAX_GREY_CHROMA_STD = 0.5
_MIN_COLOR_CHROMA_STD = 1.2
_MAX_SHAKE_PIXELS = 2
_MIN_SHIFT_PEAK = 0.15
_WINDOW = np.sqrt(np.outer(np.hanning(HEIGHT), np.hanning(WIDTH))).astype(np.float32)
_SATURATED_LUMA = 243.0
_HALO_LUMA = 200.0


class Thresholds(NamedTuple):
    min_matched: float
    """The fraction of textured blocks that must match."""
    min_sharpness: float
    max_obscured: float
    """The fraction of the blocks of one half of the frame."""
    max_glare: float
    """The fraction of the frame that is saturated, and is not in the reference."""


_ONSET_THRESHOLDS = Thresholds(0.3, 0.74, 0.85, 0.15)
_RELEASE_THRESHOLDS = Thresholds(0.4, 0.82, 0.65, 0.08)  # stricter, so that a marginal fault does not flap


def _create_half_masks() -> Float32Array:
    """(8, block count): the 44% of the blocks that are nearest to each edge and to each corner."""
    y, x = np.meshgrid(np.linspace(-1, 1, ROW_COUNT), np.linspace(-1, 1, COLUMN_COUNT), indexing="ij")
    distances = np.array([sign * axis.ravel() for axis in (x, y, x + y, x - y) for sign in (1, -1)])
    return (distances > 0.1).astype(np.float32)


_HALF_MASKS = _create_half_masks()


class View(NamedTuple):
    luma: Float32Array
    chroma_std: float
    """Near 0 in infrared mode."""

    @classmethod
    def from_planes(cls, luma: Float32Array, chroma: Float32Array) -> View:
        planes = chroma.reshape(2, -1)
        sums, size = planes.sum(axis=1), planes.shape[1]
        return cls(luma, math.sqrt(max(0.0, np.vdot(planes, planes) - sums @ sums / size) / planes.size))

    @property
    def is_grey(self) -> bool:
        return self.chroma_std < _MAX_GREY_CHROMA_STD

    def is_featureless(self, margin: float = 1.0) -> bool:
        """Return whether the frame shows no scene. A `margin` above 1 gives hysteresis."""
        comparison = ViewComparison(self, self)
        return comparison.sharp_count < margin * _MIN_BLOCK_COUNT or comparison.is_uniform_texture(
            margin=margin
        )


class ViewComparison:
    """`block_mask` selects the blocks to compare; the others count as featureless in both views."""

    def __init__(self, view: View, reference: View, block_mask: NDArray[np.bool_] | None = None) -> None:
        self._view, self._reference = view, reference
        blocks = compute_block_statistics(view.luma, reference.luma)
        if block_mask is not None:
            blocks[2:, ~block_mask] = 0.01
        self._level, self._reference_level, self._edges, self._reference_edges = blocks[:4]
        products, self._detail, self._reference_detail = blocks[4:]
        self._correlation = products / np.sqrt(self._edges * self._reference_edges)
        self._is_textured = self._reference_edges > _MIN_TEXTURE
        self._textured_count = int(np.count_nonzero(self._is_textured))
        # Infrared light inverts some edges.
        self._is_matched = self._is_textured & (abs(self._correlation) > _MIN_CORRELATION)
        self._matched_count = np.count_nonzero(self._is_matched)
        self.matched_fraction = int(self._matched_count) / max(self._textured_count, 1)
        compared = self._is_matched if self._matched_count >= _MIN_BLOCK_COUNT else slice(None)
        self._gain = _compute_median((self._level / self._reference_level)[compared])
        low, high = sorted((view.chroma_std, reference.chroma_std))
        self.is_infrared_switch = low < _MAX_GREY_CHROMA_STD and high > _MIN_COLOR_CHROMA_STD
        self.has_new_lighting = self.is_infrared_switch or not 1 / _LIGHT_STEP < self._gain < _LIGHT_STEP

    @cached_property
    def sharpness(self) -> float:
        """The fine detail of the matched blocks relative to the reference, independent of contrast."""
        # Noise dominates the fine detail of weak edges.
        is_strong = self._is_matched & (self._reference_edges > _MIN_STRONG_TEXTURE)
        if np.count_nonzero(is_strong) < _MIN_BLOCK_COUNT:
            return 1.0
        ratios = self._detail * self._reference_edges / (self._reference_detail * self._edges)
        edges = self._reference_edges[is_strong]
        return _compute_median(ratios[is_strong][edges >= _compute_median(edges)])

    @cached_property
    def _is_sharp(self) -> NDArray[np.bool_]:
        return np.asarray((self._edges > _MIN_TEXTURE) & (self._detail > _MIN_FINE_DETAIL * self._edges))

    @cached_property
    def _is_dim(self) -> bool:
        return bool(max(self._level.sum(), self._reference_level.sum()) < _MAX_DIM_LUMA * len(self._level))

    @property
    def sharp_count(self) -> int:
        return int(np.count_nonzero(self._is_sharp))

    def is_uniform_texture(self, mask: NDArray[np.bool_] | slice = slice(None), margin: float = 1.0) -> bool:
        """Return whether the blocks in `mask` have one blurred texture: a scene's texture is uneven."""
        edges = self._edges[mask]
        low, high = np.sort(edges)[[len(edges) // 10, -len(edges) // 10]]
        is_blurred = _compute_median(self._detail[mask] / edges) < margin * _MAX_UNIFORM_DETAIL
        return bool(is_blurred and high < margin * _MAX_UNIFORM_SPREAD * low)

    def classify_view(self, *, has_fault: bool = False) -> ViewClass:
        """Return "unknown" if the reference has too little texture. `has_fault` applies hysteresis."""
        thresholds = _RELEASE_THRESHOLDS if has_fault else _ONSET_THRESHOLDS
        if self._has_glare(thresholds.max_glare, has_fault=has_fault):
            return "blinded"
        if self._textured_count < _MIN_BLOCK_COUNT:
            return "unknown"
        # Edges along the direction of a turn still match, so a partial match is checked for a shift.
        if self.matched_fraction < 2 * thresholds.min_matched and _is_shifted(self._view, self._reference):
            return "moved"
        if self.matched_fraction < thresholds.min_matched:
            view_class = self._classify_mismatch(has_fault=has_fault)
            if view_class is not None:
                return view_class
        # At dusk and in infrared light, parts of a scene are too dark to show their edges.
        is_darker = self.is_infrared_switch or self._gain < 1 / _LIGHT_STEP or self._is_dim
        if (has_fault or not is_darker) and self._is_half_covered(thresholds.max_obscured):
            return "half_covered"
        if self.is_defocused(has_fault=has_fault):
            return "defocused"
        return "lighting" if self.has_new_lighting else "normal"

    def is_defocused(self, *, has_fault: bool = False) -> bool:
        if has_fault:
            return self.sharpness < _RELEASE_THRESHOLDS.min_sharpness
        # A camera's noise reduction and its infrared focus shift also remove some detail.
        return self.sharpness < _ONSET_THRESHOLDS.min_sharpness * (0.4 if self.has_new_lighting else 1)

    def _classify_mismatch(self, *, has_fault: bool) -> ViewClass | None:
        """Return None if it is the reference view nevertheless, behind a large object or in other light."""
        has_weak_edges = np.count_nonzero(self._reference_edges > _MIN_STRONG_TEXTURE) < _MIN_BLOCK_COUNT
        if self._is_dim and has_weak_edges and not has_fault:
            return None
        is_visible = self._is_textured & (self._edges > _MIN_TEXTURE)
        visible_count = np.count_nonzero(is_visible)
        matched_count = np.count_nonzero(is_visible & self._is_matched)
        is_recognized = matched_count >= max(_MIN_BLOCK_COUNT, 0.3 * visible_count)
        if self.has_new_lighting and is_recognized and not has_fault:
            return None
        if _compute_correlation(self._level, self._reference_level) > _MIN_LEVEL_CORRELATION:
            if self.has_new_lighting and not has_fault:
                return "lighting"
            if self._is_dim and not has_fault:  # noise has replaced the edges
                return None
            if self.sharp_count < 0.3 * self._textured_count and _compute_median(self._correlation) > 0.1:
                return "defocused"
        is_replaced = self._is_textured & ~self._is_matched
        textured_count = max(self._textured_count, int(np.count_nonzero(self._edges > _MIN_TEXTURE)))
        if self.sharp_count < 0.3 * textured_count or self.is_uniform_texture(margin=1.5):
            return "covered"
        exact_count = np.count_nonzero(self._is_textured & (self._correlation > _EXACT_CORRELATION))
        is_stationary = exact_count >= max(_MIN_BLOCK_COUNT, 0.12 * np.count_nonzero(is_replaced))
        return None if is_stationary and not has_fault else "moved"

    def _is_half_covered(self, max_obscured: float) -> bool:
        textured_counts = _HALF_MASKS @ self._is_textured
        is_replaced = (textured_counts >= _MIN_BLOCK_COUNT) & (
            _HALF_MASKS @ self._is_matched < (1 - max_obscured) * textured_counts
        )
        return any(
            (np.mean(~self._is_sharp[mask]) > max_obscured or self.is_uniform_texture(mask, 1 / max_obscured))
            and not (
                self._gain > _LIGHT_STEP and _compute_median(self._level[mask]) > _HALO_LUMA
            )  # overexposed
            # A half whose lamp is off retains its pattern of brightness.
            and _compute_correlation(self._level[mask], self._reference_level[mask]) < _MIN_LEVEL_CORRELATION
            for mask in _HALF_MASKS[is_replaced] > 0
        )

    def _has_glare(self, max_glare: float, *, has_fault: bool) -> bool:
        luma = self._view.luma
        is_glare = (luma > _SATURATED_LUMA) & (self._reference.luma < _SATURATED_LUMA - 10)
        if (glare_count := np.count_nonzero(is_glare)) < max_glare * luma.size:
            return False
        if has_fault:
            return True
        # Overexposure multiplies the remaining edges, whereas glare is added to them.
        if self._matched_count >= _MIN_BLOCK_COUNT:
            contrast = _compute_median((self._edges / self._reference_edges)[self._is_matched])
            if contrast > _LIGHT_STEP:
                return False
        # Glare has a halo, and a white object has an outline.
        neighbors = np.concatenate(
            [
                luma[2:][is_glare[:-2]],
                luma[:-2][is_glare[2:]],
                luma[:, 2:][is_glare[:, :-2]],
                luma[:, :-2][is_glare[:, 2:]],
            ]
        )
        outline_count = int(np.count_nonzero(neighbors < _HALO_LUMA))
        halo_count = np.count_nonzero(neighbors <= _SATURATED_LUMA) - outline_count
        return bool(halo_count > max(outline_count, HEIGHT) or glare_count > 0.8 * luma.size)


def _is_shifted(view: View, reference: View) -> bool:
    """Return whether phase correlation has a clear peak at more than `_MAX_SHAKE_PIXELS` pixels."""
    first, second = (np.fft.rfft2(_WINDOW * (v.luma - v.luma.mean())) for v in (view, reference))
    spectrum = first * second.conj()
    surface = np.roll(np.fft.irfft2(spectrum / (abs(spectrum) + 1)), _MAX_SHAKE_PIXELS, (0, 1))
    unshifted = surface[: 2 * _MAX_SHAKE_PIXELS + 1, : 2 * _MAX_SHAKE_PIXELS + 1].max()
    return bool(surface.max() > max(_MIN_SHIFT_PEAK, 2 * unshifted))


def _compute_median(values: Float32Array) -> float:
    """The upper median: `np.median` takes ten times as long on so few values."""
    return float(np.sort(values)[len(values) // 2])


def _compute_correlation(first: Float32Array, second: Float32Array) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.sqrt((first @ first) * (second @ second)) + 1))
