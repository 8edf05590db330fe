"""Trading a sealed code or refresh token for new sealed tokens, and revoking them."""

import hmac
import re
import time
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from utils.remote.assertions import Assertions, client_id_in
from utils.remote.auth0 import Auth0, Tokens, refresh_token_in
from utils.remote.ledger import REFRESH_LIFE_S, Ledger
from utils.remote.protocol import NO_STORE, SCOPES, OAuthError, body_parameters, check_resources
from utils.remote.seal import Claims, Sealer, digest

EARLY_REFRESH_S = 30  # so that no call starts on a token's last seconds
_VERIFIER = re.compile(r"[A-Za-z0-9._~-]{43,128}")


def _invalid_grant() -> OAuthError:
    return OAuthError("invalid_grant", "The grant is invalid, expired or another client's.")


def _is_proven(code: Claims, form: dict[str, str]) -> bool:
    verifier, redirect = form.get("code_verifier", ""), form.get("redirect_uri", "")
    if code["challenge"] is None:  # a verifier here means that someone stripped the challenge
        return not verifier and redirect == code["redirect"]
    matches = hmac.compare_digest(digest(verifier), code["challenge"])
    return matches and bool(_VERIFIER.fullmatch(verifier)) and redirect in ("", code["redirect"])


@dataclass(frozen=True)
class TokenEndpoint:
    base: str
    sealer: Sealer
    auth0: Auth0
    ledger: Ledger
    assertions: Assertions

    async def exchange(self, request: Request) -> Response:
        form = await body_parameters(request)
        check_resources(form.get("resource", ""), self.base)
        match form.get("grant_type"):
            case "authorization_code":
                issued = await self._redeem(form)
            case "refresh_token":
                issued = await self._refresh(form)
            case _:
                raise OAuthError("unsupported_grant_type", "Use a code or a refresh token.")
        return JSONResponse(issued, headers=NO_STORE)

    async def revoke(self, request: Request) -> Response:
        """RFC 7009. Either token ends the whole grant, and one that is no good is no error."""
        form = await body_parameters(request)
        if not (token := form.get("token")):
            raise OAuthError("invalid_request", "token is required.")
        access = self.sealer.open("access", token)
        if seal := access or self.sealer.open("refresh", token):
            await self._of_this_client(seal, form)
            await self.ledger.revoke(seal["device"], access["exp"] if access else 0)
        return Response(headers=NO_STORE)

    async def _redeem(self, form: dict[str, str]) -> dict[str, object]:
        code = await self._of_this_client(self.sealer.open("code", form.get("code", "")), form)
        if not _is_proven(code, form):
            raise _invalid_grant()
        await self.auth0.keys.require()  # before the code is spent
        reply = await self.auth0.redeem(code["code"], code["verifier"])
        return await self._issue(code, 0, await self.auth0.verified(reply), None)

    async def _refresh(self, form: dict[str, str]) -> dict[str, object]:
        presented = form.get("refresh_token", "")
        grant = await self._of_this_client(self.sealer.open("refresh", presented), form)
        turn = grant.get("turn", 0)
        # Whatever can fail comes first, since Auth0 spends its token by answering.
        if not await self.ledger.may_refresh(grant["device"], turn):
            raise _invalid_grant()
        upstream_token = await self.ledger.successor(presented) or grant["refresh_token"]
        await self.auth0.keys.require()
        reply = await self.auth0.refresh(upstream_token, grant["device"])
        try:
            tokens = await self.auth0.verified(reply)
        except OAuthError:
            if successor := refresh_token_in(reply):
                await self.ledger.keep_successor(presented, successor)
            raise
        return await self._issue(grant, turn + 1, tokens, upstream_token)

    async def _of_this_client(self, seal: Claims | None, form: dict[str, str]) -> Claims:
        if seal is None or seal["client"] != digest(client_id_in(form)):
            raise _invalid_grant()
        if seal.get("signs"):
            await self.assertions.require(form)
        return seal

    async def _issue(
        self, grant: Claims, turn: int, tokens: Tokens, last_upstream_token: str | None
    ) -> dict[str, object]:
        if not await self.ledger.begin_turn(grant["device"], turn, tokens.expires_at):
            raise _invalid_grant()
        kept = {name: grant.get(name) for name in ("client", "device", "step_up", "signs")}
        life_s = tokens.expires_at - time.time()
        issued: dict[str, object] = {
            "access_token": self.sealer.seal("access", kept | {"jwt": tokens.jwt}, life_s),
            "token_type": "Bearer",
            "expires_in": max(int(life_s) - EARLY_REFRESH_S, 1),
            "scope": " ".join(SCOPES),
        }
        # A tenant that does not rotate sends no new one.
        if upstream_token := tokens.refresh_token or last_upstream_token:
            claims = kept | {"refresh_token": upstream_token, "turn": turn}
            issued["refresh_token"] = self.sealer.seal("refresh", claims, REFRESH_LIFE_S)
        return issued
