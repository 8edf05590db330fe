"""What the HTTP transports share: a bound on bodies, and a server that drains before it stops."""

import asyncio
import signal
import socket
from collections.abc import Callable
from types import FrameType
from typing import Any

import anyio
import uvicorn
from sse_starlette.sse import AppStatus
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from utils.errors import ConfigError
from utils.handler.runtime import Runtime
from utils.logs import log

MAX_BODY_BYTES = 5 * 2**20
BODY_PATIENCE_S = 30
GRACE_S = 20
RECEIPT = "gateway.receipt"


def refusal(status: int, error: str, description: str, **headers: str) -> JSONResponse:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return JSONResponse({"error": error, "error_description": description}, status, named)


class Receipt:
    """Tells a call whether its answer went out to a client that was still there."""

    def __init__(self, request: Request, send: Send) -> None:
        self._request, self._send = request, send
        self._callback: Callable[[], None] | None = None
        self._is_closed = False
        self._answers_elsewhere = False  # as with SSE, where it goes out on another connection
        self._on_hang_up: Callable[[], None] | None = None

    @property
    def is_expected(self) -> bool:
        return self._callback is not None

    def expect(self, callback: Callable[[], None]) -> None:
        if self._answers_elsewhere:
            callback()
        elif not self._is_closed:
            self._callback = callback

    def on_hang_up(self, callback: Callable[[], None]) -> None:
        """For when the request is over, so that no answer can go out any more."""
        self._on_hang_up = callback
        if self._is_closed:
            self.close()

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._answers_elsewhere = message["status"] == 202
        if self._callback and b'"result":' in message.get("body", b""):  # not progress or a ping
            callback, self._callback = self._callback, None
            await self._send_answer(message, callback)
        else:
            await self._send(message)

    async def _send_answer(self, message: Message, callback: Callable[[], None]) -> None:
        # uvicorn drops a write to a closed connection silently, and learns of the close a turn of
        # the loop later. So the response stays open for that turn, and is asked about afterwards.
        await self._send({**message, "more_body": True})
        with anyio.CancelScope(shield=True):
            await asyncio.sleep(0)
            if not await self._request.is_disconnected():
                callback()
        if not message.get("more_body"):
            await self._send({"type": "http.response.body"})

    async def until_disconnected(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass

    def close(self) -> None:
        self._is_closed, self._callback = True, None
        if self._on_hang_up and not self._answers_elsewhere:
            self._on_hang_up()


def bounded(app: ASGIApp, limit: int) -> ASGIApp:
    """Read the whole body first, at most `limit` bytes, and leave it in `scope["body"]`.

    Starlette's own limit neither names its size nor gives up on a body that never ends.
    """

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        chunks, size, more = [], 0, True
        try:
            async with asyncio.timeout(BODY_PATIENCE_S):
                while more and size <= limit:
                    message = await receive()
                    if message["type"] != "http.request":
                        return None
                    chunks.append(message.get("body", b""))
                    size, more = size + len(chunks[-1]), message.get("more_body", False)
        except TimeoutError:
            return await refusal(408, "too_slow", "The body did not arrive.")(scope, receive, send)
        if size > limit:
            too_large = refusal(413, "too_large", f"The body is over the limit of {limit:,} bytes.")
            return await too_large(scope, receive, send)
        scope["body"] = b"".join(chunks)
        unread = [{"type": "http.request", "body": scope["body"]}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        scope[RECEIPT] = receipt = Receipt(Request(scope, receive), send)
        try:
            return await app(scope, replay, receipt.send)
        finally:
            receipt.close()

    return limited


def health(runtime: Runtime, auth: dict[str, Any]) -> JSONResponse:
    return JSONResponse(runtime.health(auth), 503 if runtime.draining.is_set() else 200)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class DrainingServer(uvicorn.Server):
    """On a signal: stop listening, let calls answer with an id to resume, then close streams."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,  # it would hold URL queries
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than a proxy's, so that the proxy closes first
            timeout_graceful_shutdown=GRACE_S + 5,
        )
        super().__init__(config)
        self._runtime = runtime
        AppStatus.enable_automatic_graceful_drain = False  # it would cut calls short

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        async def drain() -> None:
            await self._runtime.drain(GRACE_S)
            AppStatus.should_exit = True

        await asyncio.gather(drain(), super().shutdown(sockets))


async def serve_http(app: ASGIApp, runtime: Runtime, listener: socket.socket) -> None:
    def already_handled(number: int, frame: FrameType | None) -> None:
        """uvicorn raises the signal again once it has stopped; a drained stop is a clean one."""

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, already_handled)
    log.info("Listening on http://%s:%s", *listener.getsockname()[:2])
    await DrainingServer(app, runtime).serve([listener])
