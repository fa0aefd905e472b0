"""The endpoints that read and set which streams are armed."""

from collections.abc import Callable, Set

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamseg.storage.incidents.arming import Arming
from streamseg.web.access import build_error_response
from streamseg.web.routing import build_json_response, build_route, get_stream_name, read_json_body


class _ArmingRequest(msgspec.Struct, forbid_unknown_fields=True):
    armed: bool


def build_arming_routes(arming: Arming, get_stream_names: Callable[[], Set[str]]) -> list[Route]:
    async def handle_request(request: Request) -> Response:
        stream = get_stream_name(request) if request.path_params else None
        if stream is not None and stream not in get_stream_names():
            return build_error_response(404, f"there is no stream {stream[:80]!r}")
        if request.method == "POST":
            body = await read_json_body(request, _ArmingRequest)
            await run_in_threadpool(arming.set_armed, stream, body.armed, "HTTP")
        if stream is not None:
            return build_json_response({"armed": arming.is_armed(stream)})
        streams = {name: arming.is_armed(name) for name in sorted(get_stream_names())}
        return build_json_response({"armed": all(streams.values()), "streams": streams})

    return [
        build_route(path, handle_request, method)
        for path in ("/api/arming", "/api/streams/{stream}/arming")
        for method in ("GET", "POST")
    ]
