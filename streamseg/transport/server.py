"""The publish and replay sockets of an event log, and the thread that serves them."""

import errno
import logging
import os
import socket
import stat
import threading
import time
from collections.abc import Container, Sequence
from contextlib import ExitStack, suppress

import msgspec
import zmq
from zmq.utils import z85

from streamseg.core.addresses import derive_replay_endpoint, parse_endpoint
from streamseg.core.events import VERSION, Event, Gap, encode_json
from streamseg.core.state import generate_epoch
from streamseg.core.text import describe_exception
from streamseg.errors import StreamsegError, UsageError
from streamseg.storage.journal.event_log import EventLog
from streamseg.transport.keys import CurveAccess
from streamseg.transport.protocol import (
    HEARTBEAT_SECONDS,
    HEARTBEAT_TOPIC,
    MAX_PAGE_EVENTS,
    Heartbeat,
    StreamHead,
)
from streamseg.transport.replay import ReplayService

log = logging.getLogger(__name__)

# A waiting subscriber reconnects every 0.1 to 0.2 s, and must then send its subscription.
JOIN_DELAY_SECONDS = 0.4
LINGER_SECONDS = 2
CLOSE_TIMEOUT_SECONDS = 10
MAX_BACKLOG_EVENTS = 100_000
_POLL_TIMEOUT_SECONDS = 0.05
_MAX_REQUEST_BYTES = 1 << 20
# An empty subscription expands to these, so it excludes heartbeats, which need an explicit subscription.
_STREAM_PREFIXES = [bytes([byte]) for byte in range(256) if byte != HEARTBEAT_TOPIC[0]]
_decode_stream_head = msgspec.json.Decoder(StreamHead).decode
_ZAP_ENDPOINT = "inproc://zeromq.zap.01"


class EventServer:
    """An output that binds on creation. A SUB socket more than `MAX_BACKLOG_EVENTS` behind loses events."""

    def __init__(
        self,
        endpoint: str,
        event_log: EventLog,
        *,
        replay: str | None = None,
        access: CurveAccess | None = None,
    ) -> None:
        self.endpoint, self._replay_endpoint = parse_endpoint(endpoint), replay and parse_endpoint(replay)
        self._event_log, self._published_offset, self._run_id = (
            event_log,
            event_log.last_offset,
            generate_epoch(),
        )
        self._last_event_bodies: dict[str, bytes] = {}
        self._is_closing, self._error = False, ""
        with ExitStack() as stack:
            context = stack.enter_context(zmq.Context())
            self._allowed_keys = access.allowed_keys if access else frozenset()
            # It is bound first and closed last: without it, libzmq accepts every CURVE client.
            self._zap_socket = stack.enter_context(context.socket(zmq.REP))
            self._zap_socket.linger = 0
            self._zap_socket.bind(_ZAP_ENDPOINT)
            self._publish_socket = stack.enter_context(context.socket(zmq.XPUB))
            self._publish_socket.xpub_manual, self._publish_socket.sndhwm = True, MAX_BACKLOG_EVENTS
            self._replay_socket = stack.enter_context(context.socket(zmq.ROUTER))
            self._replay_socket.sndhwm = self._replay_socket.rcvhwm = 8
            _bind_socket(self._publish_socket, self.endpoint, access, "publish")
            _bind_socket(
                self._replay_socket,
                self._replay_endpoint or derive_replay_endpoint(self.endpoint),
                access,
                "serve replay",
            )
            self._wakeup_reader, self._wakeup_writer = map(stack.enter_context, socket.socketpair())
            self._wakeup_writer.setblocking(False)
            self._resources = stack.pop_all()
        self._replay = ReplayService(self._replay_socket, event_log)
        self._publish_start_time = self._earliest_close_time = time.monotonic() + JOIN_DELAY_SECONDS
        self._last_heartbeat_time = 0.0
        self._thread = threading.Thread(target=self._serve, name="publisher", daemon=True)
        self._thread.start()

    def write(self, events: Sequence[Event]) -> None:
        """Wake the server thread, which reads `events` from the event log."""
        if self._error:
            raise StreamsegError(self._error)
        with suppress(BlockingIOError):
            self._wakeup_writer.send(b"!")

    def close(self) -> None:
        """Wait up to `CLOSE_TIMEOUT_SECONDS` for subscribers to catch up, then close the sockets."""
        self._is_closing = True
        self._thread.join()
        self._resources.close()

    def _serve(self) -> None:
        poller = zmq.Poller()
        for source in (self._publish_socket, self._replay_socket, self._zap_socket, self._wakeup_reader):
            poller.register(source, zmq.POLLIN)
        try:
            while not self._is_closing:
                self._poll_sockets(poller)
            self._replay.is_closed, deadline = True, time.monotonic() + CLOSE_TIMEOUT_SECONDS
            while (now := time.monotonic()) < deadline and (
                now < self._earliest_close_time
                or self._has_unpublished_events()
                or self._replay.has_active_clients()
            ):
                self._poll_sockets(poller)
            self._send_heartbeat()
        except Exception as error:
            self._error = describe_exception(error)

    def _poll_sockets(self, poller: zmq.Poller) -> None:
        can_publish = time.monotonic() >= self._publish_start_time
        ready = dict(
            poller.poll(
                0 if can_publish and self._has_unpublished_events() else int(1000 * _POLL_TIMEOUT_SECONDS)
            )
        )
        now = time.monotonic()
        if self._wakeup_reader.fileno() in ready:
            self._wakeup_reader.recv(4096)
        if self._zap_socket in ready:
            _handle_zap_request(self._zap_socket, self._allowed_keys)
        if self._replay_socket in ready:
            self._replay.receive_request()
        if self._publish_socket in ready:
            self._on_subscription(self._publish_socket.recv(), now)
        self._replay.send_replies()
        if can_publish and self._has_unpublished_events():
            self._publish_page()
        if now - self._last_heartbeat_time >= HEARTBEAT_SECONDS:
            self._send_heartbeat()
            self._replay.remove_inactive_clients()

    def _on_subscription(self, message: bytes, now: float) -> None:
        if (option := {b"\1": zmq.SUBSCRIBE, b"\0": zmq.UNSUBSCRIBE}.get(message[:1])) is None:
            return
        for prefix in [message[1:]] if message[1:] else _STREAM_PREFIXES:
            self._publish_socket.setsockopt(option, prefix)
        if message == b"\1" + HEARTBEAT_TOPIC:
            # A reliable client sends its first replay request only after a heartbeat.
            self._last_heartbeat_time = min(
                self._last_heartbeat_time, now + _POLL_TIMEOUT_SECONDS - HEARTBEAT_SECONDS
            )
            self._earliest_close_time = now + JOIN_DELAY_SECONDS

    def _has_unpublished_events(self) -> bool:
        return self._published_offset < self._event_log.last_offset

    def _publish_page(self) -> None:
        send, head = self._publish_socket.send, self._event_log.last_offset
        try:
            entries = self._event_log.read(self._published_offset, MAX_PAGE_EVENTS)
        except OSError:
            entries = []  # skip to the newest events; replay can still serve the others
        for entry in entries:
            if entry.type != Gap.type:
                send(f"{entry.stream}/{entry.type}".encode(), zmq.SNDMORE)
                send(entry.body)
                self._last_event_bodies[entry.stream] = entry.body
        self._published_offset = entries[-1].offset if entries else head

    def _send_heartbeat(self) -> None:
        self._last_heartbeat_time = time.monotonic()
        heartbeat = Heartbeat(
            v=VERSION,
            run=self._run_id,
            journal=self._event_log.journal_id,
            now=self._event_log.get_next_offset(),
            replay=self._replay_endpoint,
            streams={stream: _decode_stream_head(body) for stream, body in self._last_event_bodies.items()},
        )
        self._publish_socket.send_multipart((HEARTBEAT_TOPIC, encode_json(heartbeat)))


