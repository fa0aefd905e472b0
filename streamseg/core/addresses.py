"""Parsing of network addresses. Errors omit the input, which may be a misplaced URL with a password."""

import re
from ipaddress import ip_address
from typing import NamedTuple

from streamseg.errors import UsageError

_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+|\*)):(\d{1,5})", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if self.is_ipv6 else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    """Parse HOST:PORT. An IPv6 host is in brackets, and `*` means all IPv4 interfaces."""
    match = _HOST_AND_PORT.fullmatch(text)
    if not match or not 0 < int(match[3]) < 65536:
        raise UsageError("expected HOST:PORT with a port from 1 to 65535, such as 127.0.0.1:9464")
    host = match[1] or match[2]
    # ZeroMQ cannot bind to a host name.
    return Address({"*": "0.0.0.0", "localhost": "127.0.0.1"}.get(host, host), int(match[3]))


def parse_endpoint(text: str) -> str:
    """Validate and normalize a ZeroMQ endpoint. ZeroMQ itself would wrap port 70000 to 4464."""
    scheme, _, address = text.partition("://")
    if scheme == "ipc" and address:
        return text
    try:
        return f"tcp://{parse_address(address if scheme == 'tcp' else '')}"
    except UsageError:
        raise UsageError(
            "expected tcp://HOST:PORT with a port from 1 to 65535, such as tcp://127.0.0.1:5557, or ipc://PATH"
        ) from None


def is_local_endpoint(endpoint: str) -> bool:
    """Whether a validated `endpoint` is an IPC socket or a loopback address."""
    return endpoint.startswith("ipc://") or _parse_tcp_address(endpoint).is_loopback


def derive_replay_endpoint(endpoint: str, announced: str | None = None) -> str:
    """Return a publisher's replay endpoint: the `announced` one, or else the port after `endpoint`.

    Only the port of an announced TCP endpoint is used, so a publisher cannot redirect to another host.
    """
    if announced and announced.startswith("tcp://"):
        host = "127.0.0.1" if endpoint.startswith("ipc://") else _parse_tcp_address(endpoint).host
        return f"tcp://{_parse_tcp_address(announced)._replace(host=host)}"
    if announced and is_local_endpoint(endpoint):
        return parse_endpoint(announced)
    if endpoint.startswith("ipc://"):
        return f"{endpoint}.replay"
    host, port = _parse_tcp_address(endpoint)
    if port == 65535:
        raise UsageError("replay needs the port after the publisher's; choose a lower one, or give --replay")
    return f"tcp://{Address(host, port + 1)}"


def _parse_tcp_address(endpoint: str) -> Address:
    return parse_address(endpoint.removeprefix("tcp://"))
