"""A shot's compact code, which search scans instead of its record: its 8-bit mean vector, and two factors."""

from collections.abc import Sequence
from functools import cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamseg.algorithms.quantization import quantize_vector
from streamseg.core.tags import ShotRecord


class Layout(msgspec.Struct, frozen=True, array_like=True):
    """What shots must have in common to be compared with the same query vectors."""

    width: int
    ignore: tuple[tuple[float, float, float, float], ...]


def encode_layout(shot: ShotRecord) -> str:
    ignore = [[float(value) for value in region] for region in shot.ignore]
    return msgspec.json.encode((shot.sequence.shape[1], ignore)).decode()


def decode_layout(text: str) -> Layout:
    return msgspec.json.decode(text, type=Layout)


def encode_shot(shot: ShotRecord) -> bytes:
    sequence = shot.sequence.astype(np.float32)
    mean = sequence.mean(axis=0)
    (values, step), deviations = quantize_vector(mean), sequence - mean
    bias = step * step * np.square(values, dtype=np.float32).sum() - np.vecdot(deviations, deviations).max()
    return np.array((step, bias, values), _get_code_type(len(mean))).tobytes()


def estimate_distances(codes: Sequence[bytes], means: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return (2, queries, codes) estimates of the squared distance, less a constant for each of the `means`.

    The first is the distance to the shot's mean. The second is for a query that matches a part of the shot,
    and subtracts its squared radius. Alone, it would rank every shot with much motion before a static match.
    """
    block = np.frombuffer(b"".join(codes), _get_code_type(means.shape[1]))
    values, steps = block["values"].astype(np.float32), block["step"]
    biases = np.stack([steps * steps * np.vecdot(values, values), block["bias"]])
    estimates: NDArray[np.float32] = biases[:, None] - 2 * steps * (means @ values.T)
    return estimates


@cache
def _get_code_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("step", "<f4"), ("bias", "<f4"), ("values", "i1", (width,))])
