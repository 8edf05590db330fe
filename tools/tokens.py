"""Personal API tokens. Alpacon lets no API token manage them; only the catalogs are open."""

from typing import Annotated, Unpack

from tools.alpacon.params import PLACE
from tools.alpacon.times import Timestamp
from utils.client.api import NULL
from utils.errors import InvalidArgument
from utils.handler import DESTRUCTIVE, READ, WRITE, Api, Confirm, mcp_tool_handler
from utils.handler.params import Paging, Uuid

BASE = "auth/tokens/"
Scopes = Annotated[list[str], "From list_api_token_scopes"]


class TokenFilters(Paging, total=False):
    name: str
    enabled: bool
    search: str
    ordering: Annotated[str, "added_at, updated_at or last_used_at; - reverses"]


@mcp_tool_handler(READ, rows="id name enabled scopes expires_at last_used_at", uri="tokens" + PLACE)
async def list_api_tokens(api: Api, **filters: Unpack[TokenFilters]) -> object:
    """Your API tokens, without their keys. Needs a signed-in user, not an API token."""
    return await api.get(BASE, **filters)


@mcp_tool_handler(READ, uri="tokens" + PLACE + "/{token_id}")
async def get_api_token(api: Api, token_id: Uuid) -> object:
    """One API token, without its key. Needs a signed-in user."""
    return await api.get(f"{BASE}{token_id}/")


@mcp_tool_handler(WRITE, credential="jwt", reveals=["key"])
async def create_api_token(
    api: Api,
    name: str,
    scopes: Scopes | None = None,
    presets: Annotated[list[str], "From list_api_token_presets"] | None = None,
    expires_at: Annotated[Timestamp, "Such as 30d; default: the workspace's maximum"] | None = None,
    enabled: bool | None = None,
) -> object:
    """Create an API token. Its key is shown this once. Needs a signed-in user."""
    return await api.post(
        BASE, name=name, scopes=scopes, presets=presets, expires_at=expires_at, enabled=enabled
    )


@mcp_tool_handler(DESTRUCTIVE, credential="jwt")
async def update_api_token(
    api: Api,
    token_id: Uuid,
    name: str | None = None,
    enabled: bool | None = None,
    scopes: Scopes | None = None,
    expires_at: Timestamp | None = None,
    clear_expires_at: Annotated[bool, "Use the workspace's maximum"] = False,
) -> object:
    """Rename, disable or rescope an API token, or move its expiry. Needs a signed-in user."""
    if clear_expires_at and expires_at is not None:
        raise InvalidArgument("clear_expires_at", "cannot be combined with expires_at")
    expiry = NULL if clear_expires_at else expires_at
    return await api.patch(
        f"{BASE}{token_id}/", name=name, enabled=enabled, scopes=scopes, expires_at=expiry
    )


@mcp_tool_handler(
    DESTRUCTIVE, credential="jwt", confirm=Confirm("Delete the API token", BASE + "{token_id}/")
)
async def delete_api_token(api: Api, token_id: Uuid) -> object:
    """Delete an API token; its key stops working. Needs a signed-in user."""
    return await api.delete(f"{BASE}{token_id}/")


@mcp_tool_handler(WRITE, credential="jwt", reveals=["key"])
async def duplicate_api_token(api: Api, token_id: Uuid, name: str | None = None) -> object:
    """Copy an API token. The new key is shown this once. Needs a signed-in user."""
    return await api.post(f"{BASE}{token_id}/duplicate/", name=name)


@mcp_tool_handler(
    DESTRUCTIVE,
    credential="jwt",
    reveals=["key"],
    confirm=Confirm("Rotate, ending its current key, the API token", BASE + "{token_id}/"),
)
async def rotate_api_token(api: Api, token_id: Uuid) -> object:
    """Give an API token a new key, shown once. The old one dies at once. Needs a signed-in user."""
    return await api.post(f"{BASE}{token_id}/rotate/")


@mcp_tool_handler(READ, uri="tokens/scopes" + PLACE)
async def list_api_token_scopes(api: Api) -> object:
    """The scopes that an API token can have."""
    return await api.get(f"{BASE}scopes/")


@mcp_tool_handler(READ, uri="tokens/presets" + PLACE)
async def list_api_token_presets(api: Api) -> object:
    """Ready-made sets of scopes for create_api_token."""
    return await api.get(f"{BASE}presets/")
