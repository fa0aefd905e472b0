"""Detects overlays (logos, lower thirds, tickers, scores): edges that persist across unrelated shots.

An overlay is learned at cuts, but verified in every frame, so it is masked only while it is displayed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.core.events import Region
from streamseg.imaging.components import label_components
from streamseg.imaging.downscaling import HEIGHT, WIDTH, Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.jit import gil_kernel

_VIEW_COUNT = 3  # with two, a dialogue would mask whatever its set-ups share
_MIN_CHANGED_FRACTION = 0.45  # of the pixels, between two views
# In luma levels.
_MAX_STABLE_RANGE = 10.0
_MIN_EDGE_STEP = 14.0
_MAX_BAR_LUMA = 28.0
_MIN_EDGE_COUNT = 24  # fewer connected edge pixels persist by chance
_MIN_UNCONFIRMED_EDGE_COUNT = 150  # of stable pixels; with fewer, a fourth view must display the overlay
_LINK_DISTANCE = 2  # edge pixels at most this far apart belong to one overlay
_MAX_BAND_HEIGHT = 14
_MAX_AREA_FRACTION = 0.35
_PROBE_COUNT = 48
_MIN_MATCHED_FRACTION = 0.65
_MAX_OVERLAY_COUNT = 16
_MAX_ABSENT_CUTS = 32

type _Mask = NDArray[np.bool]


class _Box(NamedTuple):
    """Half-open, in thumbnail pixels."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def area(self) -> int:
        return (self.right - self.left) * (self.bottom - self.top)

    def contains_center(self, other: _Box) -> bool:
        x, y = (other.left + other.right) / 2, (other.top + other.bottom) / 2
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def covers_box(self, other: _Box) -> bool:
        """Whether `other` exceeds this box by at most 2 pixels, and is not much smaller."""
        excess = max(
            self.left - other.left, self.top - other.top, other.right - self.right, other.bottom - self.bottom
        )
        return excess <= 2 and other.area >= 0.6 * self.area


class _Overlay(NamedTuple):
    box: _Box
    probes: Float32Array
    """(_PROBE_COUNT, 4): a flat pixel index, a neighbour's offset or 0, and the bounds of the value."""
    last_cut: int = 0


class OverlayDetector:
    """Keeps one view (a frame) of each of the latest unrelated shots."""

    def __init__(self) -> None:
        self._views: list[AnalysisFrame] = []
        self._overlays: list[_Overlay] = []
        self._cut_count = 0

    def find_regions(self, frame: AnalysisFrame) -> tuple[Region, ...]:
        """Return the regions of the learned overlays that `frame` displays."""
        boxes = (overlay.box for overlay in self._overlays if _is_displayed(overlay, frame))
        return tuple((b.left / WIDTH, b.top / HEIGHT, b.right / WIDTH, b.bottom / HEIGHT) for b in boxes)

    def add_shot(self, frame: AnalysisFrame) -> None:
        """Learn from one frame of a new shot."""
        self._cut_count += 1
        overlays = [
            overlay._replace(last_cut=self._cut_count) if _is_displayed(overlay, frame) else overlay
            for overlay in self._overlays
            if self._cut_count - overlay.last_cut <= _MAX_ABSENT_CUTS
        ]
        unrelated_views = [view for view in self._views if _is_unrelated_pair(view, frame)]
        if unrelated_views or len(self._views) < 2:  # a dark frame resembles every view, and is no evidence
            self._views = [*unrelated_views[-_VIEW_COUNT:], frame]
        if len(self._views) >= _VIEW_COUNT and self._views[-1] is frame:
            for box, probes, _ in _detect_overlays(self._views):
                # A box that varied with each estimate would vary the vectors of one set-up.
                box = next((overlay.box for overlay in overlays if overlay.box.covers_box(box)), box)
                overlays = [overlay for overlay in overlays if not box.contains_center(overlay.box)]
                overlays.append(_Overlay(box, probes, self._cut_count))
        self._overlays = overlays[-_MAX_OVERLAY_COUNT:]


def _is_displayed(overlay: _Overlay, frame: AnalysisFrame) -> bool:
    return _count_matches(frame.image.luma, overlay.probes) >= _MIN_MATCHED_FRACTION * _PROBE_COUNT


def _is_unrelated_pair(first: AnalysisFrame, second: AnalysisFrame) -> bool:
    rows, columns = map(max, first.letterbox, second.letterbox, strict=True)
    differences = (first.image.luma - second.image.luma)[rows : HEIGHT - rows, columns : WIDTH - columns]
    # Two dark shots differ by few luma levels.
    brightness = max(np.mean(view.image.luma[::4, ::4]) for view in (first, second))
    min_difference = min(_MAX_STABLE_RANGE, max(4.0, float(brightness) / 10))
    changed_count = int(np.count_nonzero(abs(differences) > min_difference))
    return changed_count > _MIN_CHANGED_FRACTION * differences.size


