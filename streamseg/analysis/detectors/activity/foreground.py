"""Finds the objects in each frame, and decides what the background model learns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.detectors.activity.background import (
    CELL_SIZE,
    GRID_SHAPE,
    HEIGHT,
    WIDTH,
    BackgroundModel,
    Mask,
    expand_cells,
)
from streamseg.analysis.detectors.activity.blobs import Blob, Segmentation, extract_blobs
from streamseg.analysis.detectors.activity.tracking import ObjectTracker, Track
from streamseg.core.detector import DetectorFrame
from streamseg.core.events import Region
from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.masks import IgnoreMask, dilate_mask
from streamseg.jit import gil_kernel

_DYNAMICS_SECONDS = 30.0
_DYNAMICS_SATURATION = 0.25  # the fraction of frames with motion at which a cell counts as always moving
_DYNAMICS_FLOOR = 0.03
_MAX_STEP_SECONDS = 2.0
_CALIBRATION_SECONDS = 3.0
# Of the cells.
_GLOBAL_JUMP_FRACTION = 0.2
_GLOBAL_FRACTION = 0.6
_MAX_STILL_FRACTION = 0.2  # of a blob's pixels that move


class Foreground(NamedTuple):
    objects: Sequence[Track] = ()
    mask: Mask | None = None
    """The pixels of `objects`, if there are any."""
    has_settled: bool = False
    """An object became background in this frame."""


class ForegroundExtractor:
    def __init__(self, ignore: Sequence[Region], background_after: float) -> None:
        self._is_watched = IgnoreMask(ignore).get_weights((HEIGHT, WIDTH)) > 0 if ignore else None
        self._background_after = background_after
        self.model: BackgroundModel | None = None
        self._tracker = ObjectTracker()
        self._motion_rates, self._dynamics, self._occupied_seconds = np.zeros((3, *GRID_SHAPE), np.float32)
        self._time = self._calibrated_time = self._cell_fraction = 0.0
        self._jump_time = -np.inf
        self._object_cells = np.zeros(GRID_SHAPE, np.bool)
        self.foreground = Foreground()
        """That of the newest frame."""

    def process_frame(self, frame: DetectorFrame) -> Foreground:
        self._object_cells = np.zeros(GRID_SHAPE, np.bool)
        self.foreground = Foreground() if frame.is_black else self._extract_foreground(frame)
        return self.foreground

    def select_object_cells(self, max_motion_rate: float) -> Mask:
        """Return the cells in which motion may be an object's: not ignored, and not usually moving."""
        is_learned = self._time >= self._calibrated_time + _CALIBRATION_SECONDS
        cells = self._object_cells | (self._motion_rates <= (max_motion_rate if is_learned else 1))
        return cells if self._is_watched is None else cells & self._is_watched[::CELL_SIZE, ::CELL_SIZE]

    def _extract_foreground(self, frame: DetectorFrame) -> Foreground:
        now = frame.position
        seconds, self._time = min(now.time - self._time, _MAX_STEP_SECONDS), now.time
        if (model := self.model) is None:
            return self._reset_model(frame)
        pixels = model.subtract(frame.luma, frame.chroma)
        if self._is_watched is not None:
            pixels &= self._is_watched
        segmentation = extract_blobs(pixels, model, self._dynamics)
        if self._has_view_changed(segmentation):
            return self._reset_model(frame)
        objects, absorbed = self._tracker.update(
            segmentation.blobs, now, seconds, is_calibrating=now.time < self._calibrated_time
        )
        object_cells = _select_cells(segmentation, [track.blob for track in objects])
        is_protected = self._object_cells = object_cells
        if objects:
            is_protected = dilate_mask(
                _select_cells(segmentation, [o.blob for o in objects if not o.is_oscillating])
            )
        self._occupied_seconds = (self._occupied_seconds + np.float32(seconds)) * object_cells
        is_parked = self._occupied_seconds >= self._background_after
        has_settled = bool(objects and is_parked.any())
        if absorbed or has_settled:
            model.absorb_cells(dilate_mask(_select_cells(segmentation, absorbed)) & ~is_protected | is_parked)
        rate = max(1 / (model.age + 1), seconds / _DYNAMICS_SECONDS)
        _update_dynamics(
            model.frame.luma,
            model.previous_luma,
            model.threshold,
            is_protected,
            rate,
            self._motion_rates,
            self._dynamics,
        )
        model.learn(is_protected, seconds)
        return Foreground(
            objects, segmentation.mask & expand_cells(object_cells) if objects else None, has_settled
        )

    def _reset_model(self, frame: DetectorFrame) -> Foreground:
        self.model, self._tracker = BackgroundModel(frame.luma, frame.chroma), ObjectTracker()
        self._occupied_seconds[:], self._cell_fraction = 0, 0.0
        self._calibrated_time = frame.position.time + _CALIBRATION_SECONDS
        return Foreground()

    def _has_view_changed(self, segmentation: Segmentation) -> bool:
        """Whether much of the view changed at once, or most of it in any way, and has then come to rest."""
        previous_fraction = self._cell_fraction
        self._cell_fraction = np.count_nonzero(segmentation.labels) / segmentation.labels.size
        if self._cell_fraction - previous_fraction > _GLOBAL_JUMP_FRACTION:
            self._jump_time = self._time
            return False
        has_jumped = self._time - self._jump_time <= _MAX_STEP_SECONDS
        if self._cell_fraction < (_GLOBAL_JUMP_FRACTION if has_jumped else _GLOBAL_FRACTION):
            return False
        blobs = segmentation.blobs
        return sum(blob.moving_area for blob in blobs) < _MAX_STILL_FRACTION * sum(
            blob.area for blob in blobs
        )


