"""OAuth's vocabulary: scopes, errors, and reading a request's parameters."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json
from starlette.datastructures import QueryParams
from starlette.requests import Request

from utils.shaping.values import Json

RESOURCE_SCOPES = ("openid", "profile", "email")
SCOPES = (*RESOURCE_SCOPES, "offline_access")
# Ours alone. It is never advertised or granted, or a step-up would only refresh the token.
MFA_SCOPE = "mfa"

MAX_BODY_BYTES = 16 * 2**10
NO_STORE = {"Cache-Control": "no-store"}


class OAuthError(Exception):
    def __init__(
        self, error: str, description: str, status: int = 400, retry_after: int = 0
    ) -> None:
        self.error, self.description = error, description
        self.status, self.retry_after = status, retry_after


def unavailable(retry_after: int = 0) -> OAuthError:
    """A 503 lets clients keep their tokens and try again."""
    reason = "Sign-in is unavailable. Try again shortly."
    return OAuthError("temporarily_unavailable", reason, 503, retry_after or 5)


def parameters(pairs: Iterable[tuple[str, Any]]) -> dict[str, str]:
    """Only `resource` may be repeated (RFC 8707). Its values are joined by spaces."""
    found: dict[str, str] = {}
    resources = []
    for name, value in pairs:
        values = value if name == "resource" and isinstance(value, list) else [value]
        if name in found or not all(isinstance(text, str | None) for text in values):
            raise OAuthError("invalid_request", "Each parameter must be given once, as text.")
        if name == "resource":
            resources += values
        else:
            found[name] = value or ""
    return found | {"resource": " ".join(filter(None, resources))}


async def json_object(request: Request) -> Json:
    try:
        parsed = from_json(await request.body())
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise OAuthError("invalid_request", "The body must be a JSON object.")
    return parsed


async def body_parameters(request: Request) -> dict[str, str]:
    if "json" in request.headers.get("content-type", ""):
        return parameters((await json_object(request)).items())
    return parameters(QueryParams(await request.body()).multi_items())


def check_resources(resources: str, base: str) -> None:
    """RFC 8707. A query is allowed, as it only narrows the connection."""
    ours = _comparable(base), _comparable(f"{base}/mcp")
    if any(_comparable(resource) not in ours for resource in resources.split()):
        raise OAuthError("invalid_target", "This server issues tokens for itself alone.")


def _comparable(url: str) -> str:
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, _, path = rest.partition("/")
    if scheme.lower() == "https":
        host = host.removesuffix(":443")
    return f"{scheme.lower()}://{host.lower()}/{path.rstrip('/')}"


def well_known(url: str, name: str) -> str:
    split = urlsplit(url)
    return f"{split.scheme}://{split.netloc}/.well-known/{name}{split.path}"
