"""Tag access for either a codebook file or a state directory. In a state directory, tag ids are STREAM/ID."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from unicodedata import normalize
lazy import sqlite3

from msgspec.structs import replace

from streamseg.core.tag_summaries import TagSummary, summarize_tags
from streamseg.core.tags import Codebook
from streamseg.errors import UsageError
from streamseg.storage.journal.database import get_default_state_directory, open_read_only
from streamseg.storage.state_store import create_empty_codebook
from streamseg.storage.tags import queries
from streamseg.storage.tags.codebook import read_codebook


def read_library(codebook_path: Path | None, state_directory: Path | None, *, shots: bool = True) -> Codebook:
    """Read the codebook file, or else the state directory. Each shot has its tag after all edits."""
    if codebook := _read_selected_codebook(codebook_path, state_directory):
        return codebook
    with _open_state(state_directory) as connection:
        library = create_empty_codebook(connection)
        merge_targets: dict[tuple[str, str | None], str | None] = {}
        for stream in queries.list_tagged_streams(connection):
            for tag in queries.read_stream_tags(connection, stream):
                merge_targets[stream, tag.id] = tag.merged_into
                merged_into = tag.merged_into and f"{stream}/{tag.merged_into}"
                library.tags.append(replace(tag, id=f"{stream}/{tag.id}", merged_into=merged_into))
        library.shots = [
            replace(shot, tag=merge_targets.get((shot.stream, shot.tag)) or shot.tag)
            for shot in (queries.iter_shot_records(connection) if shots else ())
        ]
        return library


def list_tag_summaries(codebook_path: Path | None, state_directory: Path | None) -> list[TagSummary]:
    if codebook := _read_selected_codebook(codebook_path, state_directory):
        return summarize_tags(codebook.tags)
    with _open_state(state_directory) as connection:
        return [
            summary._replace(
                id=f"{stream}/{summary.id}", merged_ids=[f"{stream}/{id}" for id in summary.merged_ids]
            )
            for stream in queries.list_tagged_streams(connection)
            for summary in queries.read_tag_summaries(connection, stream)
        ]


def read_thumbnails(
    codebook_path: Path | None, state_directory: Path | None, summaries: Sequence[TagSummary], limit: int
) -> list[list[bytes]]:
    """Return up to `limit` JPEGs for each tag: its own, then those of shots from its first to its last."""
    thumbnail_lists = []
    if codebook := _read_selected_codebook(codebook_path, state_directory):
        jpegs_by_tag: dict[str | None, list[bytes]] = {tag.id: [tag.thumbnail] for tag in codebook.tags}
        for shot in codebook.shots:
            if shot.thumbnail and shot.tag in jpegs_by_tag:
                jpegs_by_tag[shot.tag].append(shot.thumbnail)
        for summary in summaries:
            own_jpeg, *shot_jpegs = jpegs_by_tag.get(summary.id, [b""])
            thumbnail_lists.append([own_jpeg, *_sample_evenly(shot_jpegs, limit - 1)])
    else:
        with _open_state(state_directory) as connection:
            thumbnail_lists = [_read_stored_thumbnails(connection, summary, limit) for summary in summaries]
    return [list(dict.fromkeys(filter(None, jpegs))) for jpegs in thumbnail_lists]


def resolve_tag_id(summaries: Sequence[TagSummary], reference: str) -> str:
    """`reference` is an id, with or without its stream, or a name."""
    reference = normalize("NFC", reference)
    ids = (id for summary in summaries for id in (summary.id, *summary.merged_ids))
    matches = [id for id in ids if reference in (id, id.rpartition("/")[2])]
    matches = matches or [summary.id for summary in summaries if summary.name == reference]
    if not matches:
        raise UsageError(f"there is no tag {reference!r}")
    if len(matches) > 1:
        raise UsageError(f"{reference!r} is ambiguous: it could be {' or '.join(matches[:3])}")
    return matches[0]


def _read_stored_thumbnails(connection: sqlite3.Connection, summary: TagSummary, limit: int) -> list[bytes]:
    stream, _, id = summary.id.partition("/")
    jpegs = [queries.read_tag_thumbnail(connection, stream, id)]
    if limit > 1:
        ids = [id, *(merged_id.partition("/")[2] for merged_id in summary.merged_ids)]
        row_ids = _sample_evenly(queries.list_shot_rows(connection, stream, ids), limit - 1)
        shots = queries.read_shot_rows(connection, row_ids)
        jpegs += [queries.read_shot_thumbnail(connection, stream, shot.shot) for shot in shots]
    return jpegs


def _sample_evenly[Item](items: list[Item], count: int) -> list[Item]:
    """The first item is sampled last, because it usually is the tag's own thumbnail."""
    if len(items) <= count:
        return items
    return [items[(index + 1) * (len(items) - 1) // count] for index in range(count)]


def _read_selected_codebook(codebook_path: Path | None, state_directory: Path | None) -> Codebook | None:
    if codebook_path and state_directory:
        raise UsageError("give --codebook or --state, not both")
    return read_codebook(codebook_path) if codebook_path else None


def _open_state(state_directory: Path | None) -> AbstractContextManager[sqlite3.Connection]:
    return open_read_only(state_directory or get_default_state_directory())
