"""Applies a stream's later `tag.*` events to its earlier shots. web/static/history.js does the same."""

from collections.abc import Iterable

from msgspec.structs import replace

from streamseg.core.events import (
    Event,
    Segment,
    ShotEnd,
    ShotTag,
    TagDelete,
    TagMerge,
    TagMove,
    TagName,
    TagUnmerge,
    WindowSegments,
)
lazy from streamseg.core.tag_summaries import TagSummary


class TagHistory:
    """Call `apply_event` for all events in order; then `update_event` gives each its current tag and name."""

    def __init__(self) -> None:
        self.names: dict[str, str | None] = {}
        self._merge_targets: dict[str, str] = {}
        self._shot_tags: dict[int, str] = {}
        self._deleted_ids: set[str] = set()

    def apply_event(self, event: Event) -> None:
        match event:
            case TagMerge():
                self._add_merge(event.tag, event.into)
                self._set_name(event.into, event.name)
            case TagUnmerge():
                self._merge_targets.pop(event.tag, None)
                self._shot_tags.update(dict.fromkeys(event.shots, event.tag))
                self._set_name(event.tag, event.name)
            case TagMove():
                self._shot_tags[event.shot] = event.tag
                self._set_name(event.tag, event.name)
            case TagDelete():
                self._deleted_ids.add(event.tag)
            case TagName():
                self.names[event.tag] = event.name
            case ShotEnd(tag=str(tag)):
                self._set_name(tag, event.name)

    def apply_summaries(self, summaries: Iterable[TagSummary]) -> None:
        """Stored tags override the events, which a version 1 journal lacks for command-line edits."""
        for summary in summaries:
            self.names[summary.id] = summary.name
            self._merge_targets.pop(summary.id, None)
            for merged_id in summary.merged_ids:
                self._add_merge(merged_id, summary.id)

    def get_shot_tag(self, event: ShotTag | ShotEnd) -> str | None:
        """Return the tag of the event's shot after moves, before merges."""
        return self._shot_tags.get(event.shot, event.tag)

    def update_event[EventType: Event](self, event: EventType) -> EventType:
        """A `tag.*` event keeps its ids, so that the updated events can be applied again."""
        if isinstance(event, ShotTag | ShotEnd):
            tag, name = self._resolve_tag(self.get_shot_tag(event), event.tag, event.name)
            return replace(event, tag=tag, name=name)
        if isinstance(event, WindowSegments):
            return replace(event, segments=[self._update_segment(segment) for segment in event.segments])
        if isinstance(event, TagMerge):
            return replace(event, name=self.names.get(event.into, event.name))
        return event

    def _update_segment(self, segment: Segment) -> Segment:
        label, name = self._resolve_tag(segment.label, segment.label, segment.name)
        return replace(segment, label=label, name=name)

    def _resolve_tag(
        self, id: str | None, published_id: str | None, published_name: str | None
    ) -> tuple[str | None, str | None]:
        if id is None or (id := self._follow_merges(id)) in self._deleted_ids:
            return None, None
        return id, self.names.get(id, published_name if id == published_id else None)

    def _follow_merges(self, id: str) -> str:
        while id in self._merge_targets:
            id = self._merge_targets[id]
        return id

    def _add_merge(self, id: str, into: str) -> None:
        self._merge_targets.pop(id, None)
        if self._follow_merges(into) != id:  # an edited event file may contain a cycle
            self._merge_targets[id] = into

    def _set_name(self, id: str, name: str | None) -> None:
        if name or id in self.names:  # automatic tags are unbounded, so they get no entry
            self.names[id] = name