def _bind_socket(server: zmq.Socket[bytes], endpoint: str, access: CurveAccess | None, action: str) -> None:
    server.maxmsgsize, server.linger = _MAX_REQUEST_BYTES, 1000 * LINGER_SECONDS
    server.tcp_keepalive, server.tcp_keepalive_idle = 1, 60  # frees the queue of a dead peer
    server.ipv6 = endpoint.startswith("tcp://[")
    if access:
        server.curve_server, server.curve_secretkey = True, access.secret_key
    try:
        if endpoint.startswith("ipc://"):
            _require_unused_path(endpoint.removeprefix("ipc://"))
        server.bind(endpoint)
    except OSError as error:
        raise UsageError(f"cannot {action} on {endpoint}: {error.strerror}") from None
    except zmq.ZMQError as error:
        raise UsageError(f"cannot {action} on {endpoint}: {zmq.strerror(error.errno or 0)}") from None


def _handle_zap_request(socket: zmq.Socket[bytes], allowed_keys: Container[bytes]) -> None:
    """Receive one request on the REP `socket`, and accept only a client in `allowed_keys` (Z85).

    ZAP is the ZeroMQ Authentication Protocol (RFC 27). pyzmq's authenticators need an asyncio event loop with
    `add_reader`, which Windows' default loop lacks.
    """
    version, request_id, _domain, _address, _identity, mechanism, *credentials = socket.recv_multipart()
    is_allowed = mechanism == b"CURVE" and z85.encode(credentials[0]) in allowed_keys
    socket.send_multipart([version, request_id, b"200" if is_allowed else b"400", b"", b"", b""])


def _require_unused_path(path: str) -> None:
    """Raise OSError unless `path` is missing, or is a socket without a listener: libzmq would unlink it."""
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        return
    if not stat.S_ISSOCK(mode):
        raise OSError(errno.EEXIST, "the path exists, and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        error_number = probe.connect_ex(path)
    if error_number not in (errno.ECONNREFUSED, errno.ENOENT):
        error_number = errno.EACCES if error_number == errno.EACCES else errno.EADDRINUSE
        raise OSError(error_number, os.strerror(error_number))
