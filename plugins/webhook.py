"""A sink that posts each event to a URL."""

import base64
import hmac
import logging
import time
from email.utils import parsedate_to_datetime
from urllib.parse import quote

import httpx
import msgspec

from streamseg import Event, SinkContext, UsageError, create_http_client

log = logging.getLogger("streamseg.webhook")

_PERMANENT_FAILURE_STATUSES = (400, 413, 422)  # a retry would only block later events
_MAX_RETRY_AFTER_SECONDS = 3600.0
_MAX_SLEEP_SECONDS = 10.0  # `send` raises instead of blocking for longer
_BASE64_SECRET_PREFIX = "whsec_"


class Webhook:
    """With a `secret`, each request is signed. `timeout` is in seconds. `snapshots` embeds JPEGs."""

    def __init__(
        self,
        url: str,
        secret: str | None = None,
        timeout: float = 10.0,
        snapshots: bool = False,
        ca_file: str | None = None,
        tls_fingerprint: str | None = None,
    ) -> None:
        if not isinstance(url, str) or not _is_http_url(url):
            raise UsageError("url: expected http://HOST/PATH or https://..., with a password percent-encoded")
        if not isinstance(timeout, int | float) or not 0 < timeout <= 3600:
            raise UsageError("timeout: expected a number of seconds up to 3600")
        if not isinstance(secret, str | None):
            raise UsageError("secret: expected a string")
        if not isinstance(snapshots, bool):
            raise UsageError("snapshots: expected true or false")
        if tls_fingerprint and not url.startswith("https://"):
            raise UsageError("tls_fingerprint needs an https:// url")
        self._url, self._secret, self._has_snapshots = url, secret, snapshots
        self._context: SinkContext | None = None
        self._standard_key = _decode_standard_key(secret) if secret else b""
        self._earliest_retry_time = time.monotonic()
        self._client = create_http_client(
            ca_file=ca_file,
            tls_fingerprint=tls_fingerprint,
            timeout=timeout,
            headers={"Content-Type": "application/json"},
        )

    def set_context(self, context: SinkContext) -> None:
        self._context = context

    def send(self, event: Event) -> None:
        if (delay_seconds := self._earliest_retry_time - time.monotonic()) > _MAX_SLEEP_SECONDS:
            raise OSError(f"the receiver's Retry-After ends in {delay_seconds:.0f} s")
        time.sleep(max(0.0, delay_seconds))
        idempotency_key = quote(f"{event.stream}/{event.epoch}/{event.seq}")  # header values are ASCII
        jpeg = self._context.read_snapshot(event) if self._context and self._has_snapshots else None
        content = msgspec.to_builtins(event) | {"snapshot_base64": jpeg} if jpeg else event
        response = self._post_json(idempotency_key, content)
        if jpeg and response.status_code in _PERMANENT_FAILURE_STATUSES:
            log.warning("a webhook's receiver refused a snapshot with status %d", response.status_code)
            response = self._post_json(idempotency_key, event)
        if response.status_code in _PERMANENT_FAILURE_STATUSES:
            log.error(
                "a webhook's receiver refused the event %s with status %d",
                idempotency_key,
                response.status_code,
            )
        elif not response.is_success:
            delay_seconds = _parse_retry_after(response.headers.get("Retry-After", ""))
            self._earliest_retry_time = time.monotonic() + delay_seconds
            detail = f", with a Retry-After of {delay_seconds:.0f} s" if delay_seconds else ""
            raise OSError(f"the receiver returned status {response.status_code}{detail}")

    def close(self) -> None:
        self._client.close()

    def _post_json(self, idempotency_key: str, content: object) -> httpx.Response:
        body = msgspec.json.encode(content)
        headers = self._build_headers(idempotency_key, body)
        with self._client.stream("POST", self._url, content=body, headers=headers) as response:
            next(response.iter_raw(1 << 16), None)  # a bounded read, so the connection is reused
        return response

    def _build_headers(self, idempotency_key: str, body: bytes) -> dict[str, str]:
        # Standard Webhooks forbids "." in the id, as it separates the signed fields.
        message_id, timestamp = idempotency_key.replace(".", "%2E"), int(time.time())
        headers = {
            "Idempotency-Key": idempotency_key,
            "webhook-id": message_id,
            "webhook-timestamp": str(timestamp),
        }
        if self._secret:
            content = b"%d.%b" % (timestamp, body)
            signature = hmac.digest(self._secret.encode(), content, "sha256")
            headers["Streamseg-Signature"] = f"t={timestamp},sha256={signature.hex()}"
            signature = hmac.digest(self._standard_key, b"%b.%b" % (message_id.encode(), content), "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        return headers


def _decode_standard_key(secret: str) -> bytes:
    """Return the Standard Webhooks key: the Base64 after `whsec_`, or else the UTF-8 of `secret`."""
    if not secret.startswith(_BASE64_SECRET_PREFIX):
        return secret.encode()
    try:
        return base64.b64decode(secret.removeprefix(_BASE64_SECRET_PREFIX) + "==")
    except ValueError:
        raise UsageError(f"secret: expected Base64 after {_BASE64_SECRET_PREFIX}") from None


def _parse_retry_after(value: str) -> float:
    """Return the delay in seconds, given as a number or an HTTP date; 0 if `value` is neither."""
    try:
        seconds = (
            float(value) if value.isdecimal() else parsedate_to_datetime(value).timestamp() - time.time()
        )
    except ValueError, OverflowError:
        return 0.0
    return min(max(0.0, seconds), _MAX_RETRY_AFTER_SECONDS)


def _is_http_url(url: str) -> bool:
    try:
        return url.startswith(("http://", "https://")) and bool(httpx.URL(url).host)
    except httpx.InvalidURL:  # its message may contain part of a password
        return False
