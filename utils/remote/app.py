"""Remote mode's ASGI app. Replicas share their keys and nothing else."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fastmcp import FastMCP
from fastmcp.server.dependencies import get_http_request
from fastmcp.server.http import HostOriginGuardMiddleware
from mcp.server.request_state import RequestStateSecurity
from starlette.applications import Starlette
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from utils.errors import ConfigError
from utils.handler.catalog import View
from utils.handler.runtime import Runtime
from utils.handler.session import Session
from utils.logs import log
from utils.remote import protocol
from utils.remote.account import Account
from utils.remote.identity import AUTH, Challenges, RemoteIdentity
from utils.remote.narrowing import narrowed
from utils.remote.provider import SealedGrants
from utils.remote.settings import RemoteSettings
from utils.remote.tool_list_memo import ToolListMemo
from utils.serving.http import MAX_BODY_BYTES, bounded, health, listen, refusal, serve_http
from utils.serving.trace import Trace

REQUESTS_PER_USER = 32
_SESSION = "gateway.session"


@dataclass
class _Load:
    """What one user has in flight on this replica."""

    calls: int = 0
    request_slots: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(REQUESTS_PER_USER)
    )


def _current_session() -> Session | None:
    try:
        session: Session | None = get_http_request().scope.get(_SESSION)
    except RuntimeError:
        return None
    return session


class RemoteApp:
    def __init__(self, runtime: Runtime, view: View, build_server: Callable[..., FastMCP]) -> None:
        settings = runtime.settings
        assert isinstance(settings, RemoteSettings)
        if not settings.grant_secret:
            log.warning(
                "ALPACON_MCP_GRANT_SECRET is not set, so changing AUTH0_CLIENT_SECRET will sign "
                "everyone out."
            )
        self._runtime, self._settings, self._view = runtime, settings, view
        self._auth = SealedGrants(settings, runtime.http)
        self._account = Account(settings.account_url, runtime.http)
        self._challenges = Challenges(settings.resource_url)
        self._tool_lists = ToolListMemo()
        self._loads: dict[str, _Load] = {}

        keys = RequestStateSecurity(keys=self._auth.sealer.subkeys("request state"))
        self.server = build_server(
            runtime, self._view, _current_session, auth=self._auth, request_state_security=keys
        )
        self._plain, self._streaming = (
            self.server.http_app(
                path="/mcp",
                stateless_http=True,
                json_response=as_json,
                host_origin_protection=False,
                max_request_body_size=MAX_BODY_BYTES,
            )
            for as_json in (True, False)
        )
        self._lifespan = Starlette(lifespan=self._both_lifespans)
        self._oauth = bounded(self._plain, protocol.MAX_BODY_BYTES)
        answer = Trace(settings.trace).around(self._answer) if settings.trace else self._answer
        self._bounded_answer = bounded(answer, MAX_BODY_BYTES)
        # On /mcp alone: other origins' pages must be able to call the token endpoint.
        self._mcp = HostOriginGuardMiddleware(
            self._admit,
            [urlsplit(settings.resource_url).netloc, *settings.allowed_hosts],
            [settings.resource_url, *settings.allowed_origins],
            "strict",
        )

    async def serve(self) -> None:
        await serve_http(self, self._runtime, listen(self._settings.host, self._settings.port))

    @contextlib.asynccontextmanager
    async def _both_lifespans(self, _: Starlette) -> AsyncIterator[None]:
        async with self._plain.lifespan(self._plain), self._streaming.lifespan(self._streaming):
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app: ASGIApp = self._oauth
        if scope["type"] == "lifespan":
            app = self._lifespan
        elif scope["path"] in ("/mcp", "/mcp/"):
            app, scope["path"] = self._mcp, "/mcp"
        elif scope["path"] == "/health":
            app = health(self._runtime, AUTH)
        await app(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        bearer = (
            await self._auth.verify_token(token.strip()) if scheme.lower() == "bearer" else None
        )
        if bearer is None:  # fastmcp words the 401, and the body is never read
            return await self._plain(scope, receive, send)
        try:
            view = narrowed(self._view, connection)
        except ConfigError as error:
            return await refusal(400, "invalid_request", str(error))(scope, receive, send)

        user, most = bearer.grant.user, self._settings.max_calls_per_user
        load = self._loads.get(user) or self._loads.setdefault(user, _Load())
        if load.calls >= most:
            reason = f"You have {most} calls in flight, which is the limit. This one was not run."
            return await refusal(429, "too_many_calls", reason, retry_after="1")(
                scope, receive, send
            )
        identity = RemoteIdentity(bearer.grant, load.request_slots, self._account, self._challenges)
        scope[_SESSION] = Session(self._runtime, identity, view)
        load.calls += 1
        try:
            return await self._bounded_answer(scope, receive, send)
        finally:
            load.calls -= 1
            if not load.calls:
                del self._loads[user]

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Hold the status line back until the first byte, so that a challenge can replace it."""
        identity: RemoteIdentity = scope[_SESSION].identity
        held: list[Message] = []
        replaced = False

        async def sending(message: Message) -> None:
            nonlocal replaced
            if message["type"] == "http.response.start":
                held.append(message)
            elif held and identity.challenge_response:
                held.clear()
                replaced = True
                await identity.challenge_response(scope, receive, send)
            elif not replaced:
                if held:
                    await send(held.pop())
                await send(message)

        # An event stream costs more CPU, so it is for those who asked for progress. The new
        # era, which names its method in a header, opens one only when there is something to send.
        streams = b"progressToken" in scope["body"] or b"mcp-method" in dict(scope["headers"])
        app = self._streaming if streams else self._plain
        await self._tool_lists.serve(app, scope[_SESSION].view, scope, receive, sending)
