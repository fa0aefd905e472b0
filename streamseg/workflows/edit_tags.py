"""Tag edits from the command line: in a codebook file, or in a state directory that may be in use."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from streamseg.core.tag_edits import MoveShot, StreamEdit, TagEdit
from streamseg.core.tags import TagStore
from streamseg.errors import UsageError
from streamseg.runtime.streams.tag_editing import apply_edit, create_edit_batch
from streamseg.storage.journal.directory_lock import DirectoryLockedError
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags.codebook import read_codebook, write_codebook
from streamseg.storage.tags.edit_requests import EditRequest

TIMEOUT_SECONDS = 20.0
_POLL_INTERVAL_SECONDS = 0.05


def edit_codebook(path: Path, edit: TagEdit) -> None:
    assert not isinstance(edit, MoveShot)
    codebook = read_codebook(path)
    apply_edit(tags := TagStore(codebook.tags), edit, [])
    codebook.tags = list(tags.values())
    for index, shot in enumerate(codebook.shots):
        id = shot.matched_tag or shot.tag or ""
        if id in tags:
            codebook.shots[index] = replace(shot, tag=tags.resolve(id).id, matched_tag=id)
        elif id in tags.modified_ids:
            codebook.shots[index] = replace(shot, tag=None, matched_tag=None)
    write_codebook(path, codebook)


def edit_state(directory: Path, stream: str, edit: StreamEdit) -> str:
    """Apply `edit`, through the service if one holds the directory's lock. Returns the edited tag's id."""
    with suppress(DirectoryLockedError), closing(StateStore(directory)) as store:
        return _commit_edit(store, stream, edit)
    request, deadline = EditRequest(directory, stream, edit), time.monotonic() + TIMEOUT_SECONDS
    try:
        while not (response := request.take_response()):
            if time.monotonic() > deadline:
                outcome = "try again, or stop it first" if request.withdraw() else "it may still be applied"
                raise UsageError(f"the streamseg that uses {directory} did not confirm the edit; {outcome}")
            time.sleep(_POLL_INTERVAL_SECONDS)
            with suppress(DirectoryLockedError), closing(StateStore(directory)) as store:
                if request.withdraw():  # the service has exited
                    return _commit_edit(store, stream, edit)
                deadline = 0.0
    finally:
        request.withdraw()
    if response.error:
        raise UsageError(response.error)
    return response.tag


def _commit_edit(store: StateStore, stream: str, edit: StreamEdit) -> str:
    event_log = EventLog(store)
    state = event_log.copy_stream_states().get(stream) or event_log.get_stream_state(stream)
    try:
        id, batch = create_edit_batch(store, stream, state, edit)
    except sqlite3.Error as error:
        raise UsageError(f"cannot read the journal: {error}") from None
    event_log.append([batch])
    if event_log.write_error:
        raise UsageError(f"the edit is not stored: {event_log.write_error}")
    return id
