"""Trading a sealed code or refresh token for new sealed tokens."""

import hmac
import time
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from utils.remote.auth0 import Auth0, Tokens
from utils.remote.protocol import NO_STORE, SCOPES, OAuthError, body_parameters, check_resource
from utils.remote.seal import Claims, Purpose, Sealer, digest

REFRESH_LIFE_S = 30 * 86_400
EARLY_REFRESH_S = 30  # so that no call starts on a token's last seconds


def _invalid_grant() -> OAuthError:
    return OAuthError("invalid_grant", "The grant is invalid, expired or another client's.")


@dataclass(frozen=True)
class TokenEndpoint:
    base: str
    sealer: Sealer
    auth0: Auth0

    async def exchange(self, request: Request) -> Response:
        given = await body_parameters(request)
        check_resource(given.get("resource"), self.base)
        match given.get("grant_type"):
            case "authorization_code":
                grant = self._open("code", given.get("code", ""), given)
                proof = digest(given.get("code_verifier", ""))
                proven = grant["challenge"] is None or hmac.compare_digest(
                    proof, grant["challenge"]
                )
                if not proven or given.get("redirect_uri") != grant["redirect"]:
                    raise _invalid_grant()
                reply = await self.auth0.redeem(grant["code"], grant["verifier"])
            case "refresh_token":
                grant = self._open("refresh", given.get("refresh_token", ""), given)
                reply = await self.auth0.refresh(grant["refresh_token"], grant["device"])
            case _:
                raise OAuthError("unsupported_grant_type", "Use a code or a refresh token.")
        return JSONResponse(self._issue(grant, await self.auth0.verified(reply)), headers=NO_STORE)

    def _open(self, purpose: Purpose, seal: str, given: dict[str, str]) -> Claims:
        grant = self.sealer.open(purpose, seal)
        if grant is None or grant["client"] != digest(given.get("client_id", "")):
            raise _invalid_grant()
        return grant

    def _issue(self, grant: Claims, tokens: Tokens) -> dict[str, object]:
        kept = {name: grant[name] for name in ("client", "device", "step_up")}
        life_s = tokens.expires_at - time.time()
        issued: dict[str, object] = {
            "access_token": self.sealer.seal("access", kept | {"jwt": tokens.jwt}, life_s),
            "token_type": "Bearer",
            "expires_in": max(int(life_s) - EARLY_REFRESH_S, 1),
            "scope": " ".join(SCOPES),
        }
        # A tenant that does not rotate sends no new one.
        if refresh_token := tokens.refresh_token or grant.get("refresh_token"):
            claims = kept | {"refresh_token": refresh_token}
            issued["refresh_token"] = self.sealer.seal("refresh", claims, REFRESH_LIFE_S)
        return issued
