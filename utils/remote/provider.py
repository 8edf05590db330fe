"""The authorization server, as fastmcp's auth provider.

It brings the gate too, so that any HTTP app made from the server admits users alike.
"""

from collections import Counter
from collections.abc import Awaitable, Callable

import fastmcp
from fastmcp.server.auth import AuthProvider
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from utils.errors import JournalUnavailable
from utils.handler.catalog import View
from utils.handler.runtime import Runtime
from utils.logs import log
from utils.remote import discovery
from utils.remote.assertions import Assertions
from utils.remote.auth0 import Auth0
from utils.remote.bearers import Bearer, Bearers
from utils.remote.clients import Clients
from utils.remote.documents import Documents
from utils.remote.gate import SESSION, Gate
from utils.remote.ledger import Ledger
from utils.remote.pages import error_page
from utils.remote.protocol import (
    MAX_BODY_BYTES,
    NO_STORE,
    RESOURCE_SCOPES,
    OAuthError,
    json_object,
    unavailable,
)
from utils.remote.seal import Sealer
from utils.remote.settings import RemoteSettings
from utils.remote.sign_in import SignIn
from utils.remote.token_endpoint import TokenEndpoint
from utils.serving.http import bounded, refusal
from utils.shaping.values import Json

Endpoint = Callable[[Request], Awaitable[Response]]

_BOUNDED = Middleware(bounded, MAX_BODY_BYTES)
# Browser-based clients call these from their own origin. No cookie is involved.
_OPEN_TO_PAGES = Middleware(
    CORSMiddleware,
    allow_origins=["*"],
    allow_methods=["GET", "POST"],
    allow_headers=["*"],
    expose_headers=["Retry-After"],
)


def _error_json(error: OAuthError) -> Response:
    pause = {"retry_after": str(error.retry_after)} if error.retry_after else {}
    return refusal(error.status, error.error, error.description, **NO_STORE, **pause)


def _document(path: str, content: Json) -> Route:
    async def serve(request: Request) -> Response:
        return JSONResponse(content)

    return Route(path, serve, methods=["GET", "OPTIONS"], middleware=[_OPEN_TO_PAGES])


class SealedGrants(AuthProvider):
    def __init__(self, runtime: Runtime, settings: RemoteSettings, view: View) -> None:
        self._base = base = settings.resource_url
        super().__init__(base_url=base)
        self.sealer = Sealer(settings.master_keys(), f"{base}/")
        self.ledger = Ledger(runtime.journal)
        self._bearers = Bearers(settings, self.sealer, self.ledger)
        self.gate = Gate(runtime, settings, view, self._bearers)
        self.outcomes: Counter[tuple[str, str]] = Counter()
        """Requests by endpoint, and by OAuth's error or "ok"."""

        auth0, documents = Auth0(settings, runtime.http), Documents()
        assertions = Assertions(base, documents, runtime.journal)
        self._clients = Clients(settings, documents)
        self._sign_in = SignIn(settings, self.sealer, self._clients, auth0)
        self._tokens = TokenEndpoint(base, self.sealer, auth0, self.ledger, assertions)

    async def verify_token(self, token: str) -> Bearer | None:
        return self._bearers.open(token)

    def get_challenge_scopes(self, required_scopes: list[str] | None = None) -> list[str]:
        return list(RESOURCE_SCOPES)

    def get_middleware(self) -> list[Middleware]:
        return [Middleware(self._gated), *super().get_middleware()]

    def _gated(self, app: ASGIApp) -> ASGIApp:
        gated = self.gate.around(app)

        async def route(scope: Scope, receive: Receive, send: Send) -> None:
            self.ledger.keep_in_sync()
            if scope["type"] == "lifespan":
                try:
                    return await app(scope, receive, send)
                finally:
                    await self.ledger.stop_syncing()
            # On MCP's paths alone: other origins' pages must be able to call the token endpoint.
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            is_mcp = path in (scope["app"].state.path, fastmcp.settings.message_path)
            return await (gated if is_mcp and SESSION not in scope else app)(scope, receive, send)

        return route

    def get_routes(self, mcp_path: str | None = None) -> list[Route]:
        routes = [_document(*entry) for entry in discovery.documents(self._base).items()]
        routes += [
            self._page("/oauth/consent", "POST", self._sign_in.consent),
            self._page("/oauth/callback", "GET", self._sign_in.callback),
            self._api("/oauth/revoke", self._tokens.revoke),
        ]
        for prefix in ("/oauth", ""):  # clients that have lost the metadata guess the bare paths
            routes += [
                self._page(f"{prefix}/authorize", "GET", self._sign_in.authorize),
                self._api(f"{prefix}/token", self._tokens.exchange),
                self._api(f"{prefix}/register", self._register),
            ]
        return routes

    async def _register(self, request: Request) -> Response:
        return JSONResponse(self._clients.register(await json_object(request)), 201, NO_STORE)

    def _page(self, path: str, method: str, endpoint: Endpoint) -> Route:
        guarded = self._guarded(path, endpoint, error_page)
        return Route(path, guarded, methods=[method], middleware=[_BOUNDED])

    def _api(self, path: str, endpoint: Endpoint) -> Route:
        guarded = self._guarded(path, endpoint, _error_json)
        return Route(
            path, guarded, methods=["POST", "OPTIONS"], middleware=[_OPEN_TO_PAGES, _BOUNDED]
        )

    def _guarded(
        self, path: str, endpoint: Endpoint, answer: Callable[[OAuthError], Response]
    ) -> Endpoint:
        name = path.rpartition("/")[2]

        async def guarded(request: Request) -> Response:
            try:
                response = await endpoint(request)
            except Exception as error:
                failure = _as_oauth_error(error)
                self.outcomes[name, failure.error] += 1
                return answer(failure)
            self.outcomes[name, "ok"] += 1
            return response

        return guarded


def _as_oauth_error(error: Exception) -> OAuthError:
    if isinstance(error, OAuthError):
        return error
    if isinstance(error, JournalUnavailable):
        return unavailable()
    # Left to the server, it would close a proxy's connection, which other users share.
    log.error("An OAuth request failed unexpectedly.", exc_info=error)
    return OAuthError("server_error", "The gateway failed unexpectedly; see its log.", 500)
