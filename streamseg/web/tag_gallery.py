"""The routes that sort, search and page one stream's tags, and page a tag's shots."""

import sqlite3
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Annotated, Literal
from unicodedata import normalize
from urllib.parse import quote

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamseg.core.events import Offset
from streamseg.core.tags import Tag
from streamseg.errors import UsageError
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags import gallery
from streamseg.storage.tags.gallery import GalleryTag
from streamseg.web.routing import build_json_response, build_route, get_stream_name

CODEBOOK_PREFIXES = ("c", "l")
_PREFIX_BY_KIND = frozendict(shot="t", activity="a", scene="s")
_SORT_KEYS = frozendict(
    count=attrgetter("count", "recency"), air_time=attrgetter("air_seconds"), recency=attrgetter("recency")
)
_SHOT_FIELDS = ("shot", "start_time", "end_time", "utc")
_Limit = Annotated[int, msgspec.Meta(ge=1, le=500)]


class _GalleryQuery(msgspec.Struct):
    kind: Literal["shot", "codebook", "text", "activity", "scene"] = "shot"
    sort: Literal["count", "air_time", "recency"] = "count"
    text: str = ""
    id: str | None = None
    fold: bool = False
    offset: Offset = 0
    limit: _Limit = 60


class _ShotQuery(msgspec.Struct):
    tag: str | None = None
    label: str | None = None
    before: Offset = (1 << 53) - 1
    limit: _Limit = 60


class TagGalleryApi:
    def __init__(self, store: StateStore, list_codebook_tags: Callable[[str], Sequence[Tag]]) -> None:
        self._store, self._list_codebook_tags = store, list_codebook_tags

    def build_routes(self) -> list[Route]:
        return [
            build_route("/api/streams/{stream}/tags", self._list_tags),
            build_route("/api/streams/{stream}/shots", self._list_shots),
        ]

    async def _list_tags(self, request: Request) -> Response:
        query = msgspec.convert(dict(request.query_params), _GalleryQuery, strict=False)
        return await run_in_threadpool(self._build_tag_page, get_stream_name(request), query)

    def _build_tag_page(self, stream: str, query: _GalleryQuery) -> Response:
        codebook_tags = self._list_codebook_tags(stream)
        with self._store.open_reader() as connection:
            kinds = _list_kinds(connection, stream, has_codebook=bool(codebook_tags))
            if query.kind == "codebook":
                tags = gallery.read_codebook_tags(connection, stream, codebook_tags)
            elif query.kind == "text":
                tags = gallery.read_text_labels(connection, stream)
            else:
                tags = gallery.read_learned_tags(connection, stream, _PREFIX_BY_KIND[query.kind])
        if query.id is not None:
            tags = [tag for tag in tags if query.id == tag.id or query.id in tag.merged_ids]
        if text := normalize("NFC", " ".join(query.text.split())).casefold():
            tags = [tag for tag in tags if text == tag.id or (tag.name and text in tag.name.casefold())]
        is_codebook = query.kind == "codebook"
        unfolded = [tag for tag in tags if tag.count > 1 or tag.name or tag.merged_ids or is_codebook]
        one_off_count = len(tags) - len(unfolded)
        tags = sorted(unfolded if query.fold else tags, key=_SORT_KEYS[query.sort], reverse=True)
        rows = [_describe_tag(stream, tag) for tag in tags[query.offset : query.offset + query.limit]]
        return build_json_response(
            {"tags": rows, "total": len(tags), "one_off_count": one_off_count, "kinds": kinds}
        )

    async def _list_shots(self, request: Request) -> Response:
        query = msgspec.convert(dict(request.query_params), _ShotQuery, strict=False)
        if bool(query.tag) == bool(query.label):
            raise UsageError("the query must contain exactly one of tag and label")
        return await run_in_threadpool(self._build_shot_page, get_stream_name(request), query)

    def _build_shot_page(self, stream: str, query: _ShotQuery) -> Response:
        id = query.tag or query.label or ""
        shots, before = self._store.read(
            gallery.read_shot_page, stream, id, query.before, query.limit, is_label=bool(query.label)
        )
        rows = [{field: getattr(shot, field) for field in _SHOT_FIELDS} for shot in shots]
        return build_json_response({"shots": rows, "before": before})


def _list_kinds(connection: sqlite3.Connection, stream: str, *, has_codebook: bool) -> list[str]:
    prefixes = gallery.list_tag_prefixes(connection, stream)
    is_present = {kind: prefix in prefixes for kind, prefix in _PREFIX_BY_KIND.items()}
    is_present |= {"codebook": has_codebook, "text": gallery.has_text_labels(connection, stream)}
    return [kind for kind in is_present if is_present[kind]]


def _describe_tag(stream: str, tag: GalleryTag) -> dict[str, object]:
    stream_path = f"/api/streams/{quote(stream, safe='')}"
    thumbnail = f"{stream_path}/tags/{tag.id}.jpg" if tag.has_thumbnail else None
    if tag.thumbnail_shot is not None:
        thumbnail = f"{stream_path}/shots/{tag.thumbnail_shot}.jpg"
    return {
        "id": tag.id,
        "name": tag.name,
        "count": tag.count,
        "air_seconds": round(tag.air_seconds, 3),
        "thumbnail": thumbnail,
        "merged": tag.merged_ids,
    }
