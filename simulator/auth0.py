"""Auth0 with Alpacon's device rules, and the account service that sits beside it."""

import base64
import hashlib
import secrets
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from starlette.requests import cookie_parser
from starlette.responses import RedirectResponse

from simulator.access import authenticate
from simulator.web import Json, Refusal, Request, iso, not_found, route, seconds_of
from simulator.world import REGION, WORKSPACE, World

AUDIENCE = "https://alpacon.io/access/"
NAMESPACE = "https://alpacon.io/"
CLIENT_ID = "simulated-client"


@dataclass
class Family:
    """A refresh token and its successors. Reuse after the overlap ends them all."""

    user: str
    revoked: bool = False
    rotated_at: dict[str, float] = field(default_factory=dict)


@dataclass
class Tenant:
    issuer: str
    client_secret: str = field(default_factory=lambda: secrets.token_hex(32))
    callbacks: set[str] = field(default_factory=set)
    slugs: dict[str, str] = field(default_factory=dict)
    # What tests turn.
    user: str = "auth0|operator"
    clock_offset_s: float = 0
    token_life_s: int = 300
    overlap_s: float = 30
    denies_login: bool = False
    mfa_method: str | None = "otp"
    """None skips the prompt, as for a user who has no factor."""
    claim_overrides: Json = field(default_factory=dict)
    # State.
    key_id: str = "key-1"
    sso: dict[str, Json] = field(default_factory=dict)
    devices: dict[tuple[str, str], Json] = field(default_factory=dict)
    codes: dict[str, Json] = field(default_factory=dict)
    families: dict[str, Family] = field(default_factory=dict)
    _issued: dict[str, Json] = field(default_factory=dict)

    def now(self) -> float:
        return time.time() + self.clock_offset_s

    @cached_property
    def key(self) -> rsa.RSAPrivateKey:
        return rsa.generate_private_key(65537, 2048)

    def rotate_key(self) -> None:
        vars(self).pop("key", None)
        self.key_id = f"key-{secrets.token_hex(4)}"

    def issue_jwt(self, user: str = "", mfa: Json | None = None, audience: str = AUDIENCE) -> str:
        claims = {
            "iss": f"{self.issuer}/",
            "aud": [audience],
            "sub": user or self.user,
            "azp": CLIENT_ID,
            "jti": secrets.token_hex(4),
            "exp": int(time.time()) + self.token_life_s,
            f"{NAMESPACE}workspaces": [{"schema_name": WORKSPACE, "region": REGION}],
            f"{NAMESPACE}completed_mfa_methods": mfa or {},
        } | self.claim_overrides
        claims = {name: value for name, value in claims.items() if value is not None}
        token = jwt.encode(claims, jwt.Key.load(self.key, "RS256"), "RS256", {"kid": self.key_id})
        self._issued[token] = claims
        return token

    def verify(self, token: str) -> Json | None:
        """Alpacon's check. Remembering what was issued stands in for the signature."""
        claims = self._issued.get(token)
        return (
            claims if claims and AUDIENCE in claims["aud"] and claims["exp"] > self.now() else None
        )

    def mfa_ages(self, claims: Json, allowed: list[str]) -> list[float]:
        completed = claims[f"{NAMESPACE}completed_mfa_methods"]
        methods = [method for method in completed if not allowed or method in allowed]
        return [time.time() - seconds_of(completed[method], method) for method in methods]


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
    tenant, given = world.tenant, request.body
    if (given.get("client_id"), given.get("client_secret")) != (CLIENT_ID, tenant.client_secret):
        raise Refusal(401, error="access_denied")
    if given.get("grant_type") == "refresh_token":
        family = tenant.families.get(given.get("refresh_token", ""))
        if family is None:
            raise _invalid_grant()
        rotated_at = family.rotated_at.setdefault(given["refresh_token"], tenant.now())
        family.revoked |= tenant.now() - rotated_at > tenant.overlap_s
        if family.revoked:
            raise _invalid_grant()
        return _tokens(tenant, family, _device(request, ""), AUDIENCE, True)

    asked = tenant.codes.pop(given.get("code", ""), {})
    proof = hashlib.sha256(given.get("code_verifier", "").encode()).digest()
    challenge = base64.urlsafe_b64encode(proof).rstrip(b"=").decode()
    if (asked.get("code_challenge"), asked.get("redirect_uri")) != (
        challenge,
        given["redirect_uri"],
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
