"""A request timeout and a connection limit, so that HTTP clients cannot exhaust the file descriptors.

uvicorn has no timeout before a complete request, and its `limit_concurrency` closes no idle connection.
"""

import asyncio
import logging
import os
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

log = logging.getLogger(__name__)

REQUEST_TIMEOUT_SECONDS = 10.0
MAX_CONNECTIONS = 1024


def compute_connection_limit() -> int:
    """Return a quarter of the file descriptor limit, and at most `MAX_CONNECTIONS`."""
    descriptor_limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return min(MAX_CONNECTIONS, descriptor_limit // 4) if descriptor_limit > 0 else MAX_CONNECTIONS


class ConnectionLimiter:
    """Tracks one server's connections. A connection is idle until it has sent a complete request."""

    def __init__(self, max_count: int) -> None:
        self._max_count = max_count
        # Both are in insertion order, so the first key is the oldest.
        self._idle: dict[asyncio.Transport, asyncio.TimerHandle] = {}
        self._active: dict[asyncio.Transport, None] = {}
        self._has_warned = False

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
        self._start_timeout(transport)

    def update_connection(self, transport: asyncio.Transport, *, is_idle: bool) -> None:
        """A partial request does not restart the timeout."""
        if is_idle and transport in self._active:
            self.remove_connection(transport)
            self._start_timeout(transport)
        elif not is_idle and transport in self._idle:
            self.remove_connection(transport)
            self._active[transport] = None

    def remove_connection(self, transport: asyncio.Transport) -> None:
        self._active.pop(transport, None)
        if timer := self._idle.pop(transport, None):
            timer.cancel()

    def _start_timeout(self, transport: asyncio.Transport) -> None:
        self._idle[transport] = asyncio.get_running_loop().call_later(
            REQUEST_TIMEOUT_SECONDS, transport.close
        )


class LimitedHttpProtocol(H11Protocol):
    """Reports the state of its connection to `limiter`."""

    def __init__(self, limiter: ConnectionLimiter, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._limiter = limiter

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._limiter.add_connection(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._limiter.remove_connection(self.transport)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._report_state()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._report_state()

    def _report_state(self) -> None:
        is_idle = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        self._limiter.update_connection(self.transport, is_idle=is_idle)
