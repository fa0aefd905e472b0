"""Verifying a source's TLS certificate, by the system's authorities, `ca_file` or `tls_fingerprint`."""

import hashlib
import socket
import ssl
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import urlsplit

from streamseg.core.settings import Settings
from streamseg.errors import SourceError

_DEFAULT_PORTS = {"rtsps": 322, "rtmps": 443}


class FingerprintError(ssl.SSLError):
    """The server's certificate is not the pinned one."""


def create_tls_context(settings: Settings) -> ssl.SSLContext:
    if settings.tls_fingerprint:
        return _create_pinned_context(settings.tls_fingerprint)
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # it rejects private authorities that FFmpeg accepts
    if settings.ca_file:
        try:
            context.load_verify_locations(settings.ca_file)
        except OSError:
            raise SourceError(f"ca_file {settings.ca_file} is not a readable PEM certificate") from None
    return context


def _create_pinned_context(fingerprint: str) -> ssl.SSLContext:
    """The check is part of each handshake, so no application data is sent to another certificate."""

    def do_handshake(connection: Any, *arguments: Any) -> None:
        super(type(connection), connection).do_handshake(*arguments)
        actual = hashlib.sha256(connection.getpeercert(binary_form=True) or b"").hexdigest()
        if actual != fingerprint:
            raise FingerprintError(0, f"its SHA-256 fingerprint, {actual}, does not match tls_fingerprint")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.sslsocket_class = type("PinnedSocket", (ssl.SSLSocket,), {"do_handshake": do_handshake})
    context.sslobject_class = type("PinnedObject", (ssl.SSLObject,), {"do_handshake": do_handshake})
    return context


def format_socket_error(error: OSError) -> str:
    if isinstance(error, FingerprintError):
        return f"bad TLS certificate: {error.strerror}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"bad TLS certificate: {error.verify_message.rstrip('.')}; see ca_file and tls_fingerprint"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {(error.reason or 'protocol error').replace('_', ' ').lower()}"
    if isinstance(error, TimeoutError):
        return "timed out"
    text = error.strerror or type(error).__name__
    return text[0].lower() + text[1:]


def connect_tls(location: str, settings: Settings) -> ssl.SSLSocket:
    """Return a verified connection to the server of an rtsps or rtmps URL, or raise a SourceError."""
    url, context = urlsplit(location), create_tls_context(settings)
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
    create_tls_context(settings)  # validates ca_file
    with NamedTemporaryFile(suffix=".pem", delete_on_close=False) as bundle:
        bundle.write(b"\n".join(Path(path).read_bytes() for path in (settings.ca_file, system_file) if path))
        bundle.close()
        yield {"tls_verify": "1", "ca_file": bundle.name}
