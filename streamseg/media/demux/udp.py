"""Shares a UDP port between streams: the kernel delivers a unicast datagram to only one socket."""

import errno
import ipaddress
import socket
import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import av

from streamseg.errors import SourceError
from streamseg.media.demux.cue_registration import register_cue_streams
from streamseg.media.demux.inputs import ChunkFile, DemuxerInput

_MAX_QUEUED_DATAGRAMS = 16_384  # 4 s at 40 Mbit/s. A stream that is further behind loses the oldest.
_MAX_DATAGRAM_BYTES = 65_536
_OPTIONS = {"overrun_nonfatal": "1", "buffer_size": "4194304"}
_SOCKET_OPTIONS = ("localaddr", "localport", "sources", "block")
_IN_USE_MESSAGE = (
    "address already in use: only one process can receive a unicast UDP port; "
    "give all its programs to one `streamseg run`, or use multicast"
)

type _SocketKey = tuple[object, ...]


class _Subscription:
    def __init__(self) -> None:
        self._datagrams: deque[bytes] = deque(maxlen=_MAX_QUEUED_DATAGRAMS)
        self._is_ready = threading.Event()
        self._error_message = ""

    def add_datagram(self, datagram: bytes) -> None:
        self._datagrams.append(datagram)
        self._is_ready.set()

    def set_error(self, message: str) -> None:
        self._error_message = message
        self._is_ready.set()

    def iter_chunks(self, timeout: float) -> Iterator[bytes]:
        while not self._error_message and self._is_ready.wait(timeout):
            self._is_ready.clear()
            yield b"".join(self._datagrams.popleft() for _ in range(len(self._datagrams)))
        raise SourceError(self._error_message or "timed out")


_lock = threading.Lock()
_subscriptions: dict[_SocketKey, list[_Subscription]] = {}
"""A key is present while its receiver thread runs."""


@contextmanager
def open_udp_input(url: str, timeout: float, *, is_multiplex: bool) -> Generator[DemuxerInput]:
    format_name = "mpegts" if is_multiplex else None  # a probe may mistake the middle of one for raw H.264
    if (key := _get_socket_key(url)) is None:
        yield DemuxerInput(url, _OPTIONS, format_name)
        return
    subscription = _Subscription()
    with _lock:
        if key not in _subscriptions:
            arguments = key, url, timeout
            threading.Thread(target=_run_receiver, args=arguments, name="receive UDP", daemon=True).start()
        subscriptions = _subscriptions.setdefault(key, [])
        subscriptions.append(subscription)
    try:
        file = ChunkFile(register_cue_streams(subscription.iter_chunks(timeout)), "")
        yield DemuxerInput(file, format_name=format_name, get_error=lambda: file.error)
    finally:
        with _lock:
            subscriptions.remove(subscription)


def _get_socket_key(url: str) -> _SocketKey | None:
    """For unicast, FFmpeg binds the family's wildcard address, so the host is not part of the key."""
    try:
        parts = urlsplit(url)
        family, *_, address = socket.getaddrinfo(parts.hostname or "0.0.0.0", parts.port)[0]
    except OSError, ValueError:
        return None  # FFmpeg reports it
    group = address[0] if ipaddress.ip_address(address[0]).is_multicast else None
    return family, group, parts.port, *map(dict(parse_qsl(parts.query)).get, _SOCKET_OPTIONS)


def _run_receiver(key: _SocketKey, url: str, timeout: float) -> None:
    """FFmpeg reads the socket, as its own thread buffers datagrams while this one waits for the GIL."""
    options = {**_OPTIONS, "protocol_whitelist": "udp", "raw_packet_size": str(_MAX_DATAGRAM_BYTES)}
    while True:
        error_message = ""
        try:
            with av.open(url, "r", "data", options, timeout=timeout) as container:
                for datagram in map(bytes, container.demux()):
                    with _lock:
                        if not _subscriptions[key]:
                            break
                        for subscription in _subscriptions[key]:
                            subscription.add_datagram(datagram)
        except av.ExitError:
            pass  # each subscription has its own timeout
        except av.FFmpegError as error:
            error_message = (
                _IN_USE_MESSAGE if error.errno == errno.EADDRINUSE else str(error.strerror).lower()
            )
        with _lock:  # the socket is closed, so the next receiver can bind it
            if error_message or not _subscriptions[key]:
                for subscription in _subscriptions.pop(key):
                    subscription.set_error(error_message)
                return
