"""Remote mode's settings. One that is missing or weak stops the start, by name."""

import hashlib
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from utils.config.settings import Names, Secret, Settings, variable
from utils.config.targets import base_url
from utils.errors import ConfigError

KEY_BYTES = 32
DERIVED = "derived"

Url = Annotated[str, AfterValidator(base_url)]


class RemoteSettings(Settings):
    host: str = "0.0.0.0"
    resource_url: Url
    account_url: Url | None = variable("ALPACON_ACCOUNT_URL", None)
    max_calls_per_user: int = Field(32, ge=1)
    metrics_port: int | None = Field(None, ge=1, le=65535)
    metrics_host: str = "127.0.0.1"

    auth0_domain: Url = variable("AUTH0_DOMAIN")
    auth0_client_id: str = variable("AUTH0_CLIENT_ID")
    auth0_client_secret: Secret = variable("AUTH0_CLIENT_SECRET")
    auth0_audience: str = variable("AUTH0_AUDIENCE", "https://alpacon.io/access/")
    auth0_mfa_audience: str = variable("AUTH0_MFA_AUDIENCE", "")
    auth0_namespace: str = variable("AUTH0_NAMESPACE", "https://alpacon.io/")

    grant_secret: Secret | None = None
    grant_secret_previous: Secret = SecretStr("")
    allowed_redirect_uris: Names = variable("ALLOWED_REDIRECT_URIS", ())
    pkce_exempt_uris: Names = ()

    def claim(self, name: str) -> str:
        return f"{self.auth0_namespace.rstrip('/')}/{name}"

    def master_keys(self) -> list[bytes]:
        """The key that seals, then those that only open."""
        current = self.grant_secret.get_secret_value() if self.grant_secret else DERIVED
        previous = self.grant_secret_previous.get_secret_value().replace(",", " ").split()
        return [
            self._key(current, "ALPACON_MCP_GRANT_SECRET"),
            *(self._key(text, "ALPACON_MCP_GRANT_SECRET_PREVIOUS") for text in previous),
        ]

    def _key(self, text: str, name: str) -> bytes:
        advice = "Make one with: openssl rand -hex 32"
        if text == DERIVED:
            secret = self.auth0_client_secret.get_secret_value().encode()
            if len(secret) < KEY_BYTES:
                raise ConfigError(
                    "AUTH0_CLIENT_SECRET is too short to derive a key from.",
                    next_action=f"Set ALPACON_MCP_GRANT_SECRET. {advice}",
                )
            return hashlib.sha256(b"alpacon-gateway grant key\0" + secret).digest()
        try:
            key = bytes.fromhex(text)
        except ValueError:
            key = b""
        if len(key) < KEY_BYTES:
            raise ConfigError(f"{name} must be 64 or more hex digits.", next_action=advice)
        return key
