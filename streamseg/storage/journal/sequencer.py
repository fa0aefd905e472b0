"""The state of each stream as the event log has published it, with rollback to the last commit."""

from collections.abc import Iterable, Mapping
from copy import deepcopy

import msgspec

from streamseg.core.events import Event
from streamseg.core.state import StreamState


class EventSequencer:
    """Appends each event to its stream's `StreamState`, which assigns the published `(epoch, seq)`."""

    def __init__(self, states: Mapping[str, StreamState]) -> None:
        self.states = deepcopy(dict(states))
        # The last committed state of each stream that has changed since. Encoding is faster than deepcopy.
        self._checkpoints: dict[str, bytes] = {}

    def append_events(self, events: Iterable[Event], *, start_new_epochs: bool) -> list[Event]:
        """Return the events with their published `(epoch, seq)`. A new stream keeps that of its first event.

        With `start_new_epochs`, a stream's first event since the last commit starts a new epoch.
        """
        appended = []
        for event in events:
            if (state := self.states.get(event.stream)) is None:
                state = self.states[event.stream] = StreamState(epoch=event.epoch, seq=event.seq)
            if event.stream not in self._checkpoints:
                self._checkpoints[event.stream] = msgspec.msgpack.encode(state)
                if start_new_epochs:
                    state.start_new_epoch()
            appended.append(state.append_event(event))
        return appended

    def get_uncommitted_states(self) -> dict[str, StreamState]:
        return {stream: self.states[stream] for stream in self._checkpoints}

    def mark_committed(self) -> None:
        self._checkpoints.clear()

    def restore_committed_states(self) -> None:
        """Undo every `append_events` call since the last commit."""
        for stream, checkpoint in self._checkpoints.items():
            self.states[stream] = msgspec.msgpack.decode(checkpoint, type=StreamState)
        self._checkpoints.clear()
