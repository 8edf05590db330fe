"""Auth0 with Alpacon's device rules, and the account service that sits beside it."""

import base64
import hashlib
import secrets
from typing import Any
from urllib.parse import urlencode

import jwt
from starlette.requests import cookie_parser
from starlette.responses import RedirectResponse

from simulator.access import authenticate
from simulator.tenant import AUDIENCE, CLIENT_ID, WORKSPACE, Family, Tenant
from simulator.web import Json, Refusal, Request, iso, not_found, route
from simulator.world import World


def _device(request: Request, scope: str) -> str:
    scoped = [word.removeprefix("device:") for word in scope.split() if word.startswith("device:")]
    fingerprint = f"fingerprint-{request.headers.get('user-agent')}"
    return str(scoped[0] if scoped else request.body.get("device_id") or fingerprint)


def _invalid_grant() -> Refusal:
    return Refusal(403, error="invalid_grant", error_description="Unknown or invalid grant.")


@route("GET", "/.well-known/jwks.json")
def keys(world: World, request: Request) -> Json:
    public = jwt.algorithms.RSAAlgorithm.to_jwk(world.tenant.key.public_key(), as_dict=True)
    return {"keys": [public | {"kid": world.tenant.key_id, "alg": "RS256", "use": "sig"}]}


@route("GET", "/authorize")
def authorize(world: World, request: Request) -> RedirectResponse:
    tenant, asked = world.tenant, request.query
    for_mfa = asked.get("audience") == f"{tenant.issuer}/mfa/"
    if not (
        asked.get("client_id") == CLIENT_ID
        and asked.get("redirect_uri") in tenant.callbacks
        and asked.get("code_challenge_method") == "S256"
        and (for_mfa or asked.get("audience") == AUDIENCE)
    ):
        raise Refusal(400, error="invalid_request")
    cookie = cookie_parser(request.headers.get("cookie", "")).get("auth0") or secrets.token_hex(16)
    session = tenant.sso.setdefault(cookie, {"user": tenant.user, "mfa": {}})
    answer = {"error": "access_denied"} if tenant.denies_login else {"code": secrets.token_hex(16)}
    if "code" in answer:
        if for_mfa and tenant.mfa_method:
            session["mfa"] = {tenant.mfa_method: iso(tenant.now())}
        device = _device(request, asked["scope"])
        if not for_mfa:  # a password-only login erases what the device had
            tenant.devices[session["user"], device] = session["mfa"]
        tenant.codes[answer["code"]] = asked | {"user": session["user"], "device": device}
    query = urlencode(answer | {"state": asked["state"]})
    response = RedirectResponse(f"{asked['redirect_uri']}?{query}", 302)
    response.set_cookie("auth0", cookie, httponly=True)
    return response


@route("POST", "/oauth/token")
def token(world: World, request: Request) -> Json:
    tenant, form = world.tenant, request.body
    if (form.get("client_id"), form.get("client_secret")) != (CLIENT_ID, tenant.client_secret):
        raise Refusal(401, error="access_denied")
    if form.get("grant_type") == "refresh_token":
        family = tenant.families.get(form.get("refresh_token", ""))
        if family is None:
            raise _invalid_grant()
        if not tenant.rotates:
            return _tokens(tenant, family, _device(request, ""), AUDIENCE, False)
        rotated_at = family.rotated_at.setdefault(form["refresh_token"], tenant.now())
        family.revoked |= tenant.now() - rotated_at > tenant.overlap_s
        if family.revoked:
            raise _invalid_grant()
        return _tokens(tenant, family, _device(request, ""), AUDIENCE, True)

    asked = tenant.codes.pop(form.get("code", ""), {})
    proof = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
    challenge = base64.urlsafe_b64encode(proof).rstrip(b"=").decode()
    if (asked.get("code_challenge"), asked.get("redirect_uri")) != (
        challenge,
        form["redirect_uri"],
    ):
        raise _invalid_grant()
    offline = "offline_access" in asked["scope"].split()
    return _tokens(tenant, Family(asked["user"]), asked["device"], asked["audience"], offline)


def _tokens(tenant: Tenant, family: Family, device: str, audience: str, offline: bool) -> Json:
    access = tenant.issue_jwt(family.user, tenant.devices.get((family.user, device)), audience)
    reply: dict[str, Any] = {"access_token": access, "expires_in": tenant.token_life_s}
    if offline:
        reply["refresh_token"] = f"refresh-{secrets.token_hex(16)}"
        tenant.families[reply["refresh_token"]] = family
    return reply


@route("GET", "/account/api/workspaces/security/")
def security_of_each_workspace(world: World, request: Request) -> list[Json]:
    authenticate(world, request)
    return [{"workspace": WORKSPACE, **world.settings["security"]}]


@route("GET", "/account/api/workspaces/organization/")
def organization(world: World, request: Request) -> Json:
    if (name := world.tenant.slugs.get(request.query.get("slug", ""))) is None:
        raise not_found()
    return {"organization": name}
