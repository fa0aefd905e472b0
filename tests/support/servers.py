"""Free ports and a real media server, on the loopback address only."""

import base64
import contextlib
import hashlib
import itertools
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from tests.support.programs import require_program

HOST = "127.0.0.1"
USER = "viewer"

# Below the ports that the system assigns to outgoing connections at any time.
_EVEN_PORTS = range(20_000, 32_000, 2)
_port_indices = itertools.count(os.getpid() * 97)
_port_locks = contextlib.ExitStack()


def find_free_port():
    """An even port that is free, as is the next. No other test process gets either while this one lives."""
    for _ in _EVEN_PORTS:
        port = _EVEN_PORTS[next(_port_indices) % len(_EVEN_PORTS)]
        with contextlib.suppress(OSError), contextlib.ExitStack() as probes:
            for number, socket_type in itertools.product(
                (port, port + 1), (socket.SOCK_STREAM, socket.SOCK_DGRAM)
            ):
                probes.enter_context(socket.socket(type=socket_type)).bind((HOST, number))
            # Holding the UDP port of half the number is a lock that is released when the process exits.
            lock = _port_locks.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            lock.bind((HOST, port // 2))
            return port
    raise RuntimeError("no free pair of ports")


def _kill_process(process):
    process.kill()
    process.wait()


class MediaServer:
    """mediamtx serving RTSP, RTMP and HLS. Use it in a `with`, which starts it and ends all that it started.

    With a `password`, readers must log in; `url` includes the credentials.
    """

    def __init__(self, password=None):
        self._mediamtx, self._ffmpeg = require_program("mediamtx"), require_program("ffmpeg")
        self.password = password
        self.ports = {protocol: find_free_port() for protocol in ("rtsp", "rtmp", "hls", "rtp")}
        self._directory = tempfile.TemporaryDirectory()
        self._log = Path(self._directory.name, "log")
        self._log.touch()
        self._server = None
        self._videos = {}
        self._publishers = {}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        self._directory.cleanup()

    def get_url(self, name, protocol="rtsp"):
        """Where to read a published stream, by "rtsp", "rtmp" or "hls"."""
        address = f"{HOST}:{self.ports[protocol]}/{name}"
        secret = quote(self.password or "", safe="")
        if protocol == "rtmp":
            return f"rtmp://{address}" + (f"?user={USER}&pass={secret}" if secret else "")
        login = f"{USER}:{secret}@" if secret else ""
        return f"rtsp://{login}{address}" if protocol == "rtsp" else f"http://{login}{address}/index.m3u8"

    def start(self, **videos):
        """Start on the same ports as before, and publish again what was published, or `videos` by name."""
        self._videos |= videos
        config = Path(self._directory.name, "mediamtx.yml")
        config.write_text(json.dumps(self._build_config()))
        self._server = self._launch([self._mediamtx, config], "[HLS]")
        for name, video_file in self._videos.items():
            self.publish(name, video_file)

    def publish(self, name, video_file):
        """Loop a file in real time, and return its RTSP URL once it can be read."""
        self._videos[name] = video_file
        command = [self._ffmpeg, "-nostdin", "-v", "error", "-re", "-stream_loop", "-1", "-i", video_file]
        command += ["-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp"]
        command += [f"rtsp://{HOST}:{self.ports['rtsp']}/{name}"]
        self._publishers[name] = self._launch(command, f"is publishing to path '{name}'")
        return self.get_url(name)

    def wait_for_playlist(self, name):
        """The server holds this request until the first HLS segments are complete."""
        with build_opener(ProxyHandler({}), HTTPCookieProcessor()).open(
            self.get_url(name, "hls"), timeout=30
        ):
            pass

    def stop_publishing(self, name):
        """End one stream while the server stays up."""
        _kill_process(self._publishers.pop(name))
        del self._videos[name]

    def kill(self):
        """End the server without warning, as a crash would."""
        if self._server:
            _kill_process(self._server)
        while self._publishers:
            _kill_process(self._publishers.popitem()[1])

    def restart(self):
        self.kill()
        self.start()

    def pause(self):
        """Keep every connection open, but stop responding."""
        self._server.send_signal(signal.SIGSTOP)

    def resume(self):
        self._server.send_signal(signal.SIGCONT)

    def _launch(self, command, ready_line):
        """Start a program, and wait until the server's log has one more `ready_line`."""
        initial_count = self._log.read_text().count(ready_line)
        with self._log.open("ab") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self._directory.name)
        try:
            deadline = time.monotonic() + 30
            while self._log.read_text().count(ready_line) == initial_count:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{self._log.read_text()}")
                time.sleep(0.02)
        except BaseException:
            _kill_process(process)
            raise
        return process

    def _build_config(self):
        reader = {"user": "any"}
        if self.password:  # hashed, because mediamtx allows only some characters in a plain one
            digest = base64.b64encode(hashlib.sha256(self.password.encode()).digest()).decode()
            reader = {"user": USER, "pass": f"sha256:{digest}"}
        return {
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {**reader, "permissions": [{"action": "read"}]},
            ],
            "readTimeout": "120s",  # publishers stay connected while the server is suspended
            "rtspTransports": ["tcp", "udp"],
            "rtspAddress": f"{HOST}:{self.ports['rtsp']}",
            "rtpAddress": f"{HOST}:{self.ports['rtp']}",
            "rtcpAddress": f"{HOST}:{self.ports['rtp'] + 1}",
            "rtmpAddress": f"{HOST}:{self.ports['rtmp']}",
            "hlsAddress": f"{HOST}:{self.ports['hls']}",
            "hlsVariant": "mpegts",
            "hlsAlwaysRemux": True,
            "webrtc": False,
            "srt": False,
            "paths": {"all_others": {}},
        }