def _select_cells(segmentation: Segmentation, blobs: list[Blob]) -> Mask:
    return _select_labels(segmentation.labels, np.array([blob.label for blob in blobs], np.int32))


@gil_kernel
def _select_labels(labels: NDArray[np.int32], selected: NDArray[np.int32]) -> Mask:
    flat, out = labels.ravel(), np.zeros(labels.size, np.bool_)
    for label in selected:
        for index in range(len(flat)):
            out[index] |= flat[index] == label
    return out.reshape(labels.shape)


@gil_kernel
def _update_dynamics(
    luma: Float32Array,
    previous: Float32Array,
    threshold: float,
    is_protected: Mask,
    rate: float,
    motion_rates: Float32Array,
    dynamics: Float32Array,
) -> None:
    """Update each cell's rate of frames with motion. `dynamics` is its scaled maximum over 3 x 3 cells."""
    rows, columns = motion_rates.shape
    limit, counts = np.float32(threshold), np.zeros(WIDTH, np.int32)
    for row in range(rows):
        counts[:] = 0
        for y in range(row * CELL_SIZE, (row + 1) * CELL_SIZE):
            for x in range(WIDTH):
                counts[x] += abs(luma[y, x] - previous[y, x]) > limit
        for column in range(columns):
            count = 0
            for x in range(CELL_SIZE):
                count += counts[column * CELL_SIZE + x]
            if not is_protected[row, column]:
                motion_rates[row, column] += rate * ((count >= 2) - motion_rates[row, column])
    maxima = np.zeros(columns + 2, np.float32)
    for row in range(rows):
        above, below = max(row - 1, 0), min(row + 1, rows - 1)
        for column in range(columns):
            maxima[column + 1] = max(
                motion_rates[above, column], motion_rates[row, column], motion_rates[below, column]
            )
        for column in range(columns):
            maximum = max(maxima[column], maxima[column + 1], maxima[column + 2])
            dynamics[row, column] = min(max((maximum - _DYNAMICS_FLOOR) / _DYNAMICS_SATURATION, 0), 1)
