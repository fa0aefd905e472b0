"""Tags as lists show them, which can be read without decoding their sequences."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

lazy from streamseg.core.tags import Tag


class TagSummary(NamedTuple):
    """A tag without its sequences. `total_count` includes the tags in `merged_ids`."""

    id: str
    name: str | None
    total_count: int
    has_thumbnail: bool
    merged_ids: Sequence[str] = ()


type TagRow = tuple[str, str | None, int, str | None, bool]
"""A tag's id, name, count, `merged_into` and whether it has a thumbnail."""


def create_tag_row(tag: Tag) -> TagRow:
    return tag.id, tag.name, tag.count, tag.merged_into, bool(tag.thumbnail)


def summarize_tags(tags: Iterable[Tag]) -> list[TagSummary]:
    return summarize_tag_rows([create_tag_row(tag) for tag in tags])


def summarize_tag_rows(rows: Sequence[TagRow]) -> list[TagSummary]:
    """Return the tags that were not merged away."""
    counts: Counter[str] = Counter()
    merged_ids: dict[str, list[str]] = {}
    for id, _, count, merged_into, _ in rows:
        counts[merged_into or id] += count
        if merged_into:
            merged_ids.setdefault(merged_into, []).append(id)
    return [
        TagSummary(id, name, counts[id], bool(has_thumbnail), merged_ids.get(id, ()))
        for id, name, _, merged_into, has_thumbnail in rows
        if not merged_into
    ]


def select_largest_tags(summaries: Iterable[TagSummary], count: int) -> list[TagSummary]:
    return sorted(summaries, key=lambda summary: -summary.total_count)[:count]
