"""The state of each stream as the event log has published it, with rollback to the last commit."""

from collections.abc import Iterable, Mapping
from copy import deepcopy

import msgspec

from streamseg.core.changes import Embedding
from streamseg.core.events import ConditionStart, Event
from streamseg.core.incidents import format_incident_id
from streamseg.core.state import StreamState

_MAX_RENUMBERED_INCIDENT_COUNT = 4096


class EventSequencer:
    """Appends each event to its stream's `StreamState`, which assigns the published `(epoch, seq)`."""

    def __init__(self, states: Mapping[str, StreamState]) -> None:
        self.states = deepcopy(dict(states))
        # The last committed state of each stream that has changed since. Encoding is faster than deepcopy.
        self._checkpoints: dict[str, bytes] = {}
        self._published_incident_ids: dict[tuple[str, str | None], str] = {}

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
            appended.append(published := state.append_event(event))
            if isinstance(published, ConditionStart) and isinstance(event, ConditionStart):
                self._record_incident_id(event, published)
        return appended

    def translate_change[Change](self, stream: str, change: Change) -> Change:
        """Give an embedding its incident's published id, which differs after a write error."""
        if isinstance(change, Embedding) and (
            id := self._published_incident_ids.get((stream, change.incident))
        ):
            return msgspec.structs.replace(change, incident=id)
        return change

    def _record_incident_id(self, original: ConditionStart, published: ConditionStart) -> None:
        ids, original_id = self._published_incident_ids, format_incident_id(original)
        if (published_id := format_incident_id(published)) != original_id:
            ids[original.stream, original_id] = published_id
            if len(ids) > _MAX_RENUMBERED_INCIDENT_COUNT:
                del ids[next(iter(ids))]

    def get_uncommitted_states(self) -> dict[str, StreamState]:
        return {stream: self.states[stream] for stream in self._checkpoints}

    def mark_committed(self) -> None:
        self._checkpoints.clear()

    def restore_committed_states(self) -> None:
        """Undo every `append_events` call since the last commit."""
        for stream, checkpoint in self._checkpoints.items():
            self.states[stream] = msgspec.msgpack.decode(checkpoint, type=StreamState)
        self._checkpoints.clear()
