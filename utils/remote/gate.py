"""The way into /mcp: origin, bearer, the user's share, and the session that the call runs in."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from fastmcp.server.dependencies import get_http_request
from fastmcp.server.http import HostOriginGuardMiddleware
from pydantic_core import from_json
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from utils.errors import ConfigError, JournalUnavailable
from utils.handler.catalog import View
from utils.handler.runtime import Runtime
from utils.handler.session import Session
from utils.remote.account import Account
from utils.remote.bearers import Bearers
from utils.remote.challenges import Challenges
from utils.remote.exchange import EXCHANGE, Exchange
from utils.remote.identity import RemoteIdentity
from utils.remote.loads import Load, Loads, Overloaded
from utils.remote.narrowing import narrowed
from utils.remote.relay import MAX_MESSAGE_BYTES, Relay
from utils.remote.sessions import new_session_id, peer_of
from utils.remote.settings import RemoteSettings
from utils.serving.http import MAX_BODY_BYTES, bounded, refusal
from utils.serving.trace import Trace
from utils.shaping.rows import dig
from utils.shaping.values import Json

SESSION = "gateway.session"
_LOAD = "gateway.load"
_READ_BY_PAGES = ["Mcp-Session-Id", "WWW-Authenticate", "Retry-After"]


def current_session() -> Session | None:
    try:
        session: Session | None = get_http_request().scope.get(SESSION)
    except RuntimeError:
        return None
    return session


class Gate:
    def __init__(
        self, runtime: Runtime, settings: RemoteSettings, view: View, bearers: Bearers
    ) -> None:
        self._runtime, self._settings, self._view, self._bearers = runtime, settings, view, bearers
        self._account = Account(settings.account_url, runtime.http)
        self._challenges = Challenges(settings.resource_url, runtime.journal)
        self._loads = Loads(settings.max_calls_per_user)
        self._trace = Trace(settings.trace) if settings.trace else None
        self.relay = Relay(runtime)

    def around(self, app: ASGIApp) -> ASGIApp:
        """A request without a good bearer reaches `app` unread, for fastmcp to word the 401."""
        answer: ASGIApp = partial(self._answer, app)
        read = bounded(self._trace.around(answer) if self._trace else answer, MAX_BODY_BYTES)
        admit = partial(self._admit, read, app)
        # The guard has judged the origin by the time that CORS is answered.
        open_to_pages = CORSMiddleware(
            admit,
            allow_origin_regex=".*",
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=_READ_BY_PAGES,
        )
        public = urlsplit(self._settings.resource_url)
        return HostOriginGuardMiddleware(
            open_to_pages if self._settings.allowed_origins else admit,
            [public.netloc, *self._settings.allowed_hosts],
            [f"{public.scheme}://{public.netloc}", *self._settings.allowed_origins],
            "strict",
        )

    async def _admit(
        self, admitted: ASGIApp, refused: ASGIApp, scope: Scope, receive: Receive, send: Send
    ) -> None:
        connection = HTTPConnection(scope)
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        bearer = self._bearers.open(token.strip()) if scheme.lower() == "bearer" else None
        if bearer is None:
            scope[SESSION] = None
            return await refused(scope, receive, send)
        try:
            view = narrowed(self._view, connection)
        except ConfigError as error:
            return await refusal(400, "invalid_request", str(error))(scope, receive, send)
        try:
            with (
                self._loads.request(bearer.grant.user) as load,
                self._loads.body(load, _declared_size(connection)),
            ):
                identity = RemoteIdentity(
                    bearer.grant, load.request_slots, self._account, self._challenges
                )
                scope[SESSION], scope[_LOAD] = Session(self._runtime, identity, view), load
                return await admitted(scope, receive, send)
        except Overloaded as error:
            busy = refusal(429, "too_many_calls", str(error), retry_after="1")
            return await busy(scope, receive, send)

    async def _answer(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        headers, body = dict(scope["headers"]), scope["body"]
        is_new_era = b"mcp-method" in headers
        session_id = b"" if is_new_era else headers.get(b"mcp-session-id", b"")
        peer = peer_of(session_id.decode("latin-1"))
        exchange = scope[EXCHANGE] = Exchange(scope, receive, send, scope[SESSION].identity, peer)
        exchange.identity.client_name = peer.agent[0] if peer else ""
        message = {} if is_new_era else json_rpc(body)

        if peer and len(body) <= MAX_MESSAGE_BYTES and (pass_on := self._relayed(message)):
            return await (await _accepted(pass_on(exchange)))(scope, receive, send)
        if message.get("method") == "initialize":
            exchange.new_session_id = new_session_id(message.get("params"))
        load: Load = scope[_LOAD]
        undeclared = 0 if b"content-length" in headers else len(body)
        serve = partial(app, scope, receive, exchange.send)
        with self._loads.call(load), self._loads.body(load, undeclared):
            if "id" in message:
                return await self.relay.run(exchange, message["id"], serve)
            return await serve()

    def _relayed(self, message: Json) -> Callable[[Exchange], Awaitable[None]] | None:
        """How to pass a message on, if it is for a call that may be on another replica."""
        if message.get("method") == "notifications/cancelled":
            return partial(self.relay.cancel, request_id=dig(message, "params", "requestId"))
        if "method" not in message and ("result" in message or "error" in message):
            return partial(self.relay.answer, message=message)
        return None


async def _accepted(passing_on: Awaitable[None]) -> Response:
    try:
        await passing_on
    except JournalUnavailable as error:
        return refusal(503, "temporarily_unavailable", error.message, retry_after="1")
    return Response(status_code=202)


def _declared_size(connection: HTTPConnection) -> int:
    """One that is over the limit counts as the limit, and gets its 413."""
    return min(int(connection.headers.get("content-length", 0)), MAX_BODY_BYTES)


def json_rpc(body: bytes) -> Json:
    """The message, or nothing if it is malformed: the SDK words that error."""
    try:
        message: Any = from_json(body)
    except ValueError:
        return {}
    return message if dig(message, "jsonrpc") == "2.0" else {}
