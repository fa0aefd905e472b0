"""Tells replaced content, such as another sponsor in one template, from a logo or a ticker.

Both cover a small part of the frame, but an overlay is at its top or bottom, or extends to one of its sides.
"""

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.references.fingerprint import LUMA_SHAPE, Fingerprint
from streamseg.jit import kernel

_WIDTH = LUMA_SHAPE[1]
_FIRST_ROW = 2
_END_ROW = 6  # captions and tickers are below
_MARGIN_COLUMN_COUNT = 3
_MIN_DIFFERENCE_LEVELS = 14
_MAX_SHIFT_CELLS = 0.15
_MIN_CELL_COUNT = 3


@kernel
def find_replaced(
    vector: Fingerprint,
    reference: Fingerprint,
    bounds: Fingerprint,
    is_similar: NDArray[np.bool_],
    tone_error: float,
) -> NDArray[np.bool_]:
    """Return a mask of the similar samples of `reference` whose center is not that of `vector`.

    `tone_error` is the error, in levels, that the tone curve leaves in a typical cell.
    """
    mask = is_similar.copy()
    for index in range(len(mask)):
        mask[index] = (
            mask[index]
            and _count_replaced_cells(vector, reference, index, bounds, tone_error) >= _MIN_CELL_COUNT
        )
    return mask


@kernel
def _count_replaced_cells(
    vector: Fingerprint, reference: Fingerprint, index: int, bounds: Fingerprint, tone_error: float
) -> int:
    count = 0
    for row in range(_FIRST_ROW, _END_ROW):
        for edge, direction in ((row * _WIDTH, 1), ((row + 1) * _WIDTH - 1, -1)):
            for inset in range(_WIDTH // 2):
                if _is_different(vector, reference, index, edge + direction * inset, bounds, tone_error):
                    if inset < _MARGIN_COLUMN_COUNT:
                        break
                    count += 1
    return count


@kernel
def _is_different(
    vector: Fingerprint, reference: Fingerprint, index: int, cell: int, bounds: Fingerprint, tone_error: float
) -> bool:
    """Allow for a shift of one sample in time, and of `_MAX_SHIFT_CELLS` in space."""
    lower, upper, gradient = 255, 0, 0.0
    for sample in range(max(0, index - 1), min(len(reference), index + 2)):
        level = min(max(reference[sample, cell], bounds[0, cell]), bounds[1, cell])
        lower, upper = min(lower, level), max(upper, level)
    excess = (
        max(lower - float(vector[cell]), float(vector[cell]) - upper) - _MIN_DIFFERENCE_LEVELS - tone_error
    )
    if excess <= 0:
        return False
    for neighbor in (cell - _WIDTH, cell - 1, cell + 1, cell + _WIDTH):
        gradient = max(gradient, abs(float(reference[index, neighbor]) - float(reference[index, cell])))
    return bool(excess > _MAX_SHIFT_CELLS * gradient)
