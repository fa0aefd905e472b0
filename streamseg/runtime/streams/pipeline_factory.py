"""Creates a stream's `AnalysisPipeline` from its settings, its codebook and its stored tags."""

from concurrent.futures import Executor
from functools import lru_cache
from pathlib import Path

import msgspec

from streamseg.analysis.assembly import StreamContext
from streamseg.analysis.jobs import JobRunner
from streamseg.analysis.pipeline import AnalysisPipeline
from streamseg.analysis.tagging.descriptors import load_descriptor, require_same_descriptor
from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.core.state import StreamState
from streamseg.core.tags import Codebook
lazy from streamseg.runtime.streams.references import load_references
lazy from streamseg.storage.state_store import StateStore
lazy from streamseg.storage.tags.codebook import read_codebook


def create_pipeline(
    source: Source,
    settings: Settings,
    executor: Executor,
    *,
    is_live: bool,
    state: StreamState,
    store: StateStore | None,
    record_changes: bool,
    stores_snapshots: bool = False,
    load_tags: bool = True,
    initial_tags: Codebook | None = None,
) -> AnalysisPipeline:
    """The pipeline records tag changes if there is a `store`, or if `record_changes` is set."""
    descriptor = load_descriptor(settings.descriptor)
    codebook = load_codebook_tags(Path(settings.codebook)) if settings.codebook else None
    learned = None
    source_name = str(Path(source.display).absolute()) if source.scheme == "file" else source.display
    if store:
        # A search by example then needs no plugin that only adds a text model to the built-in vectors.
        spec = "builtin" if descriptor.name == load_descriptor("builtin").name else settings.descriptor
        learned = store.ensure_descriptor(descriptor.name, spec)
        require_same_descriptor(descriptor, learned)
        if stored_model := getattr(descriptor, "text_model", None):
            store.record_text_model(stored_model.name, settings.descriptor)
        if load_tags:
            if learned.descriptor != descriptor.name:  # its predecessor's, which cannot read the new tags
                store.set_metadata("descriptor", descriptor.name)
            learned = store.load_tags(source.name, None if is_live else source_name)
    elif record_changes:
        learned = initial_tags or Codebook(descriptor=descriptor.name)
    context = StreamContext(
        runner=JobRunner(executor, not (is_live or settings.realtime)),
        is_live=is_live,
        source=source_name,
        codebook=codebook,
        learned=learned,
        records_examples=record_changes and not store,
        references=load_references(settings.references) if settings.references else None,
        stores_snapshots=stores_snapshots,
        detector_states=store.load_detector_states(source.name) if store and is_live else {},
    )
    return AnalysisPipeline(source.name, settings, context, state)


def load_codebook_tags(path: Path) -> Codebook:
    """Return the codebook without its shots."""
    return _read_codebook_tags(path, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(8)
def _read_codebook_tags(path: Path, mtime_ns: int) -> Codebook:
    """Cached across streams. `mtime_ns` is in the cache key, so a modified file is read again."""
    return msgspec.structs.replace(read_codebook(path), shots=[])
