"""An HTTP server that records the events that are posted to it."""

import json
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.servers import HOST


@contextmanager
def start_receiver():
    """Yield a server with `url`, the accepted `events` by path, and a replaceable `get_status(path)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (status := server.get_status(self.path)) == 204:
                server.events[self.path].append(event)
            self.send_response_only(status)
            self.end_headers()

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.events, server.url = defaultdict(list), f"http://{HOST}:{server.server_port}"
        server.get_status = lambda _: 204
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
