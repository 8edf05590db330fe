"""What the simulated Auth0 knows: its keys, sessions, devices and refresh tokens."""

import secrets
import time
from dataclasses import dataclass, field
from functools import cached_property

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from simulator.web import Json, seconds_of

WORKSPACE, REGION = "demo", "ap1"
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
    rotates: bool = True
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
