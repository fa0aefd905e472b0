"""Crash recovery: closes the streams that a previous process left open."""

from collections.abc import Iterator, Mapping

from streamseg.core.events import StreamEnd
from streamseg.core.state import StreamState
lazy from streamseg.core.tags import EventBatch


def close_crashed_streams(states: Mapping[str, StreamState]) -> Iterator[EventBatch]:
    """Yield the closing events of each stream whose last stored event is not `stream.end`."""
    for stream, state in states.items():
        if not state.has_ended:
            events = state.close_interrupted(stream)
            events.append(
                state.create_event(stream, StreamEnd, state.end, reason="failed", detail="the process died")
            )
            yield EventBatch(stream, events)
