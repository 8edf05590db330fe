"""The simulator on a loopback port, in a thread of its own."""

import asyncio
import contextlib
import socket
import tempfile
import threading
from collections import deque
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl

import uvicorn
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect
from starlette.requests import Request as RawRequest
from starlette.responses import HTMLResponse, Response
from starlette.types import Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from simulator import auth0, console, files, metrics, push, records, servers
from simulator.access import authenticate
from simulator.approvals import APPROVALS, decide
from simulator.faults import Fault, Faults
from simulator.seed import populate
from simulator.tenant import REGION, WORKSPACE, Tenant
from simulator.web import ROUTES, Refusal, Request, not_found
from simulator.world import World

__all__ = [
    "Simulator",
    "auth0",
    "console",
    "metrics",
    "servers",
]  # importing a module registers its routes
records.route_tables()

STALL_S = 60


def _json_response(status: int, content: Any, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(content), status, headers, "application/json")


class Simulator:
    def __init__(self, hosts: int = 12, rows: int = 3, port: int = 0) -> None:
        self._socket = socket.create_server(("127.0.0.1", port), backlog=2048)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._storage = tempfile.TemporaryDirectory(prefix="alpacon-simulator-")
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.world = World(self.url, Path(self._storage.name), Tenant(self.url))
        populate(self.world, hosts, rows)
        self.faults = Faults()
        self.latency_s = 0.0
        self.requests: deque[Request] = deque(maxlen=20_000)
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            lifespan="off",
            ws="websockets-sansio",
            log_config=None,
            access_log=False,
            timeout_keep_alive=75,  # as nginx
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._server.should_exit = self._server.force_exit = True
        self._storage.cleanup()

    def variables(self, token: str | None = None) -> dict[str, str]:
        """What points a gateway at this simulator."""
        prefix = f"ALPACON_MCP_{REGION}_{WORKSPACE}".upper()
        return {f"{prefix}_URL": self.url} | ({f"{prefix}_TOKEN": token} if token else {})

    def fail(self, kind: str, method: str = "", path: str = "", **details: Any) -> None:
        self.faults.planned.append(Fault(kind, method, path, **details))

    def decide_latest(self, verdict: str = "approved") -> None:
        """Do what a person would do in the console, to the newest request that is waiting."""
        waiting = (row for row in self.world.rows(APPROVALS) if row["status"] == "pending")
        decide(self.world, next(waiting)["id"], verdict)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await push.serve(self.world, WebSocket(scope, receive, send))
            return
        raw = RawRequest(scope, receive)
        request = Request(raw.method, scope["path"], dict(raw.query_params), dict(raw.headers))
        self.requests.append(request)
        if self.latency_s:
            await asyncio.sleep(self.latency_s)
        fault = self.faults.draw(request)
        with contextlib.suppress(ClientDisconnect):
            response = Response()
            if fault is None or fault.applied:
                response = await self._answer(raw, request)
            else:
                await raw.body()
            if fault:
                await self._spoil(fault, response, raw, send)
            else:
                await response(scope, receive, send)

    async def _answer(self, raw: RawRequest, request: Request) -> Response:
        if request.path.startswith("/storage/"):
            return await files.storage(self.world, raw)
        try:
            if body := await raw.body():
                request.body = (
                    from_json(body) if body[:1] == b"{" else dict(parse_qsl(body.decode()))
                )
            answer = self._route(request)
        except Refusal as refusal:
            answer = _json_response(refusal.status, refusal.body, refusal.headers)
        except (LookupError, ValueError, TypeError):
            answer = 400, {"detail": "The simulator cannot make sense of this request."}
        if isinstance(answer, Response):
            return answer
        if answer is None:
            return Response(status_code=204)
        status, content = answer if isinstance(answer, tuple) else (200, answer)
        return _json_response(status, content)

    def _route(self, request: Request) -> Any:
        if request.path.startswith("/api/"):
            request.caller = authenticate(self.world, request)
        for method, pattern, handler in ROUTES:
            if method == request.method and (match := pattern.fullmatch(request.path)):
                return handler(self.world, request, *match.groups())
        raise not_found()

    async def _spoil(self, fault: Fault, response: Response, raw: RawRequest, send: Send) -> None:
        if fault.effect.isdigit():
            headers = {"Retry-After": str(fault.retry_after)} if fault.effect == "429" else None
            spoilt = _json_response(int(fault.effect), fault.body, headers)
            return await spoilt(raw.scope, raw.receive, send)
        if fault.effect == "html":
            page = HTMLResponse(f"<html><body>{'Please sign in. ' * 500}</body></html>")
            return await page(raw.scope, raw.receive, send)

        async def halved(message: Message) -> None:
            if "body" in message:
                message.update(body=message["body"][: len(message["body"]) // 2], more_body=True)
            await send(message)

        if fault.effect == "cut":
            await response(raw.scope, raw.receive, halved)
        if fault.effect != "stall":
            for connection in self._server.server_state.connections:
                if connection.transport.get_extra_info("peername") == raw.scope["client"]:
                    connection.transport.close()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(STALL_S):
                while (await raw.receive())["type"] != "http.disconnect":
                    pass
        return None
