"""Fits a codebook to videos and to directories of named examples."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from streamseg.analysis.tagging.descriptors import load_descriptor, require_same_descriptor
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.analysis.windows.activities import EXAMPLE_ID, select_active_examples
from streamseg.core.settings import Settings
from streamseg.core.sources import Source, parse_source
from streamseg.core.tags import Codebook, ShotRecord, Tag, TagChange, normalize_tag_name
from streamseg.errors import SourceError, UsageError
from streamseg.runtime.resources import get_cpu_count
from streamseg.workflows.codebook_builder import CodebookBuilder, Example
from streamseg.workflows.shots import iter_readable_batches

log = logging.getLogger(__name__)

_IGNORED_SUFFIXES = {".txt", ".md", ".json", ".csv", ".db", ".ini", ".srt", ".vtt", ".xmp", ".pdf"}


class _Label(NamedTuple):
    name: str | None
    is_negative: bool = False


def extract_shots(source: Source, settings: Settings) -> list[ShotRecord]:
    """The shots of a video. A still image has one shot."""
    return [
        change
        for change in _collect_changes(source, settings, get_cpu_count())
        if isinstance(change, ShotRecord)
    ]


def _collect_changes(source: Source, settings: Settings, thread_count: int) -> list[TagChange]:
    batches = iter_readable_batches(source, settings, thread_count)
    return [change for batch in batches for change in batch.changes if isinstance(change, TagChange)]


def learn_codebook(
    inputs: Sequence[str],
    settings: Settings,
    tag_count: int | None = None,
    *,
    negatives: Sequence[tuple[str | None, str]] = (),
    codebook: Codebook | None = None,
) -> tuple[Codebook, bool]:
    """Return a new codebook or the extended `codebook`, and whether every input was read.

    `tag_count` applies to unnamed videos. Each of `negatives` is a name, or None for every name, and the
    file or directory whose shots must not get it.
    """
    descriptor = load_descriptor(settings.descriptor)
    codebook = codebook or Codebook(descriptor=descriptor.name)
    require_same_descriptor(descriptor, codebook)
    codebook.descriptor, codebook.spec = descriptor.name, settings.descriptor
    labelled_sources = [
        (_Label(directory_name and normalize_tag_name(directory_name)), source)
        for location in inputs
        for directory_name, source in _expand_input(location)
    ] + [
        (_Label(None if name is None else normalize_tag_name(name), is_negative=True), source)
        for name, location in negatives
        for _, source in _expand_input(location)
    ]
    results = _analyze_sources([source for _, source in labelled_sources], settings)
    shots_by_label: dict[_Label, list[ShotRecord]] = {}
    activities_by_label: dict[_Label, list[Example]] = {}
    for (label, _), changes in zip(labelled_sources, results, strict=True):
        if shots := [shot for shot in changes or () if isinstance(shot, ShotRecord)]:
            shots_by_label.setdefault(label, []).extend(shots)
        tags = [tag for tag in changes or () if isinstance(tag, Tag) and tag.id == EXAMPLE_ID]
        examples = select_active_examples([(tag.centroids[0], tag.thumbnail) for tag in tags])
        activities_by_label.setdefault(label, []).extend(examples)
    if not shots_by_label:
        raise SourceError("there is nothing to learn from")
    builder = CodebookBuilder(codebook, SequenceMetric.from_descriptor(descriptor, settings.tag_radius))
    unnamed_shots = shots_by_label.pop(_Label(None), [])
    for label, shots in shots_by_label.items():  # the negatives come last, when their names exist
        _add_labelled_examples(builder, label, shots, activities_by_label[label])
    builder.add_unnamed_shots(unnamed_shots, tag_count)
    return builder.build_codebook(), None not in results


def _add_labelled_examples(
    builder: CodebookBuilder, label: _Label, shots: list[ShotRecord], activities: list[Example]
) -> None:
    """Teach `activities` if the profile found any, and otherwise `shots`."""
    if label.is_negative or label.name is None:
        examples = activities or [(shot.sequence, shot.thumbnail) for shot in shots]
        builder.add_negatives("l" if activities else "c", label.name, examples)
    elif activities:
        builder.add_examples("l", label.name, activities)
    else:
        builder.add_named_shots(label.name, shots)


def _analyze_sources(sources: Sequence[Source], settings: Settings) -> list[list[TagChange] | None]:
    """Return the changes of each source, or None for one that could not be read."""
    cpu_count = get_cpu_count()

    def try_analyze(source: Source) -> list[TagChange] | None:
        try:
            return _collect_changes(source, settings, max(1, cpu_count // len(sources)))
        except SourceError as error:
            log.error("%s", error)
            return None

    with ThreadPoolExecutor(cpu_count) as executor:
        return list(executor.map(try_analyze, sources))


def _expand_input(location: str) -> list[tuple[str | None, Source]]:
    """Return (parent directory's name, source) for each file in a directory, or (None, source) for a file."""
    if not Path(location).is_dir():
        return [(None, parse_source(location))]
    files = [
        path
        for path in sorted(Path(location).rglob("*"))
        if path.is_file()
        and path.suffix.lower() not in _IGNORED_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(location).parts)
    ]
    if not files:
        raise UsageError(f"the directory {location} contains no examples")
    return [(path.parent.resolve().name, parse_source(path)) for path in files]
