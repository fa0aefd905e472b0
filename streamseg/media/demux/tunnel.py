"""Relays FFmpeg's RTSP or RTMP connection over a pinned TLS connection. FFmpeg cannot pin a certificate."""

import selectors
import socket
import ssl
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from streamseg.core.settings import Settings
from streamseg.media.demux.tls import connect_tls

_LOOPBACK_HOST = "127.0.0.1"
_CHUNK_BYTES = 1 << 16  # exceeds a TLS record, so no decrypted data stays buffered


def start_tunnel(location: str, settings: Settings) -> str:
    """Return a loopback URL that accepts one connection. The relay ends when either side closes."""
    remote = connect_tls(location, settings)
    listener = socket.create_server((_LOOPBACK_HOST, 0))
    listener.settimeout(settings.timeout)
    url = urlsplit(location)
    userinfo, separator, _ = url.netloc.rpartition("@")
    authority = f"{userinfo}{separator}{_LOOPBACK_HOST}:{listener.getsockname()[1]}"
    threading.Thread(target=_relay_connection, args=(listener, remote), name="tunnel", daemon=True).start()
    return f"{url.scheme.removesuffix('s')}://{authority}{location.partition(url.netloc)[2]}"


def _relay_connection(listener: socket.socket, remote: ssl.SSLSocket) -> None:
    timeout = remote.gettimeout()
    with suppress(OSError), remote, selectors.DefaultSelector() as selector:
        with listener:
            local = listener.accept()[0]
        with local:
            local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(local, selectors.EVENT_READ, (local, remote))
            selector.register(remote, selectors.EVENT_READ, (remote, local))
            while True:
                for key, _ in selector.select():
                    sender, receiver = key.data
                    sender.setblocking(False)  # a readable TLS socket may hold only a session ticket
                    try:
                        data = sender.recv(_CHUNK_BYTES)
                    except ssl.SSLWantReadError:
                        continue
                    if not data:
                        return
                    receiver.settimeout(timeout)
                    receiver.sendall(data)
