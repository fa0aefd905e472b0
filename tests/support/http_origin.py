"""An HTTP origin, HLS recordings and TLS certificates for tests, on the loopback address only."""

import contextlib
import hashlib
import re
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.support.media import run_ffmpeg
from tests.support.programs import require_program
from tests.support.servers import HOST, MediaServer, find_free_port


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        origin, name = self.server.origin, self.path[1:].partition("?")[0]
        origin.requests.append((name, self.headers.get("Authorization")))
        with contextlib.suppress(OSError):
            if not origin.check_authorization(self):
                return
            content = origin.files.get(name)
            content = content(self) if callable(content) else content or 404
            if isinstance(content, int):
                self.send_body(content)
            elif content:
                self._send_file(content)

    def _send_file(self, content):
        if match := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, end = int(match[1]), int(match[2] or len(content) - 1)
            self.send_body(
                206, content[start : end + 1], {"Content-Range": f"bytes {start}-{end}/{len(content)}"}
            )
        else:
            self.send_body(200, content)

    def send_body(self, status, body=b"", headers=frozendict()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class HttpOrigin:
    """Serves `files`: by name, bytes or a function of the handler that returns bytes, a status or None."""

    def __init__(self, files, certificate=None, check_authorization=lambda _: True):
        self.files, self.check_authorization, self.requests = dict(files), check_authorization, []
        self._server = ThreadingHTTPServer((HOST, 0), _Handler)
        self._server.origin, self._server.handle_error = self, lambda *_: None
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.path, certificate.key_path)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://{HOST}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class TlsMediaServer(MediaServer):
    """Also serves RTSPS and RTMPS."""

    def __init__(self, certificate, password):
        super().__init__(password)
        self._certificate = certificate
        self.ports |= {"rtsps": find_free_port(), "rtmps": find_free_port()}

    def get_tls_url(self, name, scheme):
        plain_scheme = scheme.removesuffix("s")
        url = self.get_url(name, plain_scheme).replace(plain_scheme, scheme, 1)
        return url.replace(f":{self.ports[plain_scheme]}/", f":{self.ports[scheme]}/")

    def _build_config(self):
        config = super()._build_config() | {"rtspTransports": ["tcp"]}
        for protocol in ("rtsp", "rtmp"):
            config |= {
                f"{protocol}Encryption": "optional",
                f"{protocol}sAddress": f"{HOST}:{self.ports[protocol + 's']}",
                f"{protocol}ServerCert": self._certificate.path,
                f"{protocol}ServerKey": self._certificate.key_path,
            }
        return config


def create_certificate(directory, name, subject_name=f"IP:{HOST}"):
    """A self-signed certificate."""
    path, key_path = directory / f"{name}.pem", directory / f"{name}.key"
    options = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}".split()
    options += ["-addext", f"subjectAltName={subject_name}", "-out", path, "-keyout", key_path]
    subprocess.run([require_program("openssl"), *options], check=True, capture_output=True)
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(path.read_text())).hexdigest()
    return SimpleNamespace(path=str(path), key_path=str(key_path), fingerprint=fingerprint)


def create_hls_files(video, directory, options=""):
    """The files of an HLS recording by name: index.m3u8, and index0.ts onwards with one GOP each."""
    directory.mkdir()
    run_ffmpeg(video, f"-c copy -f hls -hls_time 0.1 -hls_list_size 0 {options}", directory / "index.m3u8")
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def build_playlist(numbers, *, has_ended=False):
    """A playlist of the one-second segments `numbers` of `create_hls_files`."""
    lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", f"#EXT-X-MEDIA-SEQUENCE:{numbers[0]}"]
    lines += [f"#EXTINF:1,\nindex{number}.ts" for number in numbers] + ["#EXT-X-ENDLIST"] * has_ended
    return "\n".join([*lines, ""]).encode()
