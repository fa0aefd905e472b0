"""The HTTP server, which runs in a dedicated thread, and its monitoring endpoints."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Sequence
from functools import partial

import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from streamseg.core.addresses import Address
from streamseg.errors import UsageError
from streamseg.outputs.metrics import Metrics
from streamseg.web.access import AccessMiddleware, AccessPolicy
from streamseg.web.connections import ConnectionLimiter, LimitedEventLoop, compute_connection_limit

_ACCEPT_BATCH_SIZE = 8


class _ListenerSocket(socket.socket):
    """Keeps a long kernel queue. asyncio uses one `backlog` value for it and for the accept batch size."""

    def listen(self, backlog: int = 0, /) -> None:
        super().listen(socket.SOMAXCONN)


def build_monitoring_routes(
    metrics: Metrics, is_healthy: Callable[[], bool], get_readiness_error: Callable[[], str | None]
) -> list[Route]:
    """Return the routes for `/metrics`, `/healthz` and `/readyz`."""

    async def serve_metrics(request: Request) -> Response:
        return Response(metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def build_probe_route(path: str, get_error: Callable[[], str | None]) -> Route:
        async def serve_probe(request: Request) -> Response:
            error = get_error()
            return PlainTextResponse(f"{error or 'ok'}\n", 503 if error else 200)

        return Route(path, serve_probe)

    return [
        Route("/metrics", serve_metrics),
        build_probe_route("/healthz", lambda: None if is_healthy() else "an output or the analysis is stuck"),
        build_probe_route("/readyz", get_readiness_error),
    ]


class HttpServer:
    """Serves until closed. The constructor binds `address`, and raises UsageError if that fails."""

    def __init__(self, address: Address, routes: Sequence[BaseRoute], policy: AccessPolicy) -> None:
        listener = _bind_socket(address)
        limiter = ConnectionLimiter(
            AccessMiddleware(Starlette(routes=routes), policy), compute_connection_limit()
        )
        config = uvicorn.Config(
            limiter,
            http="h11",
            backlog=_ACCEPT_BATCH_SIZE,  # a whole batch is accepted before the limiter can evict any
            ws="none",
            proxy_headers=False,
            lifespan="off",
            log_config=None,
            log_level="critical",
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        serve = partial(
            asyncio.run, self._server.serve([listener]), loop_factory=lambda: LimitedEventLoop(limiter)
        )
        self._thread = threading.Thread(target=serve, name="http", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()


def _bind_socket(address: Address) -> socket.socket:
    try:
        family, _, _, _, resolved = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
    except socket.gaierror, UnicodeError:
        raise UsageError(f"cannot serve HTTP on {address}: unknown host") from None
    try:
        return _ListenerSocket(fileno=socket.create_server(resolved, family=family).detach())
    except OSError as error:
        raise UsageError(f"cannot serve HTTP on {address}: {os.strerror(error.errno or 0)}") from None
