"""HTTP access control: token authentication, and protection from cross-site requests and DNS rebinding."""

import hmac
from collections.abc import Collection
from ipaddress import ip_address
from typing import NamedTuple

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamseg.web.assets import PAGE_IMPORT_MAP, compute_csp_hash

LOGIN_PATH = "/api/login"
_PROBE_PATHS = ("/healthz", "/readyz")
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'self'; script-src 'self' {compute_csp_hash(PAGE_IMPORT_MAP)}; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def build_error_response(status_code: int, message: str) -> Response:
    return JSONResponse({"error": message}, status_code)


class AccessPolicy(NamedTuple):
    """`exposed` is true if the server is bound to a non-loopback address. `hosts` are allowed Host names."""

    exposed: bool = False
    token: str | None = None
    open_metrics: bool = False
    hosts: Collection[str] = ()

    @property
    def cookie(self) -> tuple[str, str]:
        """The login cookie's name and value. The name depends on `token`, as a host's ports share cookies."""
        name, value = (
            hmac.digest((self.token or "").encode(), part, "sha256").hex() for part in (b"n", b"v")
        )
        return f"streamseg-{name[:8]}", value

    def is_valid_token(self, text: str) -> bool:
        return self.token is not None and _compare_secret(text, self.token)

    def check_request(self, request: Request) -> Response | None:
        """Return an error response if `request` is denied, or None if it is allowed."""
        path, headers = request.scope["path"], request.headers
        if path in _PROBE_PATHS or (path == "/metrics" and self.open_metrics):
            return None
        if self.exposed and not self.token:
            return build_error_response(
                403, "on a non-loopback address, the service must be started with --token"
            )
        scheme, _, credential = headers.get("authorization", "").partition(" ")
        has_token, host = (
            scheme.lower() == "bearer" and self.is_valid_token(credential),
            headers.get("host", ""),
        )
        if not has_token and not self._is_allowed_host(host):
            return build_error_response(
                403, "unknown host name; use an IP address, or add the name to --http-hosts"
            )
        is_public = path == "/" or path.startswith("/static/")
        is_same_origin = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if not is_public and not (
            is_same_origin and headers.get("origin", f"://{host}").partition("://")[2] == host
        ):
            return build_error_response(403, "cross-site requests are not allowed")
        if self.token and not (has_token or is_public or path == LOGIN_PATH):
            name, value = self.cookie
            if not _compare_secret(request.cookies.get(name, ""), value):
                return build_error_response(401, "a token is required")
        return None

    def _is_allowed_host(self, host: str) -> bool:
        """DNS rebinding requires a domain name, so IP addresses and localhost are always allowed."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()
        try:
            ip_address(name)
        except ValueError:
            return name == "localhost" or name in self.hosts
        return True


class AccessMiddleware:
    """Enforces an `AccessPolicy` and adds the security headers to every response."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy) -> None:
        self._app, self._policy = app, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        await (self._policy.check_request(Request(scope)) or self._app)(scope, receive, send_with_headers)


def _compare_secret(credential: str, expected: str) -> bool:
    return hmac.compare_digest(credential.encode(errors="replace"), expected.encode())
