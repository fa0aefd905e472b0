"""`shots`: analyses one file, and returns a record for each shot."""

import logging
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamseg.core.events import ShotEnd, ShotLabel, ShotStart, StreamEnd
from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.core.tag_history import TagHistory
from streamseg.core.tags import EventBatch, ShotRecord
from streamseg.errors import SourceError, UsageError
from streamseg.imaging.downscaling import Float32Array
from streamseg.runtime.resources import create_background_pool, get_cpu_count
from streamseg.runtime.streams.worker import StreamWorker
from streamseg.workflows.analyze import parse_arguments

log = logging.getLogger(__name__)


class Shot(NamedTuple):
    """One shot. Its end is one past its last frame. pandas uses the field names as column names."""

    stream: str
    shot: int
    start_frame: int
    end_frame: int
    start_time: float
    end_time: float
    duration: float
    start_timecode: str
    end_timecode: str
    pts: int | None
    transition: str
    transition_frames: int
    confidence: float
    tag: str | None
    name: str | None
    sequence: Float32Array | None
    """The descriptor's vectors: (regions, dimensions). None if the descriptor raised on every frame."""
    label: str | None = None
    label_score: float | None = None


def shots(source: str | os.PathLike[str], *, stream: str | None = None, **settings: Any) -> list[Shot]:
    """Return the shots of a file, with their tags after all merges. The arguments are those of `analyze`.

    A damaged file gives the shots that were read, and a logged warning.

    Raises:
        SourceError: No frame of the source could be read.
        UsageError: The source is live, or the stream name or a setting is invalid.
    """
    history = TagHistory()
    starts, ends, sequences = dict[int, ShotStart](), list[ShotEnd](), dict[int, Float32Array]()
    labels: dict[int, ShotLabel] = {}
    parsed_source, validated = parse_arguments(source, stream, settings)
    for batch in iter_readable_batches(parsed_source, validated.updated(thumbnails=False), get_cpu_count()):
        sequences |= {shot.shot: shot.sequence for shot in batch.changes if isinstance(shot, ShotRecord)}
        for event in batch.events:
            history.apply_event(event)
            if isinstance(event, ShotStart):
                starts[event.shot] = event
            elif isinstance(event, ShotLabel):
                labels[event.shot] = event
            elif isinstance(event, ShotEnd):
                ends.append(event)
    return [
        _create_shot(
            starts[end.shot], history.update_event(end), sequences.get(end.shot), labels.get(end.shot)
        )
        for end in ends
    ]


def iter_file_batches(source: Source, settings: Settings, thread_count: int) -> Iterator[EventBatch]:
    """Yield the events and tag changes of `source`. Raises UsageError if it is live."""
    with create_background_pool() as executor:
        worker = StreamWorker(source, settings, executor, threads=thread_count, record_changes=True)
        if worker.is_live():
            raise UsageError(f"{source.display} is live; record a part of it first")
        yield from worker.iter_batches()


def iter_readable_batches(source: Source, settings: Settings, thread_count: int) -> Iterator[EventBatch]:
    """Like `iter_file_batches`, but a source that was read in part gives a warning instead of an error."""
    has_ended = False
    try:
        for batch in iter_file_batches(source, settings, thread_count):
            has_ended |= any(isinstance(event, StreamEnd) for event in batch.events)
            yield batch
    except SourceError as error:
        if not has_ended:
            raise
        log.warning("%s; using the part that was read", error)


def _create_shot(
    start: ShotStart, end: ShotEnd, sequence: Float32Array | None, label: ShotLabel | None
) -> Shot:
    return Shot(
        stream=start.stream,
        shot=start.shot,
        start_frame=start.frame,
        end_frame=end.frame,
        start_time=start.time,
        end_time=end.time,
        duration=round(end.time - start.time, 6),
        start_timecode=start.timecode,
        end_timecode=end.timecode,
        pts=start.pts,
        transition=start.transition,
        transition_frames=start.transition_frames,
        confidence=start.confidence,
        tag=end.tag,
        name=end.name,
        sequence=sequence,
        label=label.label if label else None,
        label_score=label.score if label else None,
    )
