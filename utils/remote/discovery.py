"""The documents by which clients find out how to sign in (RFC 9728 and RFC 8414)."""

from urllib.parse import urlsplit

from utils.remote.assertions import ALGORITHMS
from utils.remote.protocol import RESOURCE_SCOPES, SCOPES
from utils.shaping.values import Json

_RESOURCE = "/.well-known/oauth-protected-resource"
_SERVER = "/.well-known/oauth-authorization-server"
_CLIENT_PROOFS = ["none", "private_key_jwt"]


def documents(base: str) -> dict[str, Json]:
    """By path. Where `base` has a path of its own, the RFCs put it after the well-known part."""
    resource = {
        "authorization_servers": [f"{base}/"],
        "scopes_supported": RESOURCE_SCOPES,
        "bearer_methods_supported": ["header"],
    }
    server = {
        "issuer": f"{base}/",
        "authorization_endpoint": f"{base}/oauth/authorize",
        "token_endpoint": f"{base}/oauth/token",
        "registration_endpoint": f"{base}/oauth/register",
        "revocation_endpoint": f"{base}/oauth/revoke",
        "scopes_supported": SCOPES,
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "token_endpoint_auth_methods_supported": _CLIENT_PROOFS,
        "token_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "revocation_endpoint_auth_methods_supported": _CLIENT_PROOFS,
        "revocation_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "code_challenge_methods_supported": ["S256"],
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }
    found: dict[str, Json] = {}
    for path in ("", urlsplit(base).path):
        found[f"{_RESOURCE}{path}"] = resource | {"resource": base}
        found[f"{_RESOURCE}{path}/mcp"] = resource | {"resource": f"{base}/mcp"}
        found[f"{_SERVER}{path}"] = found[f"{_SERVER}{path}/"] = server
    return found
