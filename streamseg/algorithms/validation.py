"""Argument validation, and conversion to the array layouts that the kernels assume."""

import sys
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamseg.errors import InputError

Floats = NDArray[np.floating[Any]]

_MAX_FLOAT = sys.float_info.max


def convert_to_real_array(values: ArrayLike, name: str, expected: str) -> NDArray[Any]:
    """Return `values` as an array of real numbers. `expected` describes it in the error for ragged input."""
    try:
        array = np.asarray(values)
    except TypeError, ValueError:
        raise InputError(f"{name} must be {expected}") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def validate_sequence(values: ArrayLike, name: str) -> NDArray[Any]:
    """Return `values` as a non-empty array of real numbers, with at least one axis."""
    array = convert_to_real_array(values, name, "an array of numbers, with frames of one shape")
    if hasattr(values, "mask") and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values; fill or drop them")
    if array.ndim == 0:
        raise InputError(f"{name} must be a sequence, not a single number")
    if array.size == 0:
        raise InputError(f"{name} is empty")
    return array


def flatten_frames(sequence: NDArray[Any], dtype: type[np.floating[Any]]) -> Floats:
    """Return the frames as the rows of a contiguous (T, D) array."""
    return np.ascontiguousarray(sequence, dtype).reshape(len(sequence), -1)


def validate_pair(a: ArrayLike, b: ArrayLike) -> tuple[Floats, Floats]:
    """Return two sequences as (T, D) arrays: float32 if that loses nothing, else float64."""
    first, second = validate_sequence(a, "a"), validate_sequence(b, "b")
    require_same_frames(first.shape[1:], second.shape[1:])
    fits_float32 = np.promote_types(np.promote_types(first.dtype, second.dtype), np.float32).itemsize == 4
    dtype = np.float32 if fits_float32 else np.float64
    return flatten_frames(first, dtype), flatten_frames(second, dtype)


def require_same_frames(first: tuple[int, ...], second: tuple[int, ...]) -> None:
    """Reject frames of different shapes; a scalar and a vector of one element count as the same."""
    if (first or (1,)) != (second or (1,)):
        raise InputError(f"frames differ in shape: {first} and {second}; time must be the first axis")


def require_finite(array: NDArray[Any], name: str) -> None:
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity")


def require_count(value: object, name: str, *, minimum: int = 1, maximum: int | None = None) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    if maximum is not None and int(value) > maximum:
        raise InputError(f"{name} must be at most {maximum}, not {value}")


def require_number(
    value: object, name: str, *, minimum: float = 0, maximum: float = _MAX_FLOAT, exclusive: bool = False
) -> None:
    """Require a real number in a range. `exclusive` excludes `minimum` itself."""
    number = float(value) if isinstance(value, Real) else np.nan
    if not minimum <= number <= maximum or (exclusive and number == minimum):
        lower = f"above {minimum:g}" if exclusive else f"of at least {minimum:g}"
        upper = f" and at most {maximum:g}" if maximum < _MAX_FLOAT else ""
        raise InputError(f"{name} must be a finite number {lower}{upper}, not {value!r}")


def require_choice(value: object, name: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
