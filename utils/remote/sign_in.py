"""The browser's part of signing in: consent, one or two trips to Auth0, and back to the client."""

import hmac
import re
import secrets
import time

from fastmcp.server.auth.redirect_validation import build_client_redirect
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from utils.logs import log
from utils.remote.auth0 import Auth0
from utils.remote.challenges import MfaNeed
from utils.remote.clients import Clients
from utils.remote.pages import consent_page
from utils.remote.protocol import (
    MFA_SCOPE,
    NO_STORE,
    OAuthError,
    body_parameters,
    check_resources,
    parameters,
)
from utils.remote.seal import Claims, Purpose, Sealer, digest
from utils.remote.settings import RemoteSettings

FLOW_LIFE_S = 600
CODE_LIFE_S = 300
MAX_STATE_BYTES = 2048
_KEPT_IN_CODE = ("client", "signs", "redirect", "challenge", "verifier", "device")
_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


class SignIn:
    def __init__(
        self, settings: RemoteSettings, sealer: Sealer, clients: Clients, auth0: Auth0
    ) -> None:
        self._settings, self._sealer, self._clients, self._auth0 = settings, sealer, clients, auth0
        self._base = settings.resource_url
        self._secure = self._base.startswith("https://")  # else loopback, as in the demo

    async def authorize(self, request: Request) -> Response:
        asked = parameters(request.query_params.multi_items())
        client_id, redirect = asked.get("client_id", ""), asked.get("redirect_uri", "")
        # Until both are trusted, an error is shown here and never sent to the redirect.
        client = await self._clients.admit(client_id, redirect)
        # It goes back in a header, and one that a proxy cannot hold counts against the replica.
        if len(asked.get("state", "").encode()) > MAX_STATE_BYTES:
            raise OAuthError("invalid_request", f"state is over {MAX_STATE_BYTES} bytes.")
        scopes = asked.get("scope", "").split()
        flow = {
            "client": digest(client_id),
            "redirect": redirect,
            "state": asked.get("state"),
            "challenge": asked.get("code_challenge") or None,
            "mfa": MFA_SCOPE in scopes,
            "signs": client.signs,
        }
        try:
            self._check(asked)
        except OAuthError as error:
            return self._to_client(flow, error=error.error, error_description=error.description)
        cookie, seal = self._bind("consent", flow)
        needs = MfaNeed.among(scopes) if flow["mfa"] else None
        page = consent_page(client, redirect, f"{self._base}/oauth/consent", seal, needs)
        return self._setting(page, "consent", cookie)

    def _check(self, asked: dict[str, str]) -> None:
        if asked.get("response_type") != "code":
            raise OAuthError("unsupported_response_type", "response_type must be code.")
        challenge = asked.get("code_challenge", "")
        exempt = not challenge and asked["redirect_uri"] in self._settings.pkce_exempt_uris
        is_s256 = asked.get("code_challenge_method") == "S256" and _CHALLENGE.fullmatch(challenge)
        if not (exempt or is_s256):
            raise OAuthError("invalid_request", "PKCE with S256 is required.")
        check_resources(asked["resource"], self._base)

    async def consent(self, request: Request) -> Response:
        asked = await body_parameters(request)
        flow = self._in_this_browser(request, "consent", asked.get("consent", ""), 403)
        # The cookie is left to expire: a double click posts the form twice.
        if asked.get("decision") != "allow":
            return self._to_client(flow, error="access_denied")
        wants_mfa = flow["mfa"] or "mfa" in asked
        # Grants must not share a device: a password-only login erases its MFA record.
        chosen = {"mfa": wants_mfa, "device": secrets.token_hex(16)}
        return self._to_auth0(flow | chosen, "mfa" if wants_mfa else "sign_in")

    async def callback(self, request: Request) -> Response:
        asked = parameters(request.query_params.multi_items())
        flow = self._in_this_browser(request, "state", asked.get("state", ""), 400)
        if not asked.get("code"):
            refused = asked.get("error") in ("access_denied", "unauthorized", "login_required")
            response = self._to_client(flow, error="access_denied" if refused else "server_error")
        elif flow["stage"] == "mfa":
            try:
                await self._auth0.redeem(asked["code"], flow["verifier"])
            except OAuthError:  # the proof is the claim in the final token, not this one
                log.warning("The MFA stage's code could not be redeemed.")
            response = self._to_auth0(flow, "sign_in")
        else:
            claims = {name: flow.get(name) for name in _KEPT_IN_CODE}
            claims |= {"code": asked["code"], "step_up": int(time.time()) if flow["mfa"] else 0}
            response = self._to_client(flow, code=self._sealer.seal("code", claims, CODE_LIFE_S))
        return self._clearing(response, "state", flow)

    def _to_auth0(self, flow: Claims, stage: str) -> Response:
        verifier = secrets.token_urlsafe(48)
        cookie, state = self._bind("state", flow | {"stage": stage, "verifier": verifier})
        if stage == "mfa":
            url = self._auth0.mfa_url(state, verifier)
        else:
            url = self._auth0.sign_in_url(state, verifier, flow["device"])
        return self._setting(RedirectResponse(url, 303, NO_STORE), "state", cookie)

    def _to_client(self, flow: Claims, **answer: str) -> Response:
        if flow["state"] is not None:
            answer["state"] = flow["state"]
        url = build_client_redirect(flow["redirect"], answer, iss=f"{self._base}/")
        return RedirectResponse(url, 303, NO_STORE)

    def _bind(self, purpose: Purpose, flow: Claims) -> tuple[str, str]:
        """A new cookie value, and a seal that opens only beside it."""
        cookie = secrets.token_urlsafe(24)
        return cookie, self._sealer.seal(purpose, flow | {"cookie": digest(cookie)}, FLOW_LIFE_S)

    def _in_this_browser(
        self, request: Request, purpose: Purpose, seal: str, status: int
    ) -> Claims:
        if flow := self._sealer.open(purpose, seal):
            cookie = request.cookies.get(self._cookie_name(purpose, flow["cookie"]), "")
            if hmac.compare_digest(digest(cookie), flow["cookie"]):
                return flow
        reason = "This sign-in has expired, is finished, or began in another browser. Start again."
        raise OAuthError("invalid_request", reason, status)

    def _cookie_name(self, purpose: Purpose, cookie_digest: str) -> str:
        """One name for each flow, so that parallel sign-ins do not overwrite each other."""
        name = f"{purpose}-{cookie_digest[:12]}"
        return f"__Host-{name}" if self._secure else name

    def _setting(self, response: Response, purpose: Purpose, cookie: str) -> Response:
        name = self._cookie_name(purpose, digest(cookie))
        response.set_cookie(name, cookie, FLOW_LIFE_S, secure=self._secure, httponly=True)
        return response

    def _clearing(self, response: Response, purpose: Purpose, flow: Claims) -> Response:
        name = self._cookie_name(purpose, flow["cookie"])
        response.delete_cookie(name, secure=self._secure, httponly=True)
        return response
