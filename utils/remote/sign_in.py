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
from utils.remote.clients import Clients
from utils.remote.pages import consent_page
from utils.remote.protocol import (
    MFA_SCOPE,
    NO_STORE,
    OAuthError,
    body_parameters,
    check_resource,
    single_valued,
)
from utils.remote.seal import Claims, Purpose, Sealer, digest
from utils.remote.settings import RemoteSettings

FLOW_LIFE_S = 600
CODE_LIFE_S = 300
MAX_STATE_CHARS = 2048
_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


class SignIn:
    def __init__(
        self, settings: RemoteSettings, sealer: Sealer, clients: Clients, auth0: Auth0
    ) -> None:
        self._settings, self._sealer, self._clients, self._auth0 = settings, sealer, clients, auth0
        self._base = settings.resource_url
        self._secure = self._base.startswith("https://")  # else loopback, as in the demo

    async def authorize(self, request: Request) -> Response:
        given = single_valued(request.query_params.multi_items())
        client_id, redirect = given.get("client_id", ""), given.get("redirect_uri", "")
        # Until both are trusted, an error is shown here and never sent to the redirect.
        client = await self._clients.admit(client_id, redirect)
        if len(given.get("state", "")) > MAX_STATE_CHARS:
            raise OAuthError("invalid_request", f"state is over {MAX_STATE_CHARS} characters.")
        flow = {
            "client": digest(client_id),
            "redirect": redirect,
            "state": given.get("state"),
            "challenge": given.get("code_challenge") or None,
            "mfa": MFA_SCOPE in given.get("scope", "").split(),
        }
        try:
            self._check(given)
        except OAuthError as error:
            return self._to_client(flow, error=error.error, error_description=error.description)
        cookie, seal = self._bind("consent", flow)
        page = consent_page(
            client, redirect, f"{self._base}/oauth/consent", seal, bool(flow["mfa"])
        )
        return self._setting(page, "consent", cookie)

    def _check(self, given: dict[str, str]) -> None:
        if given.get("response_type") != "code":
            raise OAuthError("unsupported_response_type", "response_type must be code.")
        challenge = given.get("code_challenge", "")
        exempt = not challenge and given["redirect_uri"] in self._settings.pkce_exempt_uris
        is_s256 = given.get("code_challenge_method") == "S256" and _CHALLENGE.fullmatch(challenge)
        if not (exempt or is_s256):
            raise OAuthError("invalid_request", "PKCE with S256 is required.")
        check_resource(given.get("resource"), self._base)

    async def consent(self, request: Request) -> Response:
        given = await body_parameters(request)
        flow = self._in_this_browser(request, "consent", given.get("consent", ""), 403)
        if given.get("decision") == "allow":
            wants_mfa = flow["mfa"] or "mfa" in given
            # Grants must not share a device: a password-only login erases its MFA record.
            chosen = {"mfa": wants_mfa, "device": secrets.token_hex(16)}
            response = self._to_auth0(flow | chosen, "mfa" if wants_mfa else "sign_in")
        else:
            response = self._to_client(flow, error="access_denied")
        return self._clearing(response, "consent", flow)

    async def callback(self, request: Request) -> Response:
        given = single_valued(request.query_params.multi_items())
        flow = self._in_this_browser(request, "state", given.get("state", ""), 400)
        if not given.get("code"):
            refused = given.get("error") in ("access_denied", "unauthorized", "login_required")
            response = self._to_client(flow, error="access_denied" if refused else "server_error")
        elif flow["stage"] == "mfa":
            try:
                await self._auth0.redeem(given["code"], flow["verifier"])
            except OAuthError:  # the proof is the claim in the final token, not this one
                log.warning("The MFA stage's code could not be redeemed.")
            response = self._to_auth0(flow, "sign_in")
        else:
            kept = {k: flow[k] for k in ("client", "redirect", "challenge", "verifier", "device")}
            claims = kept | {"code": given["code"], "step_up": int(time.time()) * flow["mfa"]}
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
        return f"{'__Host-' * self._secure}{purpose}-{cookie_digest[:12]}"

    def _setting(self, response: Response, purpose: Purpose, cookie: str) -> Response:
        name = self._cookie_name(purpose, digest(cookie))
        response.set_cookie(name, cookie, FLOW_LIFE_S, secure=self._secure, httponly=True)
        return response

    def _clearing(self, response: Response, purpose: Purpose, flow: Claims) -> Response:
        name = self._cookie_name(purpose, flow["cookie"])
        response.delete_cookie(name, secure=self._secure, httponly=True)
        return response
