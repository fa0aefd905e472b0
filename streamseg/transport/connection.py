"""A subscriber's connection to one publisher: heartbeats for discovery, replay requests for events."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
import zmq

from streamseg.core.addresses import derive_replay_endpoint
from streamseg.core.events import Gap, Offset, encode_json
from streamseg.errors import InputError, UsageError
from streamseg.transport.protocol import (
    HEARTBEAT_SECONDS,
    HEARTBEAT_TOPIC,
    Heartbeat,
    ReplayError,
    ReplayPage,
    ReplayRequest,
)

log = logging.getLogger(__name__)

SILENCE_TIMEOUT_SECONDS = 5 * HEARTBEAT_SECONDS
_MIN_REPLY_TIMEOUT_SECONDS = 1.5 * HEARTBEAT_SECONDS
_MAX_REPLY_TIMEOUT_SECONDS = 30.0
_MAX_MESSAGE_BYTES = 64 << 20


class JournalCursor(msgspec.Struct, frozen=True, omit_defaults=True):
    """Every entry up to the offset `after` was delivered. If `complete`, the journal will never have more."""

    journal: str
    after: Offset
    complete: bool = False
    pending: tuple[str, ...] = ()
    """The undelivered events of the state at `after`, as JSON. The publisher may have forgotten it."""


def serialize_cursors(cursors: Mapping[str, JournalCursor]) -> str:
    return msgspec.json.encode(cursors).decode()


def parse_cursors(text: str) -> dict[str, JournalCursor]:
    try:
        return msgspec.json.decode(text, type=dict[str, JournalCursor])
    except msgspec.DecodeError, RecursionError:
        raise InputError("invalid cursor: it was not created by streamseg") from None


class Delivery(NamedTuple):
    """Events and gaps as JSON lines, their offsets, and the cursor after the last one."""

    endpoint: str
    offsets: list[int]
    lines: list[bytes]
    cursor: JournalCursor
    is_state: bool = False

    def create_cursor(self, line_count: int) -> JournalCursor:
        """Return the cursor after the first `line_count` lines."""
        pending = self.lines[line_count:] if self.is_state else []
        return JournalCursor(
            self.cursor.journal,
            self.offsets[line_count - 1],
            pending=tuple(line.decode(errors="replace") for line in pending),
        )


class Credentials(NamedTuple):
    public_key: bytes
    secret_key: bytes
    server_key: bytes


class PublisherConnection:
    """Without a `cursor`, it starts at its own creation time, or at the oldest event if `from_start`.

    `request.current_state` applies to the first page only, and not with a `cursor`.
    """

    def __init__(
        self,
        context: zmq.Context[zmq.Socket[bytes]],
        endpoint: str,
        replay_endpoint: str | None,
        credentials: Credentials | None,
        request: ReplayRequest,
        cursor: JournalCursor | None,
        *,
        from_start: bool,
    ) -> None:
        self.endpoint, self._context, self._credentials = endpoint, context, credentials
        self._replay_endpoint, self._request, self._cursor, self._from_start = (
            replay_endpoint,
            request,
            cursor,
            from_start,
        )
        self._needs_state = request.current_state and cursor is None
        self._creation_time = self._last_activity_time = self._last_request_time = time.monotonic()
        self._reply_timeout_seconds, self._run_id, self._last_error = _MIN_REPLY_TIMEOUT_SECONDS, "", ""
        self._poller = zmq.Poller()
        self._replay_socket: zmq.Socket[bytes] | None = None
        self._heartbeat_socket = self._subscribe_to_heartbeats()
        self.is_silent = False

    def receive_pages(self, deliver: Callable[[Delivery], None], is_stopped: Callable[[], bool]) -> None:
        """Pass each page to `deliver` until `is_stopped()`."""
        try:
            if self._cursor and self._cursor.pending:
                lines = [line.encode() for line in self._cursor.pending]
                self._cursor = msgspec.structs.replace(self._cursor, pending=())
                offsets = [self._cursor.after] * len(lines)
                deliver(Delivery(self.endpoint, offsets, lines, self._cursor, is_state=True))
            while not is_stopped():
                ready = dict(self._poller.poll(100))
                with suppress(msgspec.DecodeError, UnicodeDecodeError, UsageError):  # not a streamseg peer
                    if self._replay_socket and self._replay_socket in ready:
                        self._on_reply(self._replay_socket.recv_multipart(), deliver)
                    elif self._heartbeat_socket in ready:
                        self._on_heartbeat(
                            msgspec.json.decode(self._heartbeat_socket.recv_multipart()[-1], type=Heartbeat),
                            deliver,
                        )
                if time.monotonic() - self._last_activity_time > SILENCE_TIMEOUT_SECONDS:
                    self._on_silence_timeout()
        finally:
            for socket, _ in self._poller.sockets:
                socket.close()

    def _on_silence_timeout(self) -> None:
        if not self.is_silent:
            hint = "" if self._run_id else " Is it running, and do the keys match?"
            log.warning("no answer from %s; waiting for it.%s", self.endpoint, hint)
        # Reconnect, as the TCP connection may be half-open. ZeroMQ's own heartbeats would detect that, but
        # they abort the process when a socket's queue is full, as it is for a paused reader.
        self._close_socket(self._heartbeat_socket)
        self._heartbeat_socket, self.is_silent, self._last_activity_time = (
            self._subscribe_to_heartbeats(),
            True,
            time.monotonic(),
        )

    def _subscribe_to_heartbeats(self) -> zmq.Socket[bytes]:
        socket = self._connect_socket(zmq.SUB, self.endpoint)
        socket.subscribe(HEARTBEAT_TOPIC)
        return socket

    def _close_socket(self, socket: zmq.Socket[bytes]) -> None:
        self._poller.unregister(socket)
        socket.close()

    def _connect_socket(self, socket_type: int, endpoint: str) -> zmq.Socket[bytes]:
        socket = self._context.socket(socket_type)
        socket.linger, socket.maxmsgsize, socket.ipv6 = 0, _MAX_MESSAGE_BYTES, endpoint.startswith("tcp://[")
        socket.rcvhwm = 16
        if self._credentials:
            socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = self._credentials
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            socket.close()
            raise UsageError(f"cannot listen to {endpoint}: {zmq.strerror(error.errno or 0)}") from None
        self._poller.register(socket, zmq.POLLIN)
        return socket

    def _on_heartbeat(self, heartbeat: Heartbeat, deliver: Callable[[Delivery], None]) -> None:
        now = time.monotonic()
        if self._cursor is None:
            after = 0 if self._from_start else max(0, heartbeat.now - int((now - self._creation_time) * 1e6))
            self._cursor = JournalCursor(heartbeat.journal, after)
            if not self._needs_state:  # a cursor that is saved now would skip the state
                deliver(Delivery(self.endpoint, [], [], self._cursor))
        if heartbeat.run != self._run_id or now - self._last_request_time > self._reply_timeout_seconds:
            # Replace the socket, as the old one may have stale requests and replies queued.
            self._reply_timeout_seconds = (
                min(2 * self._reply_timeout_seconds, _MAX_REPLY_TIMEOUT_SECONDS)
                if heartbeat.run == self._run_id
                else _MIN_REPLY_TIMEOUT_SECONDS
            )
            if self._replay_socket:
                self._close_socket(self._replay_socket)
            self._replay_socket = None
            self._replay_socket = self._connect_socket(
                zmq.DEALER, self._replay_endpoint or derive_replay_endpoint(self.endpoint, heartbeat.replay)
            )
            self._run_id = heartbeat.run
            self._request_page()

    def _on_reply(self, parts: list[bytes], deliver: Callable[[Delivery], None]) -> None:
        assert self._cursor
        if len(parts) == 1:
            if (error := msgspec.json.decode(parts[0], type=ReplayError).error) != self._last_error:
                log.warning("%s: %s", self.endpoint, error)
            self._last_error = error
            return
        page, previous_cursor = msgspec.json.decode(parts[0], type=ReplayPage), self._cursor
        offsets, lines = page.offsets, parts[1].split(b"\n") if page.offsets else []
        has_requested_state, self._needs_state = self._needs_state, False
        if has_requested_state and not page.current_state:
            log.warning("%s is too old to send its current state; only new events follow", self.endpoint)
        if page.journal != previous_cursor.journal and not (previous_cursor.complete or page.current_state):
            offsets, lines = [0, *offsets], [encode_json(Gap(reason="replaced")), *lines]
        self._cursor = JournalCursor(page.journal, page.next, complete=page.closed and not page.durable)
        self._reply_timeout_seconds, self._last_error = _MIN_REPLY_TIMEOUT_SECONDS, ""
        if self.is_silent:
            self.is_silent = False
            log.info("%s is responding", self.endpoint)
        if not page.closed:
            self._request_page()  # prefetch the next page while this one is delivered
        if self._cursor != previous_cursor or has_requested_state:
            deliver(Delivery(self.endpoint, offsets, lines, self._cursor, page.current_state))
        self._last_activity_time = self._last_request_time = time.monotonic()

    def _request_page(self) -> None:
        assert self._replay_socket and self._cursor
        request = msgspec.structs.replace(
            self._request,
            journal=self._cursor.journal,
            after=self._cursor.after,
            current_state=self._needs_state,
        )
        self._replay_socket.send(encode_json(request))
        self._last_request_time = time.monotonic()
