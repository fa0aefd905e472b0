"""A small camera on the loopback address that sends MPEG-TS, and simulates faults on request."""

import base64
import contextlib
import itertools
import socket
import threading
import time
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np

from tests.support.servers import HOST, USER, find_free_port
from tests.support.video import generate_shots, write_video

_AUDIO_SAMPLE_RATE_HZ = 32_000
_AUDIO_FRAME_SAMPLES = 1152
_DATAGRAM_BYTES = 7 * 188


def write_camera_clip(path, lengths=(25, 25), *, fps=25, size=(160, 90), gop=10, codec="libx264"):
    """Shots encoded as cameras do: frequent keyframes, and no frame out of order."""
    options = {"bf": "0"} | ({"x265-params": "bframes=0:log-level=none"} if codec == "libx265" else {})
    return write_video(path, generate_shots(lengths, size=size), fps, gop=gop, codec=codec, options=options)


class Transmitter:
    """Loops a clip that has no reordered frames into `write`, with timestamps that keep increasing."""

    def __init__(self, clip, write, sound=False):
        self._write, self._audio, self._sample_count = write, None, 0
        self._chunks = []
        options = {"flush_packets": "1", "max_interleave_delta": "1", "max_delay": "0"}
        self._output = av.open(SimpleNamespace(write=self._chunks.append), "w", "mpegts", options=options)
        with av.open(str(clip)) as source:
            stream = source.streams.video[0]
            self.period = Fraction(stream.average_rate.denominator, stream.average_rate.numerator)
            self._video = self._output.add_stream_from_template(stream)
            self._packets = [(bytes(p), p.is_keyframe) for p in source.demux(stream) if p.size]
        if sound:
            self._audio = self._output.add_stream("mp2", rate=_AUDIO_SAMPLE_RATE_HZ, layout="mono")

    def send(self, index, has_video=True):
        if has_video:
            data, is_keyframe = self._packets[index % len(self._packets)]
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = self._video, self.period, is_keyframe
            packet.pts = packet.dts = index
            self._output.mux(packet)
        while self._audio and self._sample_count < index * self.period * _AUDIO_SAMPLE_RATE_HZ:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, _AUDIO_FRAME_SAMPLES), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = _AUDIO_SAMPLE_RATE_HZ, self._sample_count
            self._sample_count += _AUDIO_FRAME_SAMPLES
            self._output.mux(self._audio.encode(silence))
        self._write(b"".join(self._chunks))
        self._chunks.clear()

    def close(self):
        self._output.close()


class MockCamera:
    """Serves "tcp", "http" or "udp" once started. Use it in a `with`, which stops it.

    `mode` is "play", "silent" (connections stay open), "sound" (audio only) or "close" (it disconnects).
    With `burst`, each connection gets that many frames at once and is then closed.
    """

    def __init__(self, clip, protocol="tcp", *, sound=False, password=None, burst=None):
        self.clip, self.mode, self.port = clip, "play", find_free_port()
        self.url = f"{protocol}://{HOST}:{self.port}" + ("/live.ts" if protocol == "http" else "")
        self.connected_at = []
        self.sent_at = []
        """When each frame of the newest connection was sent, in Unix seconds."""
        self._protocol, self._audio, self._password, self._burst = protocol, sound, password, burst
        self._stopped, self._thread = threading.Event(), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._stopped = threading.Event()
        if self._protocol == "udp":
            self._thread = threading.Thread(target=self._send_udp, daemon=True)
        else:
            listener = socket.create_server((HOST, self.port), backlog=256)
            self._thread = threading.Thread(target=self._accept_connections, args=[listener], daemon=True)
        self._thread.start()
        return self

    def stop(self):
        """Close every connection and refuse new ones."""
        self._stopped.set()
        if self._thread:
            self._thread.join()

    def _accept_connections(self, listener):
        with listener:
            listener.settimeout(0.05)
            while not self._stopped.is_set():
                with contextlib.suppress(TimeoutError):
                    threading.Thread(
                        target=self._serve_connection, args=[listener.accept()[0]], daemon=True
                    ).start()

    def _serve_connection(self, connection):
        self.connected_at.append(time.time())
        with connection, contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._protocol == "tcp" or self._authenticate(connection):
                self._send_frames(connection.sendall)

    def _authenticate(self, connection):
        with connection.makefile("rb") as lines:
            request = b"".join(itertools.takewhile(bytes.strip, lines))
        is_authenticated = (
            not self._password or base64.b64encode(f"{USER}:{self._password}".encode()) in request
        )
        status = (
            "200 OK" if is_authenticated else '401 Unauthorized\r\nWWW-Authenticate: Basic realm="camera"'
        )
        connection.sendall(f"HTTP/1.0 {status}\r\nConnection: close\r\n\r\n".encode())
        return is_authenticated

    def _send_udp(self):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:

            def write(data):
                for offset in range(0, len(data), _DATAGRAM_BYTES):
                    sender.sendto(data[offset : offset + _DATAGRAM_BYTES], (HOST, self.port))

            self._send_frames(write)

    def _send_frames(self, write):
        stopped = self._stopped
        sent_at = self.sent_at = []
        with contextlib.closing(Transmitter(self.clip, write, self._audio)) as transmitter:
            start_time, period = time.monotonic(), 0 if self._burst else float(transmitter.period)
            for index in itertools.islice(itertools.count(), self._burst):
                if stopped.wait(start_time + index * period - time.monotonic()) or self.mode == "close":
                    return
                if self.mode != "silent":
                    sent_at.append(time.time())
                    transmitter.send(index, has_video=self.mode == "play")
