"""The routes for incidents, their snapshots and their clips. docs/guides/incidents.md describes them."""

import math
from functools import partial
from typing import Annotated
from urllib.parse import quote

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from streamseg.core.changes import SNAPSHOT_KINDS
from streamseg.core.incidents import format_snapshot_path
from streamseg.storage.incidents.clips import ClipStore
from streamseg.storage.incidents.queries import Incident, IncidentFilter, list_incidents, read_incident
from streamseg.storage.incidents.snapshots import read_snapshot
from streamseg.storage.state_store import StateStore
from streamseg.web.access import build_error_response
from streamseg.web.routing import (
    UnixTime,
    build_jpeg_response,
    build_json_response,
    build_route,
    get_stream_name,
    list_query_values,
)

_CLIP_PATH = "/api/streams/{stream}/incidents/{incident}/clip.mp4"


class _ListQuery(msgspec.Struct):
    since: UnixTime | None = None
    until: UnixTime = math.inf
    before: Annotated[str, msgspec.Meta(pattern=r"^-?[0-9]{1,13}(\.[0-9]+)?_[0-9]{1,17}$")] = "inf_0"
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100
    open: bool = False


class IncidentApi:
    def __init__(self, store: StateStore, clip_store: ClipStore | None = None) -> None:
        self._store, self._clip_store = store, clip_store

    def build_routes(self) -> list[Route]:
        path = "/api/streams/{stream}/incidents/{id}"
        return [
            build_route("/api/incidents", self._list_incidents),
            build_route(path, self._get_incident),
            *(build_route(f"{path}/{k}.jpg", partial(self._get_snapshot, kind=k)) for k in SNAPSHOT_KINDS),
        ]

    async def _list_incidents(self, request: Request) -> Response:
        query = msgspec.convert(dict(request.query_params), _ListQuery, strict=False)
        streams, conditions, zones, labels, excluded = (
            list_query_values(request, key)
            for key in ("stream", "condition", "zone", "label", "exclude_condition")
        )
        selection = IncidentFilter(
            streams, conditions, zones, query.since, query.until, labels, excluded, query.open
        )
        utc, _, offset = query.before.partition("_")
        incidents = await run_in_threadpool(
            self._store.read, list_incidents, selection, query.limit + 1, (float(utc), int(offset))
        )
        page = incidents[: query.limit]
        before = f"{page[-1].utc!r}_{page[-1].offset}" if len(incidents) > query.limit else None
        serialized = [_serialize_incident(incident, self._clip_store) for incident in page]
        return build_json_response({"incidents": serialized, "before": before})

    async def _get_incident(self, request: Request) -> Response:
        stream, incident_id = get_stream_name(request), request.path_params["id"]
        if incident := await run_in_threadpool(self._store.read, read_incident, stream, incident_id):
            return build_json_response(_serialize_incident(incident, self._clip_store))
        return build_error_response(404, "incident not found")

    async def _get_snapshot(self, request: Request, kind: str) -> Response:
        stream, incident_id = get_stream_name(request), request.path_params["id"]
        return build_jpeg_response(
            await run_in_threadpool(self._store.read, read_snapshot, stream, incident_id, kind)
        )


def _serialize_incident(incident: Incident, clip_store: ClipStore | None) -> dict[str, object]:
    fields = msgspec.structs.asdict(incident)
    del fields["offset"]
    fields["snapshots"] = {
        kind: format_snapshot_path(incident.stream, incident.id, kind)
        for kind in fields.pop("snapshot_kinds")
    }
    fields["clip"] = _describe_clip(clip_store, incident.stream, incident.id)
    return fields


def _describe_clip(store: ClipStore | None, stream: str, incident_id: str) -> dict[str, object] | None:
    """The `clip` field of an incident. Does no I/O."""
    if not (location := store.get_location(stream, incident_id) if store else None):
        return None
    return {"path": _CLIP_PATH.format(stream=quote(stream), incident=incident_id), "offset": location.offset}


def build_clip_route(store: ClipStore | None) -> Route:
    """`store` is None without a state directory. `FileResponse` handles range requests."""

    def serve_clip(request: Request) -> Response:
        stream, incident_id = get_stream_name(request), request.path_params["incident"]
        location = store.get_location(stream, incident_id) if store else None
        if not location or not location.path.is_file():
            return build_error_response(404, "clip not found, or not finished")
        return FileResponse(location.path, media_type="video/mp4")

    return Route(_CLIP_PATH, serve_clip)
