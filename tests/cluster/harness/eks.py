"""A scripted EKS with one cluster, and as much of CloudFormation as gives one stack's outputs."""

import http.server
import json
import threading
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit


class ScriptedEks(http.server.ThreadingHTTPServer):
    def __init__(self, name: str, endpoint: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.cluster: dict[str, Any] = {"name": name, "endpoint": endpoint}
        self.has_add_on = True
        self.associations: list[dict[str, str]] = []
        self.outputs: dict[str, str] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, path: list[str], query: dict[str, str], body: bytes) -> Any:
        """None if there is no such thing."""
        match path:
            case ["clusters"]:
                return {"clusters": [self.cluster["name"]]}
            case ["clusters", name, *_] if name != self.cluster["name"]:
                return None
            case ["clusters", _]:
                return {"cluster": self.cluster}
            case [*_, "addons", "eks-pod-identity-agent"] if self.has_add_on:
                return {"addon": {}}
            case [*_, "pod-identity-associations"] if body:
                self.associations.append(json.loads(body) | {"associationId": str(len(self.associations))})
                return {"association": self.associations[-1]}
            case [*_, "pod-identity-associations"]:
                return {"associations": [it for it in self.associations if query.items() <= it.items()]}
            case [*_, "pod-identity-associations", number]:
                return {"association": self.associations[int(number)]}
        return None

    def described_stack(self) -> str:
        outputs = "".join(
            f"<member><OutputKey>{key}</OutputKey><OutputValue>{value}</OutputValue></member>"
            for key, value in self.outputs.items()
        )
        stacks = f"<Stacks><member><Outputs>{outputs}</Outputs></member></Stacks>"
        return f"<DescribeStacksResponse><DescribeStacksResult>{stacks}</DescribeStacksResult></DescribeStacksResponse>"


class Handler(http.server.BaseHTTPRequestHandler):
    server: ScriptedEks

    def respond(self) -> None:
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        if url.path == "/":
            status, text = 200, self.server.described_stack()
        else:
            reply = self.server.answer(url.path.split("/")[1:], dict(parse_qsl(url.query)), body)
            status, text = 200 if reply else 404, json.dumps(reply or {"__type": "ResourceNotFoundException"})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = respond

    def log_message(self, *_: Any) -> None:
        pass
