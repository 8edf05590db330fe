"""A stand-in for the API that records requests and answers from a case's script."""

from __future__ import annotations

import contextlib
import json
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs

from tests.contract.outcomes import Json

STORAGE_PREFIX = "/storage/"  # stands in for presigned object-store URLs
DEFAULT_ID = "00000000-0000-4000-8000-000000000001"


@dataclass(frozen=True)
class Request:
    """One HTTP request as the stub received it."""

    method: str
    path: str
    query: Json
    body: bytes
    content_type: str
    authorization: str | None

    def as_json(self) -> Json:
        """Return the request in the notation of the case files."""
        out: Json = {"method": self.method, "path": self.path}
        if self.query:
            out["query"] = self.query
        text = self.body.decode(errors="backslashreplace")
        if self.content_type == "application/json" and not self.is_storage:
            with contextlib.suppress(ValueError):
                parsed = json.loads(text)
                return out if parsed == {} else out | {"json": parsed}
        return out | {"text": text} if text else out

    @property
    def is_storage(self) -> bool:
        return self.path.startswith(STORAGE_PREFIX)


class Stub(ThreadingHTTPServer):
    """Records requests and answers them from the current case's script."""

    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), StubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies: list[Json] = []
        self.requests: list[Request] = []

    def reply_to(self, request: Request) -> Json:
        self.requests.append(request)
        for reply in self.replies:
            same_route = (reply["method"], reply["path"]) == (request.method, request.path)
            if same_route and reply.get("query", {}).items() <= request.query.items():
                return reply
        if request.is_storage:
            return {}
        if request.method == "DELETE":
            return {"status": 204}
        if request.method == "GET":  # passes both for a record and for an empty page
            page: Json = {"count": 0, "next": None, "previous": None, "results": []}
            return {"json": {"id": DEFAULT_ID} | page}
        return {"json": {"id": DEFAULT_ID}}

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class StubHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Stub

    def respond(self) -> None:
        path, _, query = self.path.partition("?")
        fields = parse_qs(query, keep_blank_values=True)
        reply = self.server.reply_to(
            Request(
                method=self.command,
                path=path,
                query={k: v[0] if len(v) == 1 else v for k, v in fields.items()},
                body=self.read_body(),
                content_type=self.headers.get_content_type(),
                authorization=self.headers.get("Authorization"),
            )
        )
        is_json = "json" in reply
        payload = (json.dumps(reply["json"]) if is_json else reply.get("text", "")).encode()
        self.send_response(reply.get("status", 200))
        self.send_header("Content-Type", "application/json" if is_json else "text/plain")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().split(b";")[0], 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the access log out of the report."""


@contextlib.contextmanager
def serve_stub() -> Iterator[Stub]:
    with Stub() as stub:
        threading.Thread(target=stub.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield stub
        finally:
            stub.shutdown()
