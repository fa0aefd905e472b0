"""Crash recovery: closes the streams that a previous process left open."""

from collections.abc import Iterator, Mapping

from streamseg.core.events import FramePosition, StreamEnd
from streamseg.core.state import StreamState
lazy from streamseg.core.tags import EventBatch


def close_crashed_streams(states: Mapping[str, StreamState]) -> Iterator[EventBatch]:
    """Yield the closing events of each stream whose last stored event is not `stream.end`."""
    for stream, state in states.items():
        if not state.has_ended:
            events = state.close_interrupted(stream)
            state.end = _get_crash_position(state)  # the next run measures its downtime from here
            events.append(
                state.create_event(stream, StreamEnd, state.end, reason="failed", detail="the process died")
            )
            yield EventBatch(stream, events)


def _get_crash_position(state: StreamState) -> FramePosition:
    """A live stream's time advances until its last heartbeat, also while no frame arrives."""
    end, utc = state.end, state.heartbeat_utc
    if utc and end.utc and utc > end.utc:
        return FramePosition(end.frame, round(end.time + utc - end.utc, 6), utc)
    return end
