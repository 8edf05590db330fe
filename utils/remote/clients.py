"""OAuth clients and where they may be sent back to. Nothing is stored."""

import contextlib
import json
import re
import secrets
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json

from utils.remote.documents import Documents, is_document_url
from utils.remote.protocol import OAuthError
from utils.remote.seal import b64, unb64
from utils.remote.settings import RemoteSettings
from utils.shaping.clean import visible

DEFAULT_REDIRECTS = (
    "https://claude.ai/api/mcp/auth_callback",
    "https://claude.com/api/mcp/auth_callback",
    "https://chatgpt.com/connector_platform_oauth_redirect",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "https://vscode.dev/redirect",
    "https://vscode.dev/redirect/",
    "https://insiders.vscode.dev/redirect",
    "https://antigravity.google/oauth-callback",
    "https://global.consent.azure-apim.net/redirect",
)
MAX_REDIRECTS = 20
MAX_URI_CHARS = 512

_CHATGPT = re.compile(r"https://chatgpt\.com/connector/oauth/[A-Za-z0-9_-]{1,64}")
_LOOPBACK = re.compile(
    r"(https?://(?:localhost|127\.0\.0\.1|\[::1\]))(?::\d{1,5})?((?:[/?][\w.~%!$&'()*+,;=:@/?-]*)?)",
    re.ASCII,
)
_REGISTERED = "dcr."


def is_loopback_redirect(uri: str) -> bool:
    return bool(_LOOPBACK.fullmatch(uri))


def _comparable(uri: str) -> str:
    """A native client's port changes from run to run (RFC 8252); all else must match exactly."""
    loopback = _LOOPBACK.fullmatch(uri)
    return loopback[1] + (loopback[2] or "/") if loopback else uri


@dataclass(frozen=True)
class Client:
    name: str
    redirects: list[str] | None
    """None admits any that the allowlist does."""
    vouched_by: str | None = None
    """The host that publishes its metadata. Other names are only claims."""
    signs: bool = False
    """Whether it proves itself with private_key_jwt."""


class Clients:
    def __init__(self, settings: RemoteSettings, documents: Documents) -> None:
        self._settings, self._documents = settings, documents
        self._listed = {_comparable(u) for u in settings.allowed_redirect_uris or DEFAULT_REDIRECTS}

    def _is_allowed(self, uri: Any) -> bool:
        if not isinstance(uri, str) or len(uri) > MAX_URI_CHARS:
            return False
        by_default = is_loopback_redirect(uri) or _CHATGPT.fullmatch(uri)
        return _comparable(uri) in self._listed or bool(
            by_default and not self._settings.allowed_redirect_uris
        )

    def register(self, metadata: dict[str, Any]) -> dict[str, Any]:
        """The id is the registration itself. It needs no key, since anyone may register."""
        asked = metadata.get("redirect_uris")
        if not isinstance(asked, list) or len(asked) > MAX_REDIRECTS:
            raise OAuthError("invalid_redirect_uri", f"Give 1 to {MAX_REDIRECTS} redirect_uris.")
        if not (uris := [uri for uri in asked if self._is_allowed(uri)]):
            raise OAuthError("invalid_redirect_uri", "None of the redirect_uris is allowed here.")
        name = _display_name(metadata.get("client_name"))
        record = json.dumps([name, uris, secrets.token_hex(8)], separators=(",", ":"))
        return {
            "client_id": _REGISTERED + b64(record.encode()),
            "client_name": name,
            "redirect_uris": uris,
            "token_endpoint_auth_method": "none",
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
        }

    async def admit(self, client_id: str, redirect: str) -> Client:
        """The client, if this redirect is both on the allowlist and its own."""
        if not self._is_allowed(redirect):
            raise OAuthError("invalid_request", "The redirect_uri is missing or not allowed here.")
        client = await self._find(client_id)
        own = [redirect] if client.redirects is None else client.redirects
        if _comparable(redirect) not in map(_comparable, own):
            raise OAuthError("invalid_request", "The client has not registered this redirect_uri.")
        return client

    async def _find(self, client_id: str) -> Client:
        # The vendor's server gave this id to every client, and clients keep their id.
        if client_id == self._settings.auth0_client_id:
            return Client(_display_name(None), None)
        if is_document_url(client_id):
            document = await self._documents.get(client_id)
            name, host = _display_name(document.client_name), urlsplit(client_id).hostname
            return Client(name, document.redirect_uris, host, document.signs)
        if client_id.startswith(_REGISTERED):
            with contextlib.suppress(ValueError, TypeError):
                name, uris, _ = from_json(unb64(client_id.removeprefix(_REGISTERED)))
                return Client(_display_name(name), [str(uri) for uri in uris])
        raise OAuthError("invalid_client", "The client_id is unknown.")


def _display_name(name: Any) -> str:
    shown = " ".join(visible(name).split())[:80] if isinstance(name, str) else ""
    return shown or "An unnamed client"
