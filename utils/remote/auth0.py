"""Our side of the conversation with Auth0. Requests are built here from nothing."""

import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import jwt
from fastmcp.server.auth.providers.jwt import JWTVerifier
from httpx2 import Request

from utils.client.http import AlpaconHTTPClient
from utils.client.replies import read_json
from utils.errors import ApiError, GatewayError
from utils.logs import log
from utils.remote.protocol import SCOPES, OAuthError
from utils.remote.seal import digest
from utils.remote.settings import RemoteSettings
from utils.shaping.rows import dig

_GRANT_IS_DEAD = ("invalid_grant", "mfa_required")


@dataclass(frozen=True)
class Tokens:
    jwt: str
    expires_at: int
    refresh_token: str | None


def _unavailable(cause: str) -> OAuthError:
    """A 503 lets clients keep their tokens and try again."""
    log.warning("Auth0 gave no usable token: %s", cause)
    return OAuthError("temporarily_unavailable", "Sign-in is unavailable. Try again shortly.", 503)


class Auth0:
    def __init__(self, settings: RemoteSettings, http: AlpaconHTTPClient) -> None:
        self._settings, self._http = settings, http
        self._callback = f"{settings.resource_url}/oauth/callback"
        self._verifier = JWTVerifier(
            jwks_uri=f"{settings.auth0_domain}/.well-known/jwks.json",
            issuer=f"{settings.auth0_domain}/",
            audience=settings.auth0_audience,
            algorithm="RS256",
        )

    def sign_in_url(self, state: str, verifier: str, device: str) -> str:
        scope = " ".join([*SCOPES, f"device:{device}"])
        return self._authorize_url(state, verifier, self._settings.auth0_audience, scope)

    def mfa_url(self, state: str, verifier: str) -> str:
        audience = self._settings.auth0_mfa_audience or f"{self._settings.auth0_domain}/mfa/"
        return self._authorize_url(state, verifier, audience, "enroll read:authenticators")

    def _authorize_url(self, state: str, verifier: str, audience: str, scope: str) -> str:
        query = {
            "response_type": "code",
            "client_id": self._settings.auth0_client_id,
            "redirect_uri": self._callback,
            "audience": audience,
            "scope": scope,
            "state": state,
            "code_challenge": digest(verifier),
            "code_challenge_method": "S256",
        }
        return f"{self._settings.auth0_domain}/authorize?{urlencode(query)}"

    async def redeem(self, code: str, verifier: str) -> Any:
        fields = {"code": code, "code_verifier": verifier, "redirect_uri": self._callback}
        return await self._token(grant_type="authorization_code", **fields)

    async def refresh(self, refresh_token: str, device: str) -> Any:
        # Without the device id, the new token would lose its MFA claim.
        return await self._token(
            grant_type="refresh_token", refresh_token=refresh_token, device_id=device
        )

    async def _token(self, **fields: str) -> Any:
        form = fields | {
            "client_id": self._settings.auth0_client_id,
            "client_secret": self._settings.auth0_client_secret.get_secret_value(),
        }
        url = f"{self._settings.auth0_domain}/oauth/token"
        try:
            return await self._http.exchange(
                lambda: Request("POST", url, data=form), read_json, repeatable=False, retry_until=0
            )
        except GatewayError as error:
            said = dig(error.details, "field_errors", "error")
            if isinstance(error, ApiError) and said in _GRANT_IS_DEAD:
                raise OAuthError("invalid_grant", "The grant has ended. Sign in again.") from None
            raise _unavailable(f"{error.code} {str(said or '')[:40]}") from None

    async def verified(self, reply: Any) -> Tokens:
        """The JWT is checked this once. After that, our seal vouches for it."""
        token, refresh_token = dig(reply, "access_token"), dig(reply, "refresh_token")
        try:
            has_key_id = bool(jwt.get_unverified_header(token).get("kid"))
        except jwt.InvalidTokenError:
            has_key_id = False
        access = await self._verifier.verify_token(token) if has_key_id else None
        if access is None:
            raise _unavailable("its token failed verification, or its keys could not be fetched")
        claims = access.claims
        ours = claims.get("azp", claims.get("client_id")) == self._settings.auth0_client_id
        if not (ours and claims.get("sub") and (access.expires_at or 0) > time.time()):
            raise _unavailable("its token lacks exp or sub, or is another client's")
        refresh_token = refresh_token if isinstance(refresh_token, str) else None
        return Tokens(token, access.expires_at or 0, refresh_token)
