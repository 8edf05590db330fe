"""One request to /mcp, and the response that is on its way back."""

from collections.abc import Awaitable, Callable

import anyio
from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from utils.remote.identity import RemoteIdentity
from utils.remote.sessions import Peer
from utils.serving.http import RECEIPT, Receipt
from utils.shaping.values import Json

EXCHANGE = "gateway.exchange"

_SESSION_HEADER = b"mcp-session-id"
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


def _event(payload: bytes) -> bytes:
    return b"event: message\r\ndata: %s\r\n\r\n" % payload


class Exchange:
    """Holds the status line back until the first byte.

    Until then a challenge can replace the response, and a question can make it an event stream.
    """

    def __init__(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        identity: RemoteIdentity,
        peer: Peer | None,
    ) -> None:
        self.identity, self.peer = identity, peer
        self.new_session_id: str | None = None
        self.was_cancelled: Callable[[], Awaitable[bool]] | None = None
        self._scope, self._receive, self._send = scope, receive, send
        self._start: Message = {}
        self._has_begun = self._has_ended = self._became_stream = False

    async def until_abandoned(self) -> None:
        """Returns once the client has left without its answer."""
        await self._scope[RECEIPT].until_disconnected()
        if self._has_ended:  # a server reports a finished response the same way
            await anyio.sleep_forever()

    async def send(self, message: Message) -> None:
        """The `send` of the app that answers."""
        if message["type"] == "http.response.start":
            self._start = message
        elif not self._has_begun and (challenge := await self.identity.challenge_response()):
            await self._replace_with(challenge)
        elif not self._has_ended:
            await self._pass_on(message)

    async def push(self, message: Json | None) -> None:
        """Send a message ahead of the result. None only keeps the connection alive."""
        if not self._has_begun:
            self._became_stream = True
            await self._begin(
                {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
            )
        if not self._has_ended:
            await self._write(_event(to_json(message)) if message else b": ping\r\n\r\n", more=True)

    async def end_unanswered(self) -> None:
        """Clients take any answer to a request that they cancelled for a fault."""
        await self.push(None)
        if not self._has_ended:
            await self._write(b"", more=False)

    async def _pass_on(self, message: Message) -> None:
        # A client that cancelled on another replica a moment ago will drop this answer.
        receipt: Receipt = self._scope[RECEIPT]
        if receipt.is_expected and self.was_cancelled and await self.was_cancelled():
            receipt.close()
        body, headers = message.get("body", b""), self._start["headers"]
        if self._became_stream and (b"content-type", b"application/json") in headers:
            body = _event(body)
        if not self._has_begun:
            is_success = self._start["status"] == 200
            if self.new_session_id and is_success and _SESSION_HEADER not in dict(headers):
                self._start["headers"] = [*headers, (_SESSION_HEADER, self.new_session_id.encode())]
            await self._begin(self._start)
        await self._write(body, more=message.get("more_body", False))

    async def _replace_with(self, response: Response) -> None:
        self._has_begun = self._has_ended = True
        await response(self._scope, self._receive, self._send)

    async def _begin(self, start: Message) -> None:
        self._has_begun = True
        await self._send(start)

    async def _write(self, body: bytes, more: bool) -> None:
        self._has_ended = not more
        await self._send({"type": "http.response.body", "body": body, "more_body": more})
