"""The thumbnails of a report: from the video file, or else from the journal that stored the events."""

import logging
from collections.abc import Iterable
from pathlib import Path

from streamseg.core.events import Event
from streamseg.errors import SourceError, UsageError
from streamseg.outputs.exports.shots import ShotList
from streamseg.storage.journal.database import get_default_state_directory, open_read_only
from streamseg.storage.tags import queries
from streamseg.workflows.extract import extract_report_images

log = logging.getLogger(__name__)


def load_report_images(
    shot_list: ShotList, events: Iterable[Event], state_directory: Path | None
) -> dict[tuple[str, int], bytes]:
    """Return JPEGs keyed by (stream, shot id). `state_directory` defaults to the user data directory."""
    images: dict[tuple[str, int], bytes] = {}
    try:
        images.update(extract_report_images(shot_list))
    except SourceError as error:
        try:
            stored = _read_stored_thumbnails(
                shot_list, events, state_directory or get_default_state_directory()
            )
        except UsageError as journal_error:
            log.warning("the report lacks thumbnails of %s: %s; %s", shot_list.stream, error, journal_error)
            return images
        return stored | images
    return images


def _read_stored_thumbnails(
    shot_list: ShotList, events: Iterable[Event], state_directory: Path
) -> dict[tuple[str, int], bytes]:
    stream = shot_list.stream
    with open_read_only(state_directory) as connection:
        # Another journal may have a stream of the same name, with the same shot ids.
        state = queries.read_stream_states(connection).get(stream)
        is_same_epoch = state and any(event.epoch == state.epoch for event in events)
        thumbnails = {
            (stream, shot.id): jpeg
            for shot in (shot_list if is_same_epoch else ())
            if shot.id is not None and (jpeg := queries.read_shot_thumbnail(connection, stream, shot.id))
        }
    if not thumbnails:
        raise UsageError(f"the journal in {state_directory} has none for these events")
    return thumbnails
