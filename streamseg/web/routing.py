"""Request parsing, responses and error handling for the API's routes."""

import sqlite3
from collections.abc import Awaitable, Callable
from typing import Annotated
from unicodedata import normalize

import msgspec
from starlette.convertors import IntegerConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamseg.core.events import encode_json
from streamseg.errors import UsageError
from streamseg.web.access import build_error_response

_MAX_BODY_BYTES = 4096
_MAX_FILTER_VALUE_COUNT = 500

UnixTime = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class _IdConvertor(IntegerConvertor):
    """An integer that fits SQLite's 64 bits. A longer one matches no route."""

    regex = "[0-9]{1,18}"


register_url_convertor("streamseg_id", _IdConvertor())


def build_route(path: str, handler: Callable[[Request], Awaitable[Response]], method: str = "GET") -> Route:
    async def handle_request(request: Request) -> Response:
        try:
            return await handler(request)
        except (UsageError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return build_error_response(400, str(error)[:300])
        except (OSError, sqlite3.Error) as error:
            return build_error_response(503, str(error))

    return Route(path, handle_request, methods=[method])


def get_stream_name(request: Request) -> str:
    return normalize("NFC", request.path_params["stream"])


def list_stream_filters(request: Request) -> list[str]:
    return [normalize("NFC", name) for name in request.query_params.getlist("stream")]


def list_query_values(request: Request, key: str) -> list[str]:
    if len(values := request.query_params.getlist(key)) > _MAX_FILTER_VALUE_COUNT:
        raise UsageError(f"`{key}` has {len(values)} values, over the limit of {_MAX_FILTER_VALUE_COUNT}")
    return [normalize("NFC", value) for value in values]


async def read_json_body[Body](request: Request, body_type: type[Body]) -> Body:
    # An HTML form cannot send this content type, which prevents cross-site request forgery.
    if request.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise UsageError("Content-Type must be application/json")
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_BODY_BYTES:
            raise UsageError(f"the request body exceeds the limit of {_MAX_BODY_BYTES} bytes")
    return msgspec.json.decode(body, type=body_type)


def build_json_response(content: object) -> Response:
    return Response(encode_json(content), media_type="application/json")


def build_jpeg_response(jpeg: bytes | None) -> Response:
    return Response(jpeg, media_type="image/jpeg") if jpeg else build_error_response(404, "image not found")
