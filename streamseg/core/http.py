"""The HTTP client of sources and sinks, with their TLS settings and the environment's proxies."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from ipaddress import ip_address, ip_network
from ssl import SSLError
from typing import Any
from urllib.request import getproxies

import httpx
lazy from socksio import SOCKSError

from streamseg.core.settings import Settings
from streamseg.core.tls import create_tls_context, format_socket_error

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_HOST_AND_PORT_PATTERN = re.compile(r"(\[.*\]|[^:]*):(\d{1,5})")


def create_http_client(
    *,
    ca_file: str | None = None,
    tls_fingerprint: str | None = None,
    timeout: float | httpx.Timeout = 10.0,
    headers: Mapping[str, str] | None = None,
) -> httpx.Client:
    """Raises InputError for a bad `ca_file` or `tls_fingerprint`, which mean the same as in `Settings`.

    The message of a request's `ConnectError` or `ProxyError` is one line without secrets.
    """
    settings = Settings().updated(ca_file=ca_file, tls_fingerprint=tls_fingerprint)
    return httpx.Client(transport=_ProxySelectingTransport(settings), timeout=timeout, headers=headers)


def find_socket_error(error: BaseException | None) -> OSError | None:
    while error and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    return error if isinstance(error, OSError) else None


class _ProxySelectingTransport(httpx.BaseTransport):
    """httpx's own selection ignores IPv4 ranges, and raises on IPv6 ranges and on proxies that are unused."""

    def __init__(self, settings: Settings) -> None:
        self._ca_file, self._proxies = settings.ca_file, getproxies()
        self._tls_context = create_tls_context(settings.ca_file, settings.tls_fingerprint)
        self._direct_transport = httpx.HTTPTransport(self._tls_context)
        self._proxy_transports: dict[str, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        key = find_proxy_key(request.url, self._proxies)
        try:
            if key:
                return self._send_through_proxy(request, key)
            return self._direct_transport.handle_request(request)
        except httpx.ConnectError as error:
            raise httpx.ConnectError(_format_error(error)) from None

    def close(self) -> None:
        for transport in (self._direct_transport, *self._proxy_transports.values()):
            transport.close()

    def _send_through_proxy(self, request: httpx.Request, key: str) -> httpx.Response:
        prefix = f"the proxy in {key.upper()}_PROXY"
        if key not in self._proxy_transports:
            try:
                url = _parse_proxy_url(self._proxies[key])
            except ValueError as error:
                raise httpx.ProxyError(f"{prefix}: {error}") from None
            # `tls_fingerprint` is that of the origin, not of the proxy.
            proxy_context = create_tls_context(self._ca_file) if url.scheme == "https" else None
            proxy = httpx.Proxy(url, ssl_context=proxy_context)
            self._proxy_transports[key] = httpx.HTTPTransport(self._tls_context, proxy=proxy)
        timeout = request.extensions["timeout"]["connect"]
        request.extensions.setdefault("trace", partial(_set_socks_timeout, timeout))
        try:
            return self._proxy_transports[key].handle_request(request)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if isinstance(find_socket_error(error), SSLError):  # of the origin, or of the proxy
                raise httpx.ProxyError(f"{_format_error(error)} (through {prefix})") from None
            raise httpx.ProxyError(f"{prefix}: {_format_error(error)}") from None
        except SOCKSError:
            raise httpx.ProxyError(f"{prefix}: it does not respond with SOCKS5") from None


def _set_socks_timeout(timeout: float | None, event: str, arguments: dict[str, Any]) -> None:
    """httpcore reads the SOCKS handshake without a timeout."""
    if event == "socks.setup_socks5_connection.started":
        stream = arguments["stream"]
        stream.read = partial(stream.read, timeout=timeout)


def _format_error(error: Exception) -> str:
    cause = find_socket_error(error)
    return format_socket_error(cause) if cause else str(error)


def find_proxy_key(url: httpx.URL, proxies: Mapping[str, str]) -> str | None:
    """Return the key of `proxies`, a result of `getproxies`, that applies to `url`; None for no proxy."""
    if any(_is_excluded(url, entry) for entry in proxies.get("no", "").lower().replace(",", " ").split()):
        return None
    return next((key for key in (url.scheme, "all") if proxies.get(key)), None)


def _parse_proxy_url(text: str) -> httpx.URL:
    """Raises ValueError, whose message omits `text`, because that may contain a password."""
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme == "socks":  # as GNOME sets it
            url = url.copy_with(scheme="socks5")
        if url.scheme in _PROXY_SCHEMES and url.host and 0 < (url.port or 1) < 65536:
            return url
    raise ValueError(f"expected SCHEME://HOST:PORT, with a SCHEME of {', '.join(_PROXY_SCHEMES)}")


def _is_excluded(url: httpx.URL, entry: str) -> bool:
    """`entry` is `*`, a domain, an address or a CIDR range, with an optional scheme and port."""
    scheme, _, host = entry.rstrip("/").rpartition("://")
    if scheme not in ("", "all", url.scheme):
        return False
    if match := _HOST_AND_PORT_PATTERN.fullmatch(host):
        if int(match[2]) != (url.port or _DEFAULT_PORTS.get(url.scheme)):
            return False
        host = match[1]
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(re.sub(r"[\[\]]", "", host), strict=False)
    return host == "*" or f".{url.host}".endswith(f".{host.lstrip('*.')}")
