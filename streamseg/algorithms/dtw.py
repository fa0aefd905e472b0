"""Dynamic time warping between two sequences of scalars, vectors or matrices."""

import math

import numpy as np
from numpy.typing import ArrayLike

from streamseg.algorithms.recurrence import compute_dtw_cost
from streamseg.algorithms.validation import Floats, require_finite, validate_pair
from streamseg.errors import InputError

# The limit on len(a) * len(b) * max(frame size, 32), which takes minutes to compute.
MAX_OPERATION_COUNT = 4e12

# Between these costs, no square that matters has overflowed or underflowed in float32.
_SAFE_COST_RANGE = (1e-10, 1e18)
_NO_RADII: dict[int, Floats] = {4: np.empty(0, np.float32), 8: np.empty(0, np.float64)}


def dtw(a: ArrayLike, b: ArrayLike, *, normalize: bool = False) -> float:
    """Return the DTW distance between two sequences, with time on the first axis.

    A pair of frames costs the Frobenius norm of their difference, not squared, and the distance is the
    sum of the costs along the cheapest warping path. Memory grows with the length, not its square.

    Args:
        a, b: Shape (T,), (T, D) or (T, H, W). Lengths may differ; the frames' shapes may not.
        normalize: Divide by the longer length, which gives a distance for each frame.

    Raises:
        InputError: A sequence is empty, not numeric or not finite, or the frame shapes differ.
    """
    first, second = validate_pair(a, b)
    if len(first) < len(second):
        first, second = second, first
    if len(first) * len(second) * max(first.shape[1], 32) > MAX_OPERATION_COUNT:
        raise InputError(
            f"sequences of {len(first)} and {len(second)} frames are too long for exact DTW; "
            "reduce them, or use iterative_dtw"
        )
    cost = _compute_cost(first, second)
    if not _SAFE_COST_RANGE[0] < cost < _SAFE_COST_RANGE[1]:
        cost = _compute_rescaled_cost(first, second, cost)
    return cost / len(first) if normalize else cost


def _compute_cost(a: Floats, b: Floats) -> float:
    return compute_dtw_cost(a, b, _NO_RADII[a.itemsize], math.inf, np.empty((1, len(b))))


def _compute_rescaled_cost(a: Floats, b: Floats, cost: float) -> float:
    """Handle an extreme cost: equal sequences, non-finite values, or squares outside the dtype's range."""
    if cost == 0 and np.array_equal(a, b):
        return 0.0
    require_finite(a, "a sequence")
    require_finite(b, "a sequence")
    # A power of two scales without rounding.
    _, exponent = math.frexp(max(np.abs(a).max(), np.abs(b).max()))
    a, b = (np.ldexp(sequence, -exponent, dtype=np.float64) for sequence in (a, b))
    try:
        return math.ldexp(_compute_cost(a, b), exponent)
    except OverflowError:
        raise InputError("the distance is too large for a floating-point number") from None
