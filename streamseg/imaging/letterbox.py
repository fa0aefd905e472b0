"""Detection of black bars: letterbox and pillarbox."""

from typing import NamedTuple

import numpy as np

from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import gil_kernel

_MAX_BAR_LUMA = 6.0  # bars are true black; a dark scene is brighter, or has no straight edge
_MAX_BAR_FRACTION = 0.36
_DEBOUNCE_SECONDS = 0.2


class Letterbox(NamedTuple):
    """The thickness of each bar in image pixels: `rows` at top and bottom, `columns` at each side."""

    rows: int = 0
    columns: int = 0


class LetterboxTracker:
    """Narrows the bars immediately, and widens them after they are stable for `_DEBOUNCE_SECONDS`."""

    def __init__(self) -> None:
        self._letterbox = self._candidate = Letterbox()
        self._candidate_time: float | None = None

    def update(self, luma: Float32Array, time: float) -> Letterbox:
        detected = Letterbox(*_find_bars(luma, *self._letterbox))
        if detected != self._candidate and self._candidate_time is not None:
            self._candidate, self._candidate_time = detected, time
        if self._candidate_time is None or time - self._candidate_time >= _DEBOUNCE_SECONDS:
            self._letterbox, self._candidate, self._candidate_time = detected, detected, time
        elif detected != self._letterbox:
            self._letterbox = Letterbox(
                min(detected.rows, self._letterbox.rows), min(detected.columns, self._letterbox.columns)
            )
        return self._letterbox


@gil_kernel
def _find_bars(luma: Float32Array, rows: int, columns: int) -> tuple[int, int]:
    height, width = luma.shape
    row_counts, column_counts = np.zeros(height, np.int32), np.zeros(width, np.int32)
    for y in range(height):
        count = np.int32(0)
        for x in range(width):
            is_bright = np.int32(luma[y, x] > _MAX_BAR_LUMA)
            count += is_bright
            column_counts[x] += is_bright
        row_counts[y] = count
    return _measure_bar(row_counts, width - 2 * columns, rows), _measure_bar(
        column_counts, height - 2 * rows, columns
    )


@gil_kernel
def _measure_bar(bright_counts: np.ndarray, line_length: int, previous: int) -> int:
    """The bar thickness along one axis, from the count of non-black pixels in each line.

    A bar may contain a logo or a subtitle. A dark frame keeps the `previous` thickness.
    """
    size = len(bright_counts)
    limit, leading, trailing = int(_MAX_BAR_FRACTION * size), 0, 0
    while leading <= limit and bright_counts[leading] < 0.5 * line_length:
        leading += 1
    while trailing <= limit and bright_counts[size - 1 - trailing] < 0.5 * line_length:
        trailing += 1
    thickness = min(leading, trailing)
    if 0 < thickness <= limit and abs(leading - trailing) <= 2:
        outside = max(bright_counts[max(0, leading - 2)], bright_counts[size - 1 - max(0, trailing - 2)])
        if (
            outside < 0.2 * line_length
            and min(bright_counts[leading + 1], bright_counts[size - 2 - trailing]) > 0.7 * line_length
        ):
            return max(leading, trailing)
    return min(thickness, previous)
