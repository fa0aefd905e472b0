"""The webhook sink's headers, and its handling of Retry-After."""

import threading
import time
from contextlib import closing
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest
import standardwebhooks
from streamseg_plugins.webhook import Webhook

from tests.support.event_builder import make_event
from tests.support.servers import HOST

EVENT = make_event("stream.down", 0, reason="timed out")


@pytest.fixture
def receiver():
    """Responds with 429 for each of `retry_after_values`, then with 204."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((time.monotonic(), dict(self.headers), body))
            self.send_response_only(429 if server.retry_after_values else 204)
            if server.retry_after_values:
                self.send_header("Retry-After", server.retry_after_values.pop(0))
            self.end_headers()

    with HTTPServer((HOST, 0), Handler) as server:
        server.requests, server.retry_after_values, server.url = [], [], f"http://{HOST}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("secret", "key"), [("whsec_c2VjcmV0IQ", "whsec_c2VjcmV0IQ"), ("s3", b"s3")])
@pytest.mark.parametrize("stream", ["hall.east", "Tür", "門"])
def test_standard_webhooks_library_verifies_the_request(receiver, secret, key, stream):
    with closing(Webhook(receiver.url, secret)) as sink:
        sink.send(make_event("stream.down", 0, stream, reason="timed out"))
    [(_, headers, body)] = receiver.requests
    assert standardwebhooks.Webhook(key).verify(body, headers)["stream"] == stream
    assert unquote(headers["Idempotency-Key"]) == unquote(headers["webhook-id"]) == f"{stream}/e/0"
    assert "." not in headers["webhook-id"] and "Streamseg-Signature" in headers


@pytest.mark.parametrize(("value", "min_seconds"), [("1", 1), ("soon", 0), ("-5", 0)])
def test_retry_waits_for_retry_after(receiver, value, min_seconds):
    receiver.retry_after_values.append(value)
    with closing(Webhook(receiver.url)) as sink:
        with pytest.raises(OSError, match="429"):
            sink.send(EVENT)
        sink.send(EVENT)
    assert receiver.requests[1][0] - receiver.requests[0][0] >= min_seconds


@pytest.mark.parametrize("is_date", [False, True])
def test_long_retry_after_neither_blocks_nor_sends(receiver, is_date):
    receiver.retry_after_values.append(formatdate(time.time() + 600, usegmt=True) if is_date else "9" * 400)
    with closing(Webhook(receiver.url)) as sink:
        for _ in range(2):
            with pytest.raises(OSError, match="Retry-After"):
                sink.send(EVENT)
    assert len(receiver.requests) == 1
