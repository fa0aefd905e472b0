"""Verifying a server's TLS certificate, by the system's authorities, `ca_file` or `tls_fingerprint`."""

import hashlib
import ssl
from typing import Any

from streamseg.errors import InputError

# Python's default omits RSA key exchange, which is all that some cameras offer. It has the lowest priority.
_TLS_12_CIPHERS = "@SECLEVEL=2:ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:kRSA+AESGCM:kRSA+AES:!aNULL:!AESCCM"


class FingerprintError(ssl.SSLError):
    """The server's certificate is not the pinned one."""


def create_tls_context(ca_file: str | None, fingerprint: str | None = None) -> ssl.SSLContext:
    """`fingerprint` is in lowercase hexadecimal. Raises InputError for an unusable `ca_file`."""
    context = _create_pinned_context(fingerprint) if fingerprint else _create_verifying_context(ca_file)
    context.set_ciphers(_TLS_12_CIPHERS)
    return context


def _create_verifying_context(ca_file: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # it rejects private authorities that FFmpeg accepts
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError:
            raise InputError(f"ca_file {ca_file} is not a readable PEM certificate") from None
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
