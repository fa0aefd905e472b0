"""The route that serves an incident's clip."""

from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from streamseg.storage.incidents.clips import ClipStore
from streamseg.web.access import build_error_response
from streamseg.web.routing import get_stream_name

_CLIP_PATH = "/api/streams/{stream}/incidents/{incident}/clip.mp4"


def describe_clip(store: ClipStore | None, stream: str, incident_id: str) -> dict[str, object] | None:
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
