"""An RTSP server whose RTP timestamps and sender reports the test chooses, on the loopback address only."""

import contextlib
import re
import socket
import struct
import threading
from pathlib import Path

import av

from tests.support.servers import HOST

CLOCK_RATE_HZ = 90_000
TICKS_PER_FRAME = 3600
_NTP_EPOCH_SECONDS = 2_208_988_800
_MAX_PAYLOAD_BYTES = 1200
_SDP = "v=0\r\ns=test\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"


def build_interleaved_packets(video: Path, first_timestamp, first_utc, report_indices):
    """Packetize an H.264 transport stream of 25 fps. A sender report precedes each of `report_indices`."""
    with av.open(video) as container:
        frames = [(p.pts - p.stream.start_time, bytes(p)) for p in container.demux(video=0) if p.size]
    sequence = 0
    for index, (ticks, data) in enumerate(frames):
        timestamp = (first_timestamp + ticks) % 2**32
        if index in report_indices:
            ntp = ((first_utc + _NTP_EPOCH_SECONDS) * CLOCK_RATE_HZ + ticks << 32) // CLOCK_RATE_HZ
            yield _interleave(1, struct.pack("!BBHIQIII", 0x80, 200, 6, 1, ntp, timestamp, 0, 0))
        units = [unit for unit in re.split(b"\0\0\0?\1", data) if unit and unit[0] & 0x1F != 9]
        payloads = [payload for unit in units for payload in _fragment_unit(unit)]
        for number, payload in enumerate(payloads, 1):
            sequence, marker = sequence + 1, 0x80 * (number == len(payloads))
            yield _interleave(0, struct.pack("!BBHII", 0x80, 96 | marker, sequence, timestamp, 1) + payload)


def _fragment_unit(unit):
    if len(unit) <= _MAX_PAYLOAD_BYTES:
        yield unit
        return
    for offset in range(1, len(unit), _MAX_PAYLOAD_BYTES):
        end = offset + _MAX_PAYLOAD_BYTES
        flags = 0x80 * (offset == 1) | 0x40 * (end >= len(unit))
        yield bytes([unit[0] & 0xE0 | 28, flags | unit[0] & 0x1F]) + unit[offset:end]


def _interleave(channel, packet):
    return struct.pack("!cBH", b"$", channel, len(packet)) + packet


@contextlib.contextmanager
def serve_rtsp(packets):
    """Yield the URL of a server that sends all of `packets` to one client over TCP, and then ends."""
    with socket.create_server((HOST, 0)) as server:
        threading.Thread(target=_serve_client, args=(server, packets), daemon=True).start()
        yield f"rtsp://{HOST}:{server.getsockname()[1]}/test"


def _serve_client(server, packets):
    with contextlib.suppress(OSError), server.accept()[0] as connection:
        while request := connection.recv(4096).decode():
            method, body = request.split()[0], _SDP * request.startswith("DESCRIBE")
            lines = ["RTSP/1.0 200 OK", re.search(r"CSeq: \d+", request)[0], "Session: 1"]
            lines += ["Transport: RTP/AVP/TCP;unicast;interleaved=0-1"] * (method == "SETUP")
            connection.sendall("\r\n".join([*lines, f"Content-Length: {len(body)}", "", body]).encode())
            if method == "PLAY":
                connection.sendall(b"".join(packets))
                connection.shutdown(socket.SHUT_WR)
                while connection.recv(4096):
                    pass
