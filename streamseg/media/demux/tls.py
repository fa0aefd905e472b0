"""TLS for RTSP and RTMP sources: direct connections, and the options of FFmpeg."""

import socket
import ssl
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

from streamseg.core.settings import Settings
from streamseg.core.tls import create_tls_context, format_socket_error
from streamseg.errors import InputError, SourceError

_DEFAULT_PORTS = {"rtsps": 322, "rtmps": 443}


def _create_source_context(settings: Settings) -> ssl.SSLContext:
    try:
        return create_tls_context(settings.ca_file, settings.tls_fingerprint)
    except InputError as error:
        raise SourceError(str(error)) from None


def connect_tls(location: str, settings: Settings) -> ssl.SSLSocket:
    """Return a verified connection to the server of an rtsps or rtmps URL, or raise a SourceError."""
    url, context = urlsplit(location), _create_source_context(settings)
    try:
        address = url.hostname, url.port or _DEFAULT_PORTS[url.scheme]
        with socket.create_connection(address, settings.timeout) as connection:
            return context.wrap_socket(connection, server_hostname=url.hostname)
    except OSError as error:
        raise SourceError(format_socket_error(error)) from None
    except ValueError:
        raise SourceError("has no valid host and port") from None


def diagnose_tls(location: str, settings: Settings) -> SourceError | None:
    """Return the reason why a TLS connection to `location` fails, if it does."""
    try:
        connect_tls(location, settings).close()
    except SourceError as error:
        return error
    return None


@contextmanager
def open_ffmpeg_tls_options(settings: Settings) -> Generator[dict[str, str]]:
    """FFmpeg takes one file of authorities, and its default path exists only on some distributions."""
    system_file = ssl.get_default_verify_paths().cafile
    if not settings.ca_file:
        yield {"tls_verify": "1"} | ({"ca_file": system_file} if system_file else {})
        return
    _create_source_context(settings)  # validates ca_file
    with NamedTemporaryFile(suffix=".pem", delete_on_close=False) as bundle:
        bundle.write(b"\n".join(Path(path).read_bytes() for path in (settings.ca_file, system_file) if path))
        bundle.close()
        yield {"tls_verify": "1", "ca_file": bundle.name}
