"""The tokens with which new servers join."""

from typing import Literal, Unpack

from utils.handler import (
    DESTRUCTIVE,
    READ,
    WRITE,
    Api,
    Call,
    Confirm,
    mcp_tool_handler,
)
from utils.handler.params import Paging, Uuid
from utils.shaping.rows import dig


@mcp_tool_handler(
    READ,
    rows="id name enabled allowed_groups expires_at added_at",
    uri="registration-tokens/{region}/{workspace}",
)
async def list_registration_tokens(api: Api, **paging: Unpack[Paging]) -> object:
    """The tokens with which new servers join the workspace, without their keys."""
    return await api.get("servers/registration-tokens/", **paging)


@mcp_tool_handler(WRITE, reveals=["key"])
async def create_registration_token(api: Api, name: str, description: str | None = None) -> object:
    """Make a token with which servers join the workspace. Its key is shown this once."""
    return await api.post("servers/registration-tokens/", name=name, description=description)


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm("Delete the registration token", "servers/registration-tokens/{token_id}/"),
)
async def delete_registration_token(api: Api, token_id: Uuid) -> object:
    """Delete a registration token, so that no more servers join with it."""
    return await api.delete(f"servers/registration-tokens/{token_id}/")


@mcp_tool_handler(
    READ,
    doubt="The token's id is sent as `token`; the vendor's CLI calls it `registration_token`.",
)
async def get_registration_guide(
    call: Call,
    token_id: Uuid,
    platform: Literal["debian", "rhel", "suse", "darwin", "windows"],
    server_name: str | None = None,
) -> object:
    """The commands that install the agent on a new server. The key is masked in them: put in the
    one from create_registration_token.
    """
    guide = await call.api.send(
        "POST",
        "servers/registration-methods/token-install/guide/",
        query={"response_type": "json"},
        body={"platform": platform, "token": token_id, "server_name": server_name},
    )
    keys = (dig(guide, name) for name in ("token_key", "registration_token", "key"))
    call.secrets += [key for key in keys if isinstance(key, str)]
    return guide
