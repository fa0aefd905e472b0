"""Turns a clip into search queries."""

from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.errors import SourceError
from streamseg.retrieval.by_example import Query
from streamseg.workflows.learn import extract_shots


def describe_clip(source: Source, settings: Settings) -> list[Query]:
    """Return one query for each shot of `source`."""
    if not (shots := extract_shots(source, settings)):
        raise SourceError(f"{source.display} contains no frame to search for")
    return [Query(shot.sequence, shot.start_time) for shot in shots]
