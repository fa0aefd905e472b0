"""The routes that search by text, and by a stored shot. docs/guides/search.md describes them."""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from typing import Annotated
from urllib.parse import quote
lazy import sqlite3

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamseg.core.incidents import format_snapshot_path
from streamseg.storage.incidents.snapshots import read_snapshot
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags.queries import read_shot, read_shot_thumbnail
from streamseg.web.access import build_error_response
from streamseg.web.routing import (
    UnixTime,
    build_json_response,
    build_route,
    get_stream_name,
    list_query_values,
)
lazy from streamseg.core.search_results import SearchResult
lazy from streamseg.retrieval.by_example import search_similar_shots
lazy from streamseg.retrieval.by_text import search_text
lazy from streamseg.storage.archive.embedding_store import EmbeddingStore
lazy from streamseg.storage.archive.shot_stores import JournalStore, ShotFilter

_MAX_PENDING_SEARCH_COUNT = 8


class _SearchQuery(msgspec.Struct):
    text: str = ""
    since: UnixTime = 0.0
    until: UnixTime = math.inf
    max_distance: Annotated[float, msgspec.Meta(ge=0)] = math.inf
    limit: Annotated[int, msgspec.Meta(ge=1, le=200)] = 10


type _Search = Callable[[_SearchQuery, ShotFilter], Response]


class SearchApi:
    """Runs one search at a time, outside the event loop, so that the analysis keeps the other cores."""

    def __init__(self, store: StateStore) -> None:
        self._store = store
        self._lock = asyncio.Lock()
        self._pending_count = 0

    def build_routes(self) -> list[Route]:
        return [
            build_route("/api/search", partial(self._run_search, self._search_text)),
            build_route("/api/streams/{stream}/shots/{shot:streamseg_id}/similar", self._list_similar_shots),
        ]

    async def _list_similar_shots(self, request: Request) -> Response:
        stream, shot = get_stream_name(request), request.path_params["shot"]
        return await self._run_search(partial(self._search_similar_shots, stream, shot), request)

    async def _run_search(self, search: _Search, request: Request) -> Response:
        query = msgspec.convert(dict(request.query_params), _SearchQuery, strict=False)
        shot_filter = ShotFilter(list_query_values(request, "stream"), query.since, query.until)
        if self._pending_count >= _MAX_PENDING_SEARCH_COUNT:
            return build_error_response(503, f"{self._pending_count} searches are pending; retry later")
        self._pending_count += 1
        try:
            async with self._lock:
                if await request.is_disconnected():
                    return build_error_response(503, "the client disconnected")
                return await run_in_threadpool(search, query, shot_filter)
        finally:
            self._pending_count -= 1

    def _search_text(self, query: _SearchQuery, shot_filter: ShotFilter) -> Response:
        store = EmbeddingStore(self._store.open_reader, shot_filter, "the journal")
        return self._build_response(search_text([store], query.text, query.limit, query.max_distance))

    def _search_similar_shots(
        self, stream: str, shot: int, query: _SearchQuery, shot_filter: ShotFilter
    ) -> Response:
        if not (example := self._store.read(read_shot, stream, shot)):
            return build_error_response(404, "shot not found, or not finished")
        store = JournalStore(self._store.open_reader, shot_filter)
        return self._build_response(search_similar_shots(store, example, query.limit, query.max_distance))

    def _build_response(self, results: list[SearchResult]) -> Response:
        rows = [result.to_dict() | self._store.read(_read_image_paths, result) for result in results]
        return build_json_response({"results": rows})


def _read_image_paths(connection: sqlite3.Connection, result: SearchResult) -> dict[str, str | None]:
    stream, shot, incident = result.shot.stream, result.shot.shot, result.incident
    thumbnail = snapshot = None
    if incident and read_snapshot(connection, stream, incident.id, "start"):
        snapshot = format_snapshot_path(stream, incident.id)
    if not incident and read_shot_thumbnail(connection, stream, shot):
        thumbnail = f"/api/streams/{quote(stream, safe='')}/shots/{shot}.jpg"
    return {"thumbnail": thumbnail, "snapshot": snapshot}
