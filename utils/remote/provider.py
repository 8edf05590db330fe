"""The authorization server's routes, and the check of a bearer, as fastmcp's auth provider."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from cachetools import LRUCache
from fastmcp.server.auth import AccessToken, AuthProvider
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from utils.client.http import AlpaconHTTPClient
from utils.config.credentials import pinned_urls
from utils.remote.auth0 import Auth0
from utils.remote.clients import Clients
from utils.remote.grant import Grant
from utils.remote.pages import error_page
from utils.remote.protocol import NO_STORE, RESOURCE_SCOPES, SCOPES, OAuthError, json_object
from utils.remote.seal import Sealer
from utils.remote.settings import RemoteSettings
from utils.remote.sign_in import SignIn
from utils.remote.token_endpoint import TokenEndpoint
from utils.serving.http import refusal

Endpoint = Callable[[Request], Awaitable[Response]]

# Browser-based clients call these from their own origin. No cookie is involved.
_OPEN_TO_PAGES = Middleware(
    CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"]
)


class Bearer(AccessToken):
    grant: Any


def _catching(endpoint: Endpoint, answer: Callable[[OAuthError], Response]) -> Endpoint:
    async def guarded(request: Request) -> Response:
        try:
            return await endpoint(request)
        except OAuthError as error:
            return answer(error)

    return guarded


def _page_route(path: str, method: str, endpoint: Endpoint) -> Route:
    return Route(path, _catching(endpoint, error_page), methods=[method])


def _api_route(path: str, method: str, endpoint: Endpoint) -> Route:
    def as_json(error: OAuthError) -> Response:
        return refusal(error.status, error.error, error.description, **NO_STORE)

    guarded = _catching(endpoint, as_json)
    return Route(path, guarded, methods=[method, "OPTIONS"], middleware=[_OPEN_TO_PAGES])


def _document(path: str, content: dict[str, Any]) -> Route:
    async def serve(request: Request) -> Response:
        return JSONResponse(content)

    return _api_route(f"/.well-known/{path}", "GET", serve)


class SealedGrants(AuthProvider):
    def __init__(self, settings: RemoteSettings, http: AlpaconHTTPClient) -> None:
        super().__init__(base_url=settings.resource_url)
        self._settings, self._pins = settings, pinned_urls(settings)
        self.sealer = Sealer(settings.master_keys(), f"{settings.resource_url}/")
        self._clients, self._auth0 = Clients(settings), Auth0(settings, http)
        self._opened: LRUCache[str, Bearer] = LRUCache(8192)

    async def verify_token(self, token: str) -> Bearer | None:
        if (bearer := self._opened.get(token)) is None:
            if (seal := self.sealer.open("access", token)) is None:
                return None
            grant = Grant.of(seal, self._settings, self._pins)
            bearer = self._opened[token] = Bearer(
                token=token,
                client_id=seal["client"],
                subject=grant.user,
                scopes=list(RESOURCE_SCOPES),
                expires_at=seal["exp"],
                claims={"sub": grant.user},
                grant=grant,
            )
        return bearer if time.time() < (bearer.expires_at or 0) else None

    def get_challenge_scopes(self, required_scopes: list[str] | None = None) -> list[str]:
        return list(RESOURCE_SCOPES)

    async def _register(self, request: Request) -> Response:
        return JSONResponse(self._clients.register(await json_object(request)), 201, NO_STORE)

    def get_routes(self, mcp_path: str | None = None) -> list[Route]:
        base = self._settings.resource_url
        sign_in = SignIn(self._settings, self.sealer, self._clients, self._auth0)
        tokens = TokenEndpoint(base, self.sealer, self._auth0)
        resource = {
            "authorization_servers": [f"{base}/"],
            "scopes_supported": RESOURCE_SCOPES,
            "bearer_methods_supported": ["header"],
        }
        server = {
            "issuer": f"{base}/",
            "authorization_endpoint": f"{base}/oauth/authorize",
            "token_endpoint": f"{base}/oauth/token",
            "registration_endpoint": f"{base}/oauth/register",
            "scopes_supported": SCOPES,
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_methods_supported": ["none"],
            "code_challenge_methods_supported": ["S256"],
            "client_id_metadata_document_supported": True,
            "authorization_response_iss_parameter_supported": True,
        }
        routes = [
            _document("oauth-protected-resource", resource | {"resource": base}),
            _document("oauth-protected-resource/mcp", resource | {"resource": f"{base}/mcp"}),
            _document("oauth-authorization-server", server),
            _page_route("/oauth/consent", "POST", sign_in.consent),
            _page_route("/oauth/callback", "GET", sign_in.callback),
        ]
        for prefix in ("/oauth", ""):  # clients that have lost the metadata guess the bare paths
            routes += [
                _page_route(f"{prefix}/authorize", "GET", sign_in.authorize),
                _api_route(f"{prefix}/token", "POST", tokens.exchange),
                _api_route(f"{prefix}/register", "POST", self._register),
            ]
        return routes
