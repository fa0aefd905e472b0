"""What a source reports besides its pictures. The pipeline turns it into events."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from streamseg.core.detector import ConditionChange
from streamseg.core.events import Event, FramePosition, StreamDiscontinuity


class SourceEvent(NamedTuple):
    """An event that has no sequence number yet."""

    event_type: type[Event]
    position: FramePosition
    fields: Mapping[str, Any]


type SourceSignal = SourceEvent | ConditionChange


def create_discontinuity(position: FramePosition, previous_pts: int | None, seconds: float) -> SourceEvent:
    fields = {"previous_pts": previous_pts, "jump": round(seconds, 6)}
    return SourceEvent(StreamDiscontinuity, position, fields)
