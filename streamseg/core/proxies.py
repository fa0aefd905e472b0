"""Selects a URL's proxy from `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network

import httpx

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_HOST_AND_PORT_PATTERN = re.compile(r"(\[.*\]|[^:]*):(\d{1,5})")


def find_proxy_key(url: httpx.URL, proxies: Mapping[str, str]) -> str | None:
    """Return the key of `proxies`, a result of `getproxies`, that applies to `url`; None for no proxy."""
    if any(
        _matches_exclusion(url, entry) for entry in proxies.get("no", "").lower().replace(",", " ").split()
    ):
        return None
    return next((key for key in (url.scheme, "all") if proxies.get(key)), None)


def parse_proxy_url(text: str) -> httpx.URL:
    """Raises ValueError, whose message omits `text`, because that may contain a password."""
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme == "socks":  # as GNOME sets it
            url = url.copy_with(scheme="socks5")
        if url.scheme in _PROXY_SCHEMES and url.host and 0 < (url.port or 1) < 65536:
            return url
    raise ValueError(f"expected SCHEME://HOST:PORT, with a SCHEME of {', '.join(_PROXY_SCHEMES)}")


def _matches_exclusion(url: httpx.URL, entry: str) -> bool:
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
