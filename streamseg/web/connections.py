"""A request timeout and a connection limit, so that HTTP clients cannot exhaust the file descriptors.

uvicorn has no timeout before a complete request, and its `limit_concurrency` closes no idle connection.
"""

import asyncio
import logging
import os
from collections.abc import Sequence
from typing import Any, cast
from weakref import WeakValueDictionary

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger(__name__)

REQUEST_TIMEOUT_SECONDS = 10.0
MAX_CONNECTION_COUNT = 1024


def compute_connection_limit() -> int:
    """Return a quarter of the file descriptor limit, and at most `MAX_CONNECTION_COUNT`."""
    descriptor_limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return min(MAX_CONNECTION_COUNT, descriptor_limit // 4) if descriptor_limit > 0 else MAX_CONNECTION_COUNT


class ConnectionLimiter:
    """ASGI middleware. A connection is active from a complete request to the end of its response."""

    def __init__(self, app: ASGIApp, max_count: int) -> None:
        self._app, self._max_count = app, max_count
        self._transports_by_addresses = WeakValueDictionary[object, asyncio.Transport]()
        # Both are in insertion order, so the first key is the oldest.
        self._idle: dict[asyncio.Transport, asyncio.TimerHandle] = {}
        self._active: dict[asyncio.Transport, None] = {}
        self._has_warned = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        transport = self._transports_by_addresses.get(_build_address_key(scope["client"], scope["server"]))
        if transport is None:  # the client has disconnected
            return await self._app(scope, receive, send)

        async def receive_and_track() -> Message:
            message = await receive()
            if message["type"] == "http.request" and not message.get("more_body"):
                self._mark_active(transport)
            return message

        async def send_and_track(message: Message) -> None:
            await send(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                self._mark_idle(transport)

        headers = Headers(scope=scope)
        if headers.get("content-length", "0") == "0" and "transfer-encoding" not in headers:
            self._mark_active(transport)
        await self._app(scope, receive_and_track, send_and_track)

    def add_connection(self, transport: asyncio.Transport) -> None:
        """At the limit an old connection is evicted, so that a health probe is always accepted."""
        if len(self._idle) + len(self._active) >= self._max_count:
            # A quarter is reserved for idle connections, since each new connection starts as one.
            evicted = next(iter(self._idle if len(self._idle) > self._max_count // 4 else self._active))
            self.remove_connection(evicted)
            evicted.abort()
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    "the limit of %d HTTP connections is reached; closing the oldest", self._max_count
                )
        key = _build_address_key(transport.get_extra_info("peername"), transport.get_extra_info("sockname"))
        self._transports_by_addresses[key] = transport
        self._start_timeout(transport)

    def remove_connection(self, transport: asyncio.Transport) -> None:
        self._active.pop(transport, None)
        if timer := self._idle.pop(transport, None):
            timer.cancel()

    def _mark_active(self, transport: asyncio.Transport) -> None:
        if transport in self._idle:
            self.remove_connection(transport)
            self._active[transport] = None

    def _mark_idle(self, transport: asyncio.Transport) -> None:
        """A response to an incomplete request does not restart the timeout."""
        if transport in self._active:
            self.remove_connection(transport)
            self._start_timeout(transport)

    def _start_timeout(self, transport: asyncio.Transport) -> None:
        self._idle[transport] = asyncio.get_running_loop().call_later(
            REQUEST_TIMEOUT_SECONDS, transport.close
        )


def _build_address_key(*addresses: Sequence[object] | None) -> object:
    """Return each address as (host, port): ASGI omits the other fields of an IPv6 address."""
    return tuple(address and tuple(address[:2]) for address in addresses)


class LimitedEventLoop(asyncio.EventLoop):
    """Reports the connections of its servers to `limiter`."""

    def __init__(self, limiter: ConnectionLimiter) -> None:
        super().__init__()
        self._limiter = limiter

    async def create_server(self, protocol_factory: Any, *arguments: Any, **keywords: Any) -> asyncio.Server:
        return await super().create_server(
            lambda: _LimitedProtocol(protocol_factory(), self._limiter), *arguments, **keywords
        )


class _LimitedProtocol(asyncio.Protocol):
    def __init__(self, protocol: asyncio.Protocol, limiter: ConnectionLimiter) -> None:
        self._protocol, self._limiter = protocol, limiter
        for name in ("data_received", "eof_received", "pause_writing", "resume_writing"):
            setattr(self, name, getattr(protocol, name))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._protocol.connection_made(transport)
        self._limiter.add_connection(self._transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._limiter.remove_connection(self._transport)
        self._protocol.connection_lost(exc)
