"""`analyze`: runs the complete pipeline on one source, and yields its events."""

import os
from collections.abc import Iterator
from typing import Any

from streamseg.core.events import Event
from streamseg.core.settings import Settings
from streamseg.core.sources import Source, parse_source
from streamseg.errors import UsageError
from streamseg.runtime.resources import create_background_pool, get_cpu_count
from streamseg.runtime.streams.worker import StreamWorker


def analyze(source: str | os.PathLike[str], *, stream: str | None = None, **settings: Any) -> Iterator[Event]:
    """Iterate over the events of one file or URL. A live source is reconnected until you stop iterating.

    Args:
        source: A path, a URL, or "-" for standard input.
        stream: The name in the events; by default it is derived from `source`.
        settings: The fields of `Settings`, such as `profile="camera"`.

    Raises:
        SourceError: The source failed or was read only in part; the preceding events come first.
        UsageError: The stream name or a setting is invalid. Raised before iteration.
    """
    return _iter_events(*parse_arguments(source, stream, settings))


def parse_arguments(
    source: str | os.PathLike[str], stream: str | None, settings: dict[str, Any]
) -> tuple[Source, Settings]:
    parsed_source, validated = parse_source(source, stream), Settings().updated(**settings)
    if validated.record:
        raise UsageError("record needs a state directory: use `streamseg run --record --state DIR`")
    return parsed_source, validated


def _iter_events(source: Source, settings: Settings) -> Iterator[Event]:
    with create_background_pool() as executor:
        for batch in StreamWorker(source, settings, executor, threads=get_cpu_count()).iter_batches():
            yield from batch.events
