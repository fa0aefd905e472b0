"""Applies a user's edit to a running pipeline or to the stored state, and creates its events."""

import time

from streamseg.analysis.detectors.tampering_state import STATE_NAME, TamperingState
from streamseg.core.changes import DetectorState
from streamseg.core.state import StreamState
from streamseg.core.tag_edits import (
    AcceptView,
    DeleteTag,
    MergeTag,
    MoveShot,
    RenameTag,
    StreamEdit,
    UnmergeTag,
)
from streamseg.core.tags import SHOT_TAG_PREFIX, EventBatch, TagStore
from streamseg.errors import UsageError
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags import queries
lazy from streamseg.analysis.pipeline import AnalysisPipeline
lazy from streamseg.runtime.dispatcher import Dispatcher
lazy from streamseg.runtime.streams.session import AnalysisSession
lazy from streamseg.runtime.streams.shot_moving import move_shot


def edit_tags(session: AnalysisSession, dispatcher: Dispatcher, edit: StreamEdit) -> str:
    """Block until `edit` is applied and committed. Returns the id of the edited tag, if any."""
    assert session.store
    with session.lock:
        pipeline = session.pipeline
        if not pipeline or isinstance(edit, MoveShot | UnmergeTag):
            dispatcher.flush()  # the edit reads the store
        id, batch = create_edit_batch(session.store, session.source.name, session.state, edit, pipeline)
        batch.changes[:0] = session.create_batch([]).changes
        dispatcher.put(batch)
        if not pipeline:
            dispatcher.flush()  # under the lock, or a new pipeline could load the tags without this edit
    dispatcher.flush()
    return id


def create_edit_batch(
    store: StateStore,
    stream: str,
    state: StreamState,
    edit: StreamEdit,
    pipeline: AnalysisPipeline | None = None,
) -> tuple[str, EventBatch]:
    """Apply `edit` to the tags of `pipeline`, or else to a copy of those in `store`. Advances `state`."""
    if isinstance(edit, AcceptView):
        return "", _create_acceptance_batch(store, stream, pipeline)
    prefix = SHOT_TAG_PREFIX if isinstance(edit, MoveShot) else edit.id[:1]
    tags = pipeline.get_tag_store(prefix) if pipeline else None
    if tags is None:
        stored = store.load_tags(stream)
        tags = TagStore(stored.filter_tags(prefix), stored.last_numbers.get(prefix, 0))
    if isinstance(edit, MoveShot):
        id = move_shot(tags, store, stream, edit)
    else:
        id, shots = edit.id, []
        if isinstance(edit, UnmergeTag) and id in tags:
            shots = store.read(queries.list_shot_numbers, stream, [tag.id for tag in tags.list_group(id)])
        apply_edit(tags, edit, shots)
    position = state.end
    if pipeline:
        pipeline.schedule_rematch()
        position = max(position, pipeline.end, key=lambda candidate: candidate.frame)
    position = position._replace(utc=position.utc and time.time())
    events = [
        state.create_event(stream, event_type, position, **fields)
        for event_type, fields in tags.take_events()
    ]
    return id, EventBatch(stream, events, [*tags.take_changes()])


def apply_edit(tags: TagStore, edit: RenameTag | MergeTag | UnmergeTag | DeleteTag, shots: list[int]) -> None:
    """`shots` are the numbers of the shots that an `UnmergeTag` returns."""
    match edit:
        case RenameTag():
            tags.rename(edit.id, edit.name)
        case MergeTag():
            tags.merge(edit.id, edit.into)
        case UnmergeTag():
            tags.unmerge(edit.id, shots)
        case DeleteTag():
            tags.delete(edit.id)


def _create_acceptance_batch(store: StateStore, stream: str, pipeline: AnalysisPipeline | None) -> EventBatch:
    """Without a `pipeline`, the stream's next run ends the stored fault."""
    if pipeline:
        return EventBatch(stream, pipeline.accept_view(), pipeline.take_changes())
    if not (data := store.load_detector_states(stream).get(STATE_NAME)):
        raise UsageError(f"there is no live camera {stream[:80]!r} with a stored reference view")
    state = TamperingState(fault=TamperingState.decode(data).fault, is_accepted=True)
    return EventBatch(stream, [], [DetectorState(STATE_NAME, state.encode())])
