"""Vectors in fewer bits: float16 for stored sequences, and int8 for scans."""

import numpy as np
from numpy.typing import NDArray

from streamseg.jit import kernel

_MAX_CODE = 127


def quantize_vector(vector: NDArray[np.floating]) -> tuple[NDArray[np.int8], float]:
    """Return the codes and the step whose product approximates the finite `vector`."""
    step = float(np.abs(vector).max()) / _MAX_CODE or 1.0
    return np.rint(vector / step).astype(np.int8), step


def convert_to_float32(values: NDArray[np.floating]) -> NDArray[np.float32]:
    """Like `astype`, which takes several times as long for float16."""
    if values.dtype != np.float16 or not values.flags.c_contiguous:
        return np.asarray(values, np.float32)
    out = np.empty(values.shape, np.float32)
    _widen_floats(values.reshape(-1).view(np.uint16), out.reshape(-1))
    return out


@kernel
def _widen_floats(halves: NDArray[np.uint16], out: NDArray[np.float32]) -> None:
    """Move the fields of each finite value into place, and correct the exponent's bias by a product."""
    bits = out.view(np.uint32)
    for index in range(len(halves)):
        half = np.uint32(halves[index])
        bits[index] = (half & 0x8000) << 16 | (half & 0x7FFF) << 13
    for index in range(len(out)):
        out[index] *= np.float32(2.0**112)
