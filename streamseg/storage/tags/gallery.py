"""Queries for the tag gallery: one stream's tags and text labels with their totals, and their shots."""

import sqlite3
from collections.abc import Iterable

import msgspec

from streamseg.core.tags import ShotRecord, Tag
from streamseg.storage.tags.queries import read_shot_rows

_LEARNED_TAGS_SQL = """
SELECT id, name, count, air_seconds, seen, has_thumbnail, merged_into,
    (SELECT coalesce(max(rowid), 0) FROM shots WHERE stream = :stream AND tag = tag_summaries.id)
FROM tag_summaries WHERE stream = :stream AND id >= :prefix AND id < char(unicode(:prefix) + 1)
"""
_TOTALS_SQL = "count(*), total(end_time - start_time), max(shots.rowid), shots.shot"
_LABELLED_SHOTS_SQL = "shot_annotations JOIN shots USING (stream, shot) WHERE stream = :stream"
_TAGGED_SHOTS_SQL = """
shots INDEXED BY shots_by_tag WHERE stream = :stream AND tag IN (
    SELECT :id UNION SELECT id FROM tag_summaries WHERE stream = :stream AND merged_into = :id
)
"""


class GalleryTag(msgspec.Struct, gc=False):
    """The totals include the tags in `merged_ids`. The `id` of a text label is its text."""

    id: str
    name: str | None
    count: int = 0
    air_seconds: float = 0.0
    recency: tuple[int, int] = (0, 0)
    """The row id of its newest stored shot, then `Tag.last_use_index`, for the tags that have none."""
    has_thumbnail: bool = False
    thumbnail_shot: int | None = None
    """The shot whose thumbnail represents a text label."""
    merged_ids: tuple[str, ...] = ()


def read_learned_tags(connection: sqlite3.Connection, stream: str, prefix: str) -> list[GalleryTag]:
    """Return the tags whose id starts with the letter `prefix`, and that were not merged away."""
    rows = connection.execute(_LEARNED_TAGS_SQL, {"stream": stream, "prefix": prefix})
    tags, merges = {}, []
    for id, name, count, air_seconds, seen, has_thumbnail, merged_into, row_id in rows:
        tag = GalleryTag(id, name, count, air_seconds, (row_id, seen), bool(has_thumbnail))
        if merged_into:
            merges.append((tag, merged_into))
        else:
            tags[id] = tag
    for tag, merged_into in merges:
        if survivor := tags.get(merged_into):
            survivor.count += tag.count
            survivor.air_seconds += tag.air_seconds
            survivor.recency = max(survivor.recency, tag.recency)
            survivor.merged_ids += (tag.id,)
    return list(tags.values())


def read_codebook_tags(connection: sqlite3.Connection, stream: str, tags: Iterable[Tag]) -> list[GalleryTag]:
    """Return `tags` with the totals of the stream's stored shots, not those of the codebook's footage."""
    gallery = {
        tag.id: GalleryTag(tag.id, tag.name, has_thumbnail=bool(tag.thumbnail))
        for tag in tags
        if not tag.merged_into
    }
    query = f"SELECT tag, {_TOTALS_SQL} FROM shots WHERE stream = ? AND tag GLOB 'c*' GROUP BY tag"
    for id, count, air_seconds, row_id, _ in connection.execute(query, (stream,)):
        if tag := gallery.get(id):
            tag.count, tag.air_seconds, tag.recency = count, air_seconds, (row_id, 0)
    return list(gallery.values())


def read_text_labels(connection: sqlite3.Connection, stream: str) -> list[GalleryTag]:
    query = f"SELECT label, {_TOTALS_SQL} FROM {_LABELLED_SHOTS_SQL} AND label IS NOT NULL GROUP BY label"
    return [
        GalleryTag(label, label, count, air_seconds, (row_id, 0), thumbnail_shot=shot)
        for label, count, air_seconds, row_id, shot in connection.execute(query, {"stream": stream})
    ]


def list_tag_prefixes(connection: sqlite3.Connection, stream: str) -> set[str]:
    """Return the first letters of the ids that the stream has allocated."""
    rows = connection.execute("SELECT prefix FROM founded WHERE stream = ?", (stream,))
    return {prefix for (prefix,) in rows}


def has_text_labels(connection: sqlite3.Connection, stream: str) -> bool:
    query = "SELECT 1 FROM shot_annotations WHERE stream = ? AND label IS NOT NULL"
    return connection.execute(query, (stream,)).fetchone() is not None


def read_shot_page(
    connection: sqlite3.Connection, stream: str, id: str, before: int, limit: int, *, is_label: bool
) -> tuple[list[ShotRecord], int | None]:
    """Return the newest shots of a tag or text label below the row id `before`, and the next `before`."""
    source = f"{_LABELLED_SHOTS_SQL} AND label = :id" if is_label else _TAGGED_SHOTS_SQL
    query = f"SELECT shots.rowid FROM {source} AND shots.rowid < :before ORDER BY 1 DESC LIMIT :limit + 1"
    rows = connection.execute(query, {"stream": stream, "id": id, "before": before, "limit": limit})
    row_ids = [row_id for (row_id,) in rows]
    return read_shot_rows(connection, row_ids[:limit]), row_ids[limit - 1] if len(row_ids) > limit else None
