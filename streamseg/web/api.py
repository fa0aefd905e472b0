"""The live page's routes and the JSON API. docs/reference/http.md describes them."""

from typing import Annotated, Protocol

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from streamseg.core.events import Offset, validate_event_types
from streamseg.core.stats import StreamStats
from streamseg.core.tag_edits import AcceptView, StreamEdit
from streamseg.storage.incidents.periodic_thumbnails import list_periodic_snapshots, read_periodic_snapshot
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags import queries
from streamseg.web.access import LOGIN_PATH, AccessPolicy, build_error_response
from streamseg.web.assets import STATIC_DIRECTORY, render_index_page
from streamseg.web.event_stream import iter_server_sent_events
from streamseg.web.routing import (
    build_jpeg_response,
    build_json_response,
    build_route,
    get_stream_name,
    list_stream_filters,
    read_json_body,
)

_COOKIE_MAX_AGE_SECONDS = 400 * 86_400  # long, so that an unattended display stays logged in


class StreamService(Protocol):
    """The methods of the running service that the API calls."""

    def list_stats(self) -> list[StreamStats]: ...

    def has_snapshot(self, stream: str) -> bool: ...

    def get_snapshot(self, stream: str) -> bytes | None: ...

    def edit_stream(self, stream: str, edit: StreamEdit) -> str: ...


class _PageQuery(msgspec.Struct):
    after: Offset = 0
    before: Offset = (1 << 53) - 1
    limit: Annotated[int, msgspec.Meta(ge=1, le=50_000)] = 5000


class _SnapshotQuery(msgspec.Struct):
    after: Annotated[int, msgspec.Meta(ge=-1, le=1 << 53)] = -1


class _LoginRequest(msgspec.Struct):
    token: str


class Api:
    def __init__(
        self, service: StreamService, event_log: EventLog, state_store: StateStore, policy: AccessPolicy
    ) -> None:
        self._service, self._event_log = service, event_log
        self._state_store, self._policy = state_store, policy

    def build_routes(self) -> list[BaseRoute]:
        stream_path = "/api/streams/{stream}"
        return [
            Route("/", lambda _: HTMLResponse(render_index_page())),
            Mount("/static", StaticFiles(directory=str(STATIC_DIRECTORY), check_dir=False)),
            build_route(LOGIN_PATH, self._log_in, "POST"),
            build_route("/api/logout", self._log_out, "POST"),
            build_route("/api/streams", self._list_streams),
            build_route("/api/events", self._subscribe_events),
            build_route(f"{stream_path}/picture.jpg", self._get_snapshot),
            build_route(f"{stream_path}/events", self._list_events),
            build_route(f"{stream_path}/shots/{{shot:streamseg_id}}.jpg", self._get_shot_thumbnail),
            build_route(f"{stream_path}/snapshots", self._list_periodic_snapshots),
            build_route(f"{stream_path}/snapshots/{{frame:streamseg_id}}.jpg", self._get_periodic_snapshot),
            build_route(f"{stream_path}/accept-view", self._accept_view, "POST"),
        ]

    async def _log_in(self, request: Request) -> Response:
        if not self._policy.is_valid_token((await read_json_body(request, _LoginRequest)).token.strip()):
            return build_error_response(401, "wrong token")
        response, is_https = build_json_response({}), request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            *self._policy.cookie, _COOKIE_MAX_AGE_SECONDS, secure=is_https, httponly=True, samesite="strict"
        )
        return response

    async def _log_out(self, request: Request) -> Response:
        await read_json_body(request, dict)
        response = build_json_response({})
        response.delete_cookie(self._policy.cookie[0], httponly=True, samesite="strict")
        return response

    async def _list_streams(self, request: Request) -> Response:
        streams = [self._summarize_stream(stats) for stats in self._service.list_stats()]
        return build_json_response(
            {"journal": self._event_log.journal_id, "has_login": bool(self._policy.token), "streams": streams}
        )

    def _summarize_stream(self, stats: StreamStats) -> dict[str, object]:
        state = self._event_log.get_stream_state(stats.name)
        shot = state.open_shot
        tag = state.tag if shot else None
        return {
            "name": stats.name,
            "live": stats.live,
            "up": stats.up,
            "finished": stats.finished,
            "reason": None if stats.up else state.down_reason or stats.failure,
            "conditions": list(dict.fromkeys(start.condition for start in state.open_conditions)),
            "open_conditions": state.open_conditions.copy(),
            "zones": stats.zones,
            "shot": shot and shot.shot,
            "tag": tag and tag.tag,
            "tag_name": tag and tag.name,
            "time": stats.position,
            "utc": stats.last_frame_utc,
            "delay": stats.delay,
            "picture": self._service.has_snapshot(stats.name),
        }

    async def _get_snapshot(self, request: Request) -> Response:
        return build_jpeg_response(
            await run_in_threadpool(self._service.get_snapshot, get_stream_name(request))
        )

    async def _get_shot_thumbnail(self, request: Request) -> Response:
        stream, shot = get_stream_name(request), request.path_params["shot"]
        return build_jpeg_response(
            await run_in_threadpool(self._state_store.read, queries.read_shot_thumbnail, stream, shot)
        )

    async def _list_periodic_snapshots(self, request: Request) -> Response:
        query = msgspec.convert(dict(request.query_params), _SnapshotQuery, strict=False)
        rows = await run_in_threadpool(
            self._state_store.read, list_periodic_snapshots, get_stream_name(request), query.after
        )
        return build_json_response({"snapshots": [{"frame": frame, "time": time} for frame, time in rows]})

    async def _get_periodic_snapshot(self, request: Request) -> Response:
        stream, frame = get_stream_name(request), request.path_params["frame"]
        return build_jpeg_response(
            await run_in_threadpool(self._state_store.read, read_periodic_snapshot, stream, frame)
        )

    async def _accept_view(self, request: Request) -> Response:
        await read_json_body(request, dict)
        await run_in_threadpool(self._service.edit_stream, get_stream_name(request), AcceptView())
        return build_json_response({})

    async def _list_events(self, request: Request) -> Response:
        query = msgspec.convert(dict(request.query_params), _PageQuery, strict=False)
        stream = get_stream_name(request)
        types = validate_event_types(request.query_params.getlist("type"))
        entries = await run_in_threadpool(
            self._event_log.read_latest, stream, types, query.before, query.limit
        )
        entries = [entry for entry in entries if entry.offset > query.after]
        after = entries[-1].offset if entries else query.after
        before = entries[0].offset if len(entries) == query.limit else None
        return build_json_response(
            {"events": [msgspec.Raw(entry.body) for entry in entries], "before": before, "after": after}
        )

    async def _subscribe_events(self, request: Request) -> Response:
        streams = set(list_stream_filters(request)) or None
        messages = iter_server_sent_events(self._event_log, streams, request.headers.get("last-event-id", ""))
        return StreamingResponse(messages, media_type="text/event-stream")
