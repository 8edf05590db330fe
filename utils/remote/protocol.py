"""OAuth's vocabulary: scopes, errors, and reading a request's parameters."""

from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json
from starlette.datastructures import QueryParams
from starlette.requests import Request

RESOURCE_SCOPES = ("openid", "profile", "email")
SCOPES = (*RESOURCE_SCOPES, "offline_access")
# Ours alone. It is never advertised or granted, or a step-up would only refresh the token.
MFA_SCOPE = "mfa"

MAX_BODY_BYTES = 16 * 2**10
NO_STORE = {"Cache-Control": "no-store"}


class OAuthError(Exception):
    def __init__(self, error: str, description: str, status: int = 400) -> None:
        self.error, self.description, self.status = error, description, status


def single_valued(pairs: Iterable[tuple[str, Any]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in pairs:
        if name in found or not isinstance(value, str | None):
            raise OAuthError("invalid_request", "Each parameter must be given once, as text.")
        found[name] = value or ""
    return found


async def json_object(request: Request) -> dict[str, Any]:
    try:
        parsed = from_json(await request.body())
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise OAuthError("invalid_request", "The body must be a JSON object.")
    return parsed


async def body_parameters(request: Request) -> dict[str, str]:
    if "json" in request.headers.get("content-type", ""):
        return single_valued((await json_object(request)).items())
    return single_valued(QueryParams(await request.body()).multi_items())


def check_resource(resource: str | None, base: str) -> None:
    """RFC 8707. A query is allowed, as it only narrows the connection."""
    if resource and resource.partition("?")[0].rstrip("/") not in (base, f"{base}/mcp"):
        raise OAuthError("invalid_target", "This server issues tokens for itself alone.")
