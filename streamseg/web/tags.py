"""The routes that list and edit tags, and serve their thumbnails. See docs/reference/http.md."""

from collections.abc import Sequence
from typing import Annotated, Protocol

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamseg.core.stats import StreamStats
from streamseg.core.tag_edits import MergeTag, MoveShot, RenameTag, StreamEdit, TagEdit, UnmergeTag
from streamseg.core.tag_summaries import select_largest_tags
from streamseg.core.tags import Tag
from streamseg.errors import UsageError
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags import queries
from streamseg.web.routing import (
    build_jpeg_response,
    build_json_response,
    build_route,
    get_stream_name,
    list_stream_filters,
    read_json_body,
)
from streamseg.web.tag_gallery import CODEBOOK_PREFIXES, TagGalleryApi


class TagService(Protocol):
    """The methods of the running service that the tag routes call."""

    def list_stats(self) -> list[StreamStats]: ...

    def list_codebook_tags(self, stream: str) -> Sequence[Tag]: ...

    def edit_stream(self, stream: str, edit: StreamEdit) -> str: ...


class _TagEditRequest(msgspec.Struct, forbid_unknown_fields=True):
    name: str | msgspec.UnsetType | None = msgspec.UNSET
    into: str | None = None
    unmerge: bool = False


class _ShotMoveRequest(msgspec.Struct, forbid_unknown_fields=True):
    tag: str | None


class _TagListQuery(msgspec.Struct):
    top: Annotated[int, msgspec.Meta(ge=1)] | None = None


class TagApi:
    def __init__(self, service: TagService, state_store: StateStore) -> None:
        self._service, self._state_store = service, state_store

    def build_routes(self) -> list[Route]:
        stream_path = "/api/streams/{stream}"
        return [
            *TagGalleryApi(self._state_store, self._service.list_codebook_tags).build_routes(),
            build_route("/api/tags", self._list_tags),
            build_route(f"{stream_path}/tags/{{tag}}.jpg", self._get_tag_thumbnail),
            build_route(f"{stream_path}/tags/{{tag}}", self._edit_tag, "POST"),
            build_route(f"{stream_path}/shots/{{shot:int}}", self._move_shot, "POST"),
        ]

    async def _get_tag_thumbnail(self, request: Request) -> Response:
        stream, id = get_stream_name(request), request.path_params["tag"]
        return build_jpeg_response(await run_in_threadpool(self._read_thumbnail, stream, id))

    def _read_thumbnail(self, stream: str, id: str) -> bytes:
        if id.startswith(CODEBOOK_PREFIXES):
            return next(
                (tag.thumbnail for tag in self._service.list_codebook_tags(stream) if tag.id == id), b""
            )
        return self._state_store.read(queries.read_tag_thumbnail, stream, id)

    async def _list_tags(self, request: Request) -> Response:
        query = msgspec.convert(dict(request.query_params), _TagListQuery, strict=False)
        streams = list_stream_filters(request) or [stats.name for stats in self._service.list_stats()]
        return await run_in_threadpool(self._build_tag_list, streams, query.top)

    def _build_tag_list(self, streams: list[str], top: int | None) -> Response:
        tags, total_count = [], 0
        for stream in streams:
            summaries = self._state_store.read(queries.read_tag_summaries, stream)
            total_count += len(summaries)
            largest_ids = {tag.id for tag in select_largest_tags(summaries, top)} if top else None
            tags += [
                {
                    "stream": stream,
                    "id": tag.id,
                    "name": tag.name,
                    "count": tag.total_count,
                    "picture": tag.has_thumbnail,
                    "merged": tag.merged_ids,
                }
                for tag in summaries
                if largest_ids is None or tag.name or tag.id in largest_ids
            ]
        return build_json_response({"tags": tags, "total": total_count})

    async def _edit_tag(self, request: Request) -> Response:
        id, body = request.path_params["tag"], await read_json_body(request, _TagEditRequest)
        edits: list[TagEdit] = [UnmergeTag(id)] if body.unmerge else []
        if body.name is not msgspec.UNSET:
            edits.append(RenameTag(id, body.name))
        if body.into is not None:
            edits.append(MergeTag(id, body.into))
        if len(edits) != 1:
            raise UsageError("the request must contain exactly one of name, into and unmerge")
        await run_in_threadpool(self._service.edit_stream, get_stream_name(request), edits[0])
        return build_json_response({})

    async def _move_shot(self, request: Request) -> Response:
        body = await read_json_body(request, _ShotMoveRequest)
        edit = MoveShot(min(request.path_params["shot"], 1 << 62), body.tag)
        id = await run_in_threadpool(self._service.edit_stream, get_stream_name(request), edit)
        return build_json_response({"tag": id})