def _detect_overlays(views: list[AnalysisFrame]) -> Iterator[_Overlay]:
    lumas = np.stack([view.image.luma for view in views[-_VIEW_COUNT:]])
    low, high = lumas.min(axis=0), lumas.max(axis=0)
    # Black bars persist too, and are no overlay.
    rows, columns = (max(view.letterbox[axis] for view in views) for axis in range(2))
    is_content = np.zeros((HEIGHT, WIDTH), bool)
    is_content[rows : HEIGHT - rows, columns : WIDTH - columns] = True
    is_content &= high > _MAX_BAR_LUMA
    is_stable = is_content & (high - low <= _MAX_STABLE_RANGE)
    offsets = np.zeros((HEIGHT, WIDTH), np.int32)
    is_edge = _find_persistent_edges(lumas, is_stable, is_content, offsets)
    if np.count_nonzero(is_edge) < _MIN_EDGE_COUNT:
        return
    labels = label_components(is_edge, _LINK_DISTANCE)
    for label in np.flatnonzero(np.bincount(labels[is_edge]) >= _MIN_EDGE_COUNT):
        y, x = np.nonzero(labels == label)
        # Edges of the shots that touch the overlay by chance add sparse rows.
        row_counts = np.bincount(y)
        dense_rows = np.flatnonzero(row_counts >= 0.25 * row_counts.max())
        is_inside = (y >= dense_rows[0]) & (y <= dense_rows[-1])
        y, x = y[is_inside], x[is_inside]
        box = _Box(int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1)
        left, top, right, bottom = box = _extend_over_band(box, is_stable)
        if box.area > _MAX_AREA_FRACTION * WIDTH * HEIGHT:
            continue
        is_conclusive = np.count_nonzero(offsets[y, x] == 0) >= _MIN_UNCONFIRMED_EDGE_COUNT
        selected = np.linspace(0, len(y) - 1, _PROBE_COUNT).astype(np.intp)
        y, x = y[selected], x[selected]
        is_step = offsets[y, x] != 0
        lower_bounds = np.where(is_step, _MIN_EDGE_STEP / 2, low[y, x] - _MAX_STABLE_RANGE / 2)
        upper_bounds = np.where(is_step, 256, high[y, x] + _MAX_STABLE_RANGE / 2)
        overlay = _Overlay(
            _Box(max(0, left - 1), max(0, top - 1), min(WIDTH, right + 1), min(HEIGHT, bottom + 1)),
            np.stack([y * WIDTH + x, offsets[y, x], lower_bounds, upper_bounds], axis=1).astype(np.float32),
        )
        if is_conclusive or (len(views) > _VIEW_COUNT and _is_displayed(overlay, views[0])):
            yield overlay


def _extend_over_band(box: _Box, is_stable: _Mask) -> _Box:
    """Extend a wide box to the farthest stable row nearby: a band's text changes, but not its margins."""
    if box.right - box.left < WIDTH / 4:
        return box
    rows = np.flatnonzero(is_stable[:, box.left : box.right].mean(axis=1) > 0.8)
    rows = rows[(rows >= box.bottom - _MAX_BAND_HEIGHT) & (rows < box.top + _MAX_BAND_HEIGHT)]
    left, _, right, _ = box
    top, bottom = int(rows.min(initial=box.top)), int(rows.max(initial=box.bottom - 1)) + 1
    # Its ends may have no text, and no contrast with the shot.
    is_stable_column = is_stable[top:bottom].mean(axis=0) > 0.6
    while left > 0 and is_stable_column[left - 1]:
        left -= 1
    while right < WIDTH and is_stable_column[right]:
        right += 1
    return _Box(left, top, right, bottom)


@gil_kernel
def _find_persistent_edges(
    lumas: Float32Array, is_stable: _Mask, is_content: _Mask, offsets: NDArray[np.int32]
) -> _Mask:
    """Mark the pixels that are on an edge in every view.

    An opaque overlay's pixel is stable. A translucent one's is always brighter than the same neighbour,
    whose flat offset is written to `offsets`.
    """
    view_count, height, width = lumas.shape
    is_edge = np.zeros((height, width), np.bool_)
    for y in range(2, height - 2):
        for x in range(2, width - 2):
            for dy, dx in ((-2, 0), (2, 0), (0, -2), (0, 2)):
                min_step = min_magnitude = np.float32(255)
                for view in range(view_count):
                    step = lumas[view, y, x] - lumas[view, y + dy, x + dx]
                    min_step, min_magnitude = min(min_step, step), min(min_magnitude, abs(step))
                if min_magnitude < _MIN_EDGE_STEP:
                    continue
                if is_stable[y, x] and (lumas[0, y, x] > 3 * _MAX_BAR_LUMA or is_content[y + dy, x + dx]):
                    is_edge[y, x], offsets[y, x] = True, 0
                    break
                if is_stable[y + dy, x + dx]:
                    continue  # the pixel is beside an opaque overlay
                if min_step >= 2 * _MIN_EDGE_STEP and _is_interior(is_content, y + dy, x + dx):
                    is_edge[y, x], offsets[y, x] = True, dy * width + dx
    return is_edge


@gil_kernel
def _is_interior(mask: _Mask, y: int, x: int) -> bool:
    """A pixel beside a black bar may be partly black."""
    height, width = mask.shape
    if not (0 < y < height - 1 and 0 < x < width - 1):
        return False
    return bool(mask[y, x] and mask[y - 1, x] and mask[y + 1, x] and mask[y, x - 1] and mask[y, x + 1])


@gil_kernel
def _count_matches(luma: Float32Array, probes: Float32Array) -> int:
    pixels, count = luma.ravel(), 0
    for probe in range(len(probes)):
        index, offset = int(probes[probe, 0]), int(probes[probe, 1])
        value = pixels[index] - (pixels[index + offset] if offset else 0)
        count += probes[probe, 2] <= value <= probes[probe, 3]
    return count
