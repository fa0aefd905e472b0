"""Decides which moving object of an incident is classified, and when."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from streamseg.analysis.detectors.activity.detector import MovingObject
from streamseg.core.events import Region

MAX_BURST_COUNT = 6
_REFILL_SECONDS = 10.0  # for one further attempt
_MIN_INTERVAL_SECONDS = 0.5
_MAX_EDGE_DELAY_SECONDS = 1.0
_EDGE_MARGIN = 0.005
_MAX_OBJECT_ATTEMPT_COUNT = 4
_GROWTH_RATIO = 1.6
_RETRY_SECONDS = 2.0  # for an object that has no label yet


class _ObjectHistory(NamedTuple):
    first_time: float
    attempt_count: int = 0
    attempt_time: float = -math.inf
    area: float = 0.0
    was_at_edge: bool = False


class AttemptScheduler:
    """A token bucket bounds the attempts of one incident."""

    def __init__(self, now: float) -> None:
        self._histories: dict[int, _ObjectHistory] = {}
        self._labelled_ids: set[int] = set()
        self._token_count, self._refill_time = float(MAX_BURST_COUNT), now
        self._start_time, self._attempt_time = now, -math.inf

    def is_overdue(self, now: float) -> bool:
        """Whether the incident's first attempt must not be postponed any longer."""
        return self._attempt_time == -math.inf and now - self._start_time >= _MAX_EDGE_DELAY_SECONDS

    def mark_labelled(self, object_id: int) -> None:
        self._labelled_ids.add(object_id)

    def is_labelled(self, object_id: int) -> bool:
        return object_id in self._labelled_ids

    def select_object(self, objects: Sequence[MovingObject], now: float) -> MovingObject | None:
        """Return the object to classify now, if any. Call `record_attempt` for it."""
        if objects:
            self._histories = {o.id: self._histories.get(o.id) or _ObjectHistory(now) for o in objects}
            self._labelled_ids &= self._histories.keys()
        self._token_count = min(
            MAX_BURST_COUNT, self._token_count + (now - self._refill_time) / _REFILL_SECONDS
        )
        self._refill_time = now
        if self._token_count < 1 or now - self._attempt_time < _MIN_INTERVAL_SECONDS:
            return None
        return min(
            (o for o in objects if self._is_due(o, now)),
            key=lambda o: (self._histories[o.id].attempt_count, -_compute_area(o.region)),
            default=None,
        )

    def record_attempt(self, moving_object: MovingObject, now: float) -> None:
        history, region = self._histories.get(moving_object.id) or _ObjectHistory(now), moving_object.region
        self._histories[moving_object.id] = _ObjectHistory(
            history.first_time, history.attempt_count + 1, now, _compute_area(region), _is_at_edge(region)
        )
        self._token_count, self._attempt_time = self._token_count - 1, now

    def _is_due(self, moving_object: MovingObject, now: float) -> bool:
        history, is_at_edge = self._histories[moving_object.id], _is_at_edge(moving_object.region)
        if not history.attempt_count:
            return not is_at_edge or now - history.first_time >= _MAX_EDGE_DELAY_SECONDS
        return history.attempt_count < _MAX_OBJECT_ATTEMPT_COUNT and (
            (history.was_at_edge and not is_at_edge)
            or _compute_area(moving_object.region) >= _GROWTH_RATIO * history.area
            or (
                moving_object.id not in self._labelled_ids
                and now - history.attempt_time >= _RETRY_SECONDS * history.attempt_count
            )
        )


def _compute_area(region: Region) -> float:
    return (region[2] - region[0]) * (region[3] - region[1])


def _is_at_edge(region: Region) -> bool:
    return min(region[:2]) < _EDGE_MARGIN or max(region[2:]) > 1 - _EDGE_MARGIN
