"""A front for the API server, or for Rollcall, that can turn requests away, or accept a watch and never answer it."""

import contextlib
import http.server
import json
import threading
from typing import Any, Self

from .control_plane import Kubernetes
from .processes import session
from .rollcall import Rollcall


class Gateway(http.server.ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, upstream: Kubernetes | Rollcall) -> None:
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.upstream, self.url = upstream.url, f"http://127.0.0.1:{self.server_port}"
        self.is_throttling = False
        self.forbidden_route: str | None = None
        self.node_watches_to_hang = 0
        self.lease_reads = 0
        self.closed = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self.shutdown()
        self.server_close()


class Forwarder(http.server.BaseHTTPRequestHandler):
    server: Gateway

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.lease_reads += "/leases/" in self.path
        if self.server.is_throttling:
            self.begin(429, {"retry-after": "1"})
            self.wfile.write(json.dumps({"status": "Failure", "reason": "TooManyRequests", "code": 429}).encode())
        elif self.server.forbidden_route == self.path:
            self.begin(403, {})
        elif self.server.node_watches_to_hang and self.path.startswith("/api/v1/nodes?") and "watch=" in self.path:
            self.server.node_watches_to_hang -= 1
            self.server.closed.wait()
        else:
            headers = {name: self.headers[name] for name in ["authorization", "accept", "content-type"]}
            url = self.server.upstream + self.path
            with contextlib.suppress(OSError):
                reply = session().request(self.command, url, data=body, headers=headers, verify=False, stream=True)
                self.begin(reply.status_code, {})
                for chunk in reply.iter_content(chunk_size=None):
                    self.wfile.write(chunk)

    do_GET = do_POST = do_PATCH = do_DELETE = forward

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"content-type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass
