"""Finds the tags nearest to a shot among tens of thousands.

A scan of each prototype's mean vector, quantised to 8 bits, selects the candidates that DTW then ranks.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.algorithms.quantization import convert_to_float32, quantize_vector
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.tags import Tag, TagStore
from streamseg.imaging.downscaling import Float32Array
from streamseg.jit import kernel

_SHORTLIST_LENGTH = 64  # prototypes; more than several full tags have


class Candidate(NamedTuple):
    distance: float
    """To the tag's nearest prototype."""
    tag: Tag


class _MeanTable:
    """The quantised mean vectors of the prototypes of one width. A free row has an infinite norm."""

    def __init__(self, width: int) -> None:
        self._codes, self._factors = np.zeros((0, width), np.int8), np.zeros((0, 2), np.float32)
        self._owners: list[tuple[str, Float32Array] | None] = []
        self._free_rows: list[int] = []

    def add(self, tag_id: str, prototype: Float32Array) -> int:
        if not self._free_rows:
            old_count, extra_count = len(self._owners), max(64, len(self._owners) // 4)
            self._codes = np.pad(self._codes, ((0, extra_count), (0, 0)))
            self._factors = np.vstack([self._factors, np.full((extra_count, 2), (0, np.inf), np.float32)])
            self._owners += [None] * extra_count
            self._free_rows = list(reversed(range(old_count, old_count + extra_count)))
        row = self._free_rows.pop()
        self._codes[row], step = quantize_vector(convert_to_float32(prototype).mean(axis=0))
        decoded = step * self._codes[row]
        self._factors[row], self._owners[row] = (step, decoded @ decoded), (tag_id, prototype)
        return row

    def remove(self, row: int) -> None:
        self._factors[row], self._owners[row] = (0, np.inf), None
        self._free_rows.append(row)

    def find_nearest(self, mean: Float32Array) -> list[tuple[str, Float32Array]]:
        scores = np.empty(len(self._owners), np.float32)
        _score_rows(self._codes, self._factors, mean, scores)
        rows = np.argpartition(scores, _SHORTLIST_LENGTH - 1)[:_SHORTLIST_LENGTH]
        return [owner for row in sorted(rows.tolist()) if (owner := self._owners[row])]


class PrototypeIndex:
    """Follows the changes of `store`."""

    def __init__(self, store: TagStore, metric: SequenceMetric) -> None:
        self._store, self._metric = store, metric
        self._tables: dict[int, _MeanTable] = {}
        self._rows: dict[str, list[tuple[_MeanTable, int]]] = {}
        self._prototype_count = 0
        store.modified_ids.update(store)
        self._synchronize()

    def count_prototypes(self) -> int:
        self._synchronize()
        return self._prototype_count

    def find_nearest(self, query: Float32Array, unmasked: Float32Array | None = None) -> list[Candidate]:
        """Return the nearest tags, nearest first. `unmasked` is as for `SequenceMetric.measure`."""
        self._synchronize()
        if not self._prototype_count:
            return []
        mean = query.mean(axis=0, dtype=np.float32)
        prefix_mean = mean if unmasked is None else unmasked.mean(axis=0, dtype=np.float32)
        shortlist = [
            entry
            for width, table in self._tables.items()
            for entry in table.find_nearest(prefix_mean[:width] if width < len(mean) else mean)
        ]
        distances = self._metric.measure(query, [prototype for _, prototype in shortlist], unmasked)
        candidates: dict[str, Candidate] = {}
        for row in distances.argsort(kind="stable"):
            tag_id = shortlist[row][0]
            candidates.setdefault(tag_id, Candidate(float(distances[row]), self._store[tag_id]))
        return list(candidates.values())

    def _synchronize(self) -> None:
        for tag_id in sorted(self._store.modified_ids):
            for table, row in self._rows.pop(tag_id, ()):
                table.remove(row)
                self._prototype_count -= 1
            for prototype in self._store[tag_id].centroids if tag_id in self._store else ():
                if (width := prototype.shape[1]) not in self._tables:
                    self._tables[width] = _MeanTable(width)
                table = self._tables[width]
                self._rows.setdefault(tag_id, []).append((table, table.add(tag_id, prototype)))
                self._prototype_count += 1
        self._store.modified_ids.clear()


@kernel
def _score_rows(
    codes: NDArray[np.int8], factors: Float32Array, query: Float32Array, out: Float32Array
) -> None:
    """Write each row's squared distance to `query`, less the squared norm of `query`."""
    for row in range(codes.shape[0]):
        product = np.float32(0)
        for column in range(min(codes.shape[1], len(query))):
            product += np.float32(codes[row, column]) * query[column]
        out[row] = factors[row, 1] - 2 * factors[row, 0] * product
