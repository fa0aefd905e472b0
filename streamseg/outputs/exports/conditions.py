"""The conditions of one run, with each start paired with its end."""

from collections.abc import Iterable
from typing import NamedTuple

from streamseg.core.events import (
    ConditionEnd,
    ConditionLabel,
    ConditionStart,
    Event,
    FramePosition,
    get_event_position,
)


class Condition(NamedTuple):
    """`reason` is that of the `condition.end`, or "open" without one. `area` and `score` are the peak's."""

    name: str
    zone: str | None
    start: FramePosition
    end: FramePosition
    reason: str | None
    area: float | None
    score: float | None
    labels: tuple[str, ...] = ()


def pair_conditions(events: Iterable[Event], first: FramePosition, last: FramePosition) -> list[Condition]:
    """Return the conditions by start time. `first` replaces a missing start, and `last` a missing end."""
    conditions: list[Condition] = []
    open_indices: dict[tuple[str, str | None], int | None] = {}
    for event in events:
        if not isinstance(event, ConditionStart | ConditionLabel | ConditionEnd):
            continue
        key, position = (event.condition, event.zone), get_event_position(event)
        if isinstance(event, ConditionStart):
            open_indices[key] = len(conditions)
            end = last._replace(utc=None)
            conditions.append(Condition(*key, position, end, "open", event.area, event.score))
        elif isinstance(event, ConditionLabel):
            if event.label and (index := open_indices.get(key)) is not None:
                conditions[index] = conditions[index]._replace(
                    labels=(*conditions[index].labels, event.label)
                )
        elif (index := open_indices.get(key)) is not None:
            open_indices[key], started = None, conditions[index]
            conditions[index] = started._replace(
                end=max(position, started.start, key=lambda position: position.time),
                reason=event.reason,
                area=event.area or started.area,
                score=event.score or started.score,
            )
        else:  # only a key's first event can end a condition that precedes the events
            start = position if key in open_indices else first._replace(utc=None)
            open_indices[key] = None
            conditions.append(Condition(*key, start, position, event.reason, event.area, event.score))
    return sorted(conditions, key=lambda condition: condition.start.time)
