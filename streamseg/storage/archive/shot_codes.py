"""The columns of `shots` that search scans. A shot's code is its 8-bit mean vector, and two factors.

One index covers them, so a scan reads consecutive pages and no record, and SQLite keeps it consistent with
every deletion.
"""

from collections.abc import Sequence
from functools import cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamseg.algorithms.quantization import quantize_vector
from streamseg.core.tags import ShotRecord

SEARCH_SCHEMA = (
    "ALTER TABLE shots ADD COLUMN layout TEXT",
    "ALTER TABLE shots ADD COLUMN start_utc REAL",
    "ALTER TABLE shots ADD COLUMN end_utc REAL",
    "ALTER TABLE shots ADD COLUMN code BLOB",
    "CREATE INDEX shots_by_layout ON shots (layout, stream, end_utc, start_utc, code)",
)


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


def compute_search_columns(shot: ShotRecord, stored_utc: float) -> tuple[str, float, float, bytes]:
    """Return the values of `layout`, `start_utc`, `end_utc` and `code`."""
    return encode_layout(shot), *compute_utc_range(shot, stored_utc), encode_shot(shot)


def compute_utc_range(shot: ShotRecord, stored_utc: float) -> tuple[float, float]:
    """A live shot is dated by its arrival, and a file's by `stored_utc`, as their events are."""
    if shot.utc is None:
        return stored_utc, stored_utc
    return shot.utc, shot.utc + shot.end_time - shot.start_time
