"""The inference results of each tag's shots, which later shots of the tag reuse if they agree."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from streamseg.core.text_model import Classification
from streamseg.imaging.downscaling import Float32Array

_MIN_RESULT_COUNT = 3
_MAX_RESULT_COUNT = 6
_MIN_SIMILARITY = 0.85  # the embedding is reused too, so equal labels do not suffice
_MAX_REUSE_COUNT = 9  # then an inference checks that the tag still shows the same
_MAX_TAG_COUNT = 256


class ShotResult(NamedTuple):
    vector: Float32Array
    classification: Classification


@dataclass(slots=True)
class _Entry:
    results: deque[ShotResult] = field(default_factory=lambda: deque(maxlen=_MAX_RESULT_COUNT))
    reuse_count: int = 0


class TagLabelCache:
    """Evicts the least recently used tag."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    def add_result(self, tag: str, result: ShotResult) -> None:
        entry = self._entries[tag] = self._entries.pop(tag, _Entry())
        entry.results.append(result)
        entry.reuse_count = 0
        if len(self._entries) > _MAX_TAG_COUNT:
            del self._entries[next(iter(self._entries))]

    def reuse_result(self, tag: str | None) -> ShotResult | None:
        """Return the newest result of `tag`, or None if the shot needs an inference."""
        if tag is None or not (entry := self._entries.get(tag)):
            return None
        newest = entry.results[-1]
        is_unanimous = all(
            result.classification.label == newest.classification.label
            and result.vector @ newest.vector >= _MIN_SIMILARITY
            for result in entry.results
        )
        if (
            not is_unanimous
            or len(entry.results) < _MIN_RESULT_COUNT
            or entry.reuse_count >= _MAX_REUSE_COUNT
        ):
            return None
        entry.reuse_count += 1
        self._entries[tag] = self._entries.pop(tag)
        return newest
