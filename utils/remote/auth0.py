"""Our side of the conversation with Auth0. Requests are built here from nothing."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from httpx2 import Request, Response
from pydantic_core import from_json

from utils.client.http import AlpaconHTTPClient
from utils.client.replies import read_body, retry_after
from utils.errors import GatewayError
from utils.logs import log
from utils.remote.protocol import SCOPES, OAuthError, unavailable
from utils.remote.seal import digest
from utils.remote.settings import RemoteSettings
from utils.remote.signing_keys import SigningKeys, header_of, verified_claims
from utils.shaping.rows import dig

PATIENCE_S = 8
_GRANT_IS_DEAD = ("invalid_grant", "mfa_required", "access_denied", "unauthorized")


@dataclass(frozen=True)
class Tokens:
    jwt: str
    expires_at: int
    refresh_token: str | None


@dataclass(frozen=True)
class _Answer:
    status: int
    """0 where none came."""
    content: Any = None
    retry_after: int = 0

    @property
    def error(self) -> str:
        return str(dig(self.content, "error") or "")[:40]


async def _read(response: Response) -> _Answer:
    try:
        content = from_json(await read_body(response))
    except ValueError:
        content = None
    return _Answer(response.status_code, content, retry_after(response))


def _unavailable(cause: str, pause_s: int = 0) -> OAuthError:
    log.warning("Auth0 gave no usable token: %s", cause)
    return unavailable(pause_s)


def refresh_token_in(reply: Any) -> str | None:
    token = dig(reply, "refresh_token")
    return token if isinstance(token, str) else None


class Auth0:
    def __init__(self, settings: RemoteSettings, http: AlpaconHTTPClient) -> None:
        self._settings, self._http = settings, http
        self._callback = f"{settings.resource_url}/oauth/callback"
        self.keys = SigningKeys(self._fetch_keys)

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
        return _tokens_in(await self._post(grant_type="authorization_code", **fields))

    async def refresh(self, refresh_token: str, device: str) -> Any:
        # Without the device id, the new token would lose its MFA claim.
        form = {"grant_type": "refresh_token", "refresh_token": refresh_token, "device_id": device}
        answer = await self._post(**form)
        if answer.status in (0, 502, 504):
            # Auth0 may have rotated the token. Only within its overlap can we get the new one.
            answer = await self._post(**form)
        return _tokens_in(answer)

    async def verified(self, reply: Any) -> Tokens:
        """The JWT is checked this once. After that, our seal vouches for it."""
        settings, token = self._settings, dig(reply, "access_token")
        key_id = header_of(token).get("kid")
        keys = await self.keys.find(key_id) if key_id else []
        expected = {"issuer": f"{settings.auth0_domain}/", "audience": settings.auth0_audience}
        if (claims := verified_claims(token, keys, ["RS256"], **expected)) is None:
            raise _unavailable("its token failed verification")
        is_ours = claims.get("azp", claims.get("client_id")) == settings.auth0_client_id
        if not is_ours or claims["exp"] <= time.time():
            raise _unavailable("its token has expired, or is another client's")
        return Tokens(token, int(claims["exp"]), refresh_token_in(reply))

    async def _fetch_keys(self) -> Any:
        answer = await self._send("GET", "/.well-known/jwks.json")
        if answer.status != 200:
            log.warning("Auth0's signing keys could not be fetched (status %s).", answer.status)
            raise unavailable(answer.retry_after)
        return answer.content

    async def _post(self, **fields: str) -> _Answer:
        form = fields | {
            "client_id": self._settings.auth0_client_id,
            "client_secret": self._settings.auth0_client_secret.get_secret_value(),
        }
        return await self._send("POST", "/oauth/token", data=form)

    async def _send(self, method: str, path: str, **body: Any) -> _Answer:
        url = self._settings.auth0_domain + path
        try:
            async with asyncio.timeout(PATIENCE_S):
                return await self._http.exchange(
                    lambda: Request(method, url, **body), _read, repeatable=False, retry_until=0
                )
        except (GatewayError, TimeoutError) as error:
            log.warning("Auth0 did not answer: %s", getattr(error, "message", "it timed out"))
            return _Answer(0)


def _tokens_in(answer: _Answer) -> Any:
    if answer.status == 200:
        return answer.content
    # With 401, access_denied is about our own secret, and with 500 about a broken Action.
    if answer.status in (400, 403) and answer.error in _GRANT_IS_DEAD:
        raise OAuthError("invalid_grant", "The grant has ended. Sign in again.")
    raise _unavailable(f"status {answer.status} {answer.error}".strip(), answer.retry_after)
