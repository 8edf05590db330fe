"""Remote mode's ASGI app. Replicas share their keys and a journal, and need no sticky sessions."""

import contextlib
import sys
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from fastmcp import FastMCP
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from mcp.server.request_state import RequestStateSecurity
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from utils.handler.catalog import View
from utils.handler.runtime import Runtime
from utils.logs import log
from utils.remote.caller import RemoteCaller
from utils.remote.gate import SESSION, current_session
from utils.remote.identity import AUTH
from utils.remote.metrics import serving_metrics
from utils.remote.plain_reads import plain_read
from utils.remote.provider import SealedGrants
from utils.remote.settings import RemoteSettings
from utils.remote.tool_list_memo import ToolListMemo
from utils.serving.http import MAX_BODY_BYTES, health, listen, serve_http

# While a thread works on one user's large text, the event loop waits this long after every system
# call. At the usual 5 ms, that would double everyone else's small reads.
_GIL_TURN_S = 0.0003


class _FixedLists(Middleware):
    """FastMCP promises notice of changed lists. Ours never change, and no stream could carry it."""

    async def __call__(self, context: MiddlewareContext[Any], call_next: CallNext[Any, Any]) -> Any:
        result = await call_next(context)
        if context.method != "initialize":
            return result
        offered = result.capabilities
        for feature in filter(None, (offered.tools, offered.resources, offered.prompts)):
            feature.list_changed = False
        return result


class RemoteApp:
    def __init__(self, runtime: Runtime, view: View, build_server: Callable[..., FastMCP]) -> None:
        settings = runtime.settings
        assert isinstance(settings, RemoteSettings)
        if not settings.grant_secret:
            log.warning(
                "ALPACON_MCP_GRANT_SECRET is not set, so changing AUTH0_CLIENT_SECRET will sign "
                "everyone out."
            )
        self.runtime, self._settings = runtime, settings
        self.auth = auth = SealedGrants(runtime, settings, view)
        self.server = build_server(
            runtime,
            view,
            current_session,
            caller_type=partial(RemoteCaller, relay=auth.gate.relay),
            auth=auth,
            request_state_security=RequestStateSecurity(keys=auth.sealer.subkeys("request state")),
        )
        self.server.add_middleware(_FixedLists())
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
        self._tool_lists = ToolListMemo()
        self._mcp = auth.gate.around(self._answer)
        self._lifespan = Starlette(lifespan=self.lifespan)
        self._prefix = urlsplit(settings.resource_url).path

    async def serve(self) -> None:
        sys.setswitchinterval(_GIL_TURN_S)
        listener = listen(self._settings.host, self._settings.port)
        with serving_metrics(self._settings, self.runtime, self.auth):
            await serve_http(self, self.runtime, listener)

    @contextlib.asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        async with self._plain.lifespan(self._plain), self._streaming.lifespan(self._streaming):
            await self.server.list_tools()  # builds every schema now, while nobody waits
            self.auth.ledger.keep_in_sync()
            try:
                yield
            finally:
                await self.auth.ledger.stop_syncing()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._lifespan(scope, receive, send)
        if self._prefix and scope["path"].startswith(f"{self._prefix}/"):  # a proxy may leave it on
            scope["path"] = scope["path"].removeprefix(self._prefix)
        app: ASGIApp = self._plain
        if scope["path"] in ("/mcp", "/mcp/"):
            app, scope["path"] = self._mcp, "/mcp"
        elif scope["path"] == "/health":
            app = health(self.runtime, AUTH)
        elif scope["path"] == "/ready":
            app = self._readiness()
        return await app(scope, receive, send)

    def _readiness(self) -> JSONResponse:
        """A later outage of the journal leaves it ready: all replicas would go, and reads too."""
        ledger, status = self.auth.ledger, "ready"
        if self.runtime.draining.is_set():
            status = "draining"
        elif not ledger.has_synced:
            status = "starting"
        about = {"status": status, "journal": "ok" if ledger.is_reachable else "unreachable"}
        return JSONResponse(about, 200 if status == "ready" else 503)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope[SESSION] is None:
            return await self._plain(scope, receive, send)
        is_traced = bool(self._settings.otel_endpoint)  # FastMCP makes the spans
        if not is_traced and (response := await plain_read(scope)):
            return await response(scope, receive, send)
        # An event stream costs more CPU, so it is for those who asked for progress. The new
        # era, which names its method in a header, opens one only when there is something to send.
        streams = b"progressToken" in scope["body"] or b"mcp-method" in dict(scope["headers"])
        app = self._streaming if streams else self._plain
        return await self._tool_lists.serve(app, scope[SESSION].view, scope, receive, send)
