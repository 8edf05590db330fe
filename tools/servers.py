"""Servers, their notes, their agents and their registration."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Unpack

from annotated_types import MaxLen
from typing_extensions import TypedDict

from tools.alpacon.params import ServerFilters, ServerId
from utils.client.next_steps import BY_CODE
from utils.client.pages import FULL_PAGE, all_rows
from utils.handler import (
    DESTRUCTIVE,
    READ,
    WRITE,
    Api,
    Call,
    Confirm,
    Json,
    Result,
    mcp_tool_handler,
)
from utils.handler.params import Id, Paging, Text, Uuid
from utils.shaping.rows import dig

URI = "servers/{region}/{workspace}"
NoteText = Annotated[str, MaxLen(512)]
Force = Annotated[bool, "Go ahead even if it kills open terminals, transfers and commands"]


class NoteOptions(TypedDict, total=False):
    private: bool
    pinned: Annotated[bool, "Three a server at most"]


@mcp_tool_handler(
    READ,
    rows="id name is_connected remote_ip os_name os_version",
    uri=URI,
    everyday=True,
    keywords="find inventory lookup online offline ip",
)
async def list_servers(
    api: Api,
    name: Annotated[Text, "Exact name"] | None = None,
    **filters: Unpack[ServerFilters],
) -> object:
    """Find servers and their ids, which every other tool needs. Filter rather than page."""
    if name is None:
        return await api.get("servers/servers/", **filters)
    # Alpacon ignores filters that it does not know, so the name is compared here as well.
    filters.pop("page", None)
    filters["page_size"] = FULL_PAGE
    rows = await all_rows(api, "servers/servers/", name=name.strip(), **filters)
    found = [row for row in rows if str(row.get("name")).casefold() == name.strip().casefold()]
    notes = {0: "No server has exactly this name. Try search.", 1: None}
    return Result(found, note=notes.get(len(found), "Several have this name. Ask which is meant."))


@mcp_tool_handler(READ, uri=f"{URI}/{{server_id}}", everyday=True, keywords="details specs")
async def get_server(api: Api, server_id: ServerId) -> object:
    """One server's connection state, OS, hardware, load, owner and groups."""
    return await api.get(f"servers/servers/{server_id}/")


@mcp_tool_handler(READ, uri=f"{URI}/{{server_id}}/collection-profile", keywords="missing data")
async def get_collection_profile(api: Api, server_id: ServerId) -> object:
    """Which metrics a server collects, how often, and why others are missing."""
    return await api.get(f"servers/servers/{server_id}/collection-profile/")


@mcp_tool_handler(WRITE, keywords="rename")
async def update_server(
    api: Api,
    server_id: ServerId,
    name: str | None = None,
    description: str | None = None,
    offline_alert_enabled: bool | None = None,
) -> object:
    """Rename or describe a server, or switch its offline alert."""
    return await api.patch(
        f"servers/servers/{server_id}/",
        name=name,
        description=description,
        offline_alert_enabled=offline_alert_enabled,
    )


@mcp_tool_handler(WRITE, keywords="favourite favorite bookmark")
async def star_server(
    api: Api, server_id: ServerId, status: Annotated[bool, "false removes the star"]
) -> object:
    """Star or unstar a server for yourself."""
    return await api.post(f"servers/servers/{server_id}/star/", status=status)


def _still_connected(server: Json, arguments: Mapping[str, Any]) -> str | None:
    if server.get("is_connected") is True and not arguments.get("auto"):
        return BY_CODE["server_cannot_be_deleted"]
    return None


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm(
        "Unregister the server",
        "servers/servers/{server_id}/",
        retype=True,
        effects={
            "auto": "It is removed even while it is connected.",
            "purge_provisioned_accounts": "The OS accounts that Alpacon made are deleted too.",
        },
        futile=_still_connected,
    ),
    keywords="delete decommission retire",
)
async def unregister_server(
    api: Api,
    server_id: ServerId,
    auto: Annotated[bool, "Needed while it is still connected"] = False,
    purge_provisioned_accounts: Annotated[bool, "Also remove OS accounts Alpacon made"] = False,
) -> object:
    """Remove a server from the workspace for good."""
    return await api.delete(
        f"servers/servers/{server_id}/",
        auto=auto,
        purge_provisioned_accounts=purge_provisioned_accounts,
    )


async def _act(api: Api, server_id: str, action: str, force: bool = False) -> Result:
    command = await api.post(f"servers/servers/{server_id}/actions/", action=action, force=force)
    step = "It is queued, not done: get_command(command_id) gives the outcome."
    return Result(command, status="running", command_id=dig(command, "id"), next_action=step)


@mcp_tool_handler(DESTRUCTIVE, mfa="command", keywords="alpamon")
async def restart_agent(api: Api, server_id: ServerId, force: Force = False) -> Result:
    """Restart the Alpamon agent on a server, not the server itself. Gives a command to follow."""
    return await _act(api, server_id, "restart_agent", force)


@mcp_tool_handler(DESTRUCTIVE, mfa="command", keywords="alpamon version")
async def upgrade_agent(api: Api, server_id: ServerId, force: Force = False) -> Result:
    """Upgrade the Alpamon agent on a server. Gives a command to follow."""
    return await _act(api, server_id, "upgrade_agent", force)


@mcp_tool_handler(DESTRUCTIVE, mfa="command")
async def install_pam(api: Api, server_id: ServerId) -> Result:
    """Install the PAM module that sudo with MFA needs. Gives a command to follow."""
    return await _act(api, server_id, "install_pam")


@mcp_tool_handler(DESTRUCTIVE, mfa="command", keywords="refresh rescan inventory")
async def update_information(api: Api, server_id: ServerId) -> Result:
    """Have a server's agent report its system information again. Gives a command to follow."""
    return await _act(api, server_id, "update_information")


@mcp_tool_handler(
    READ, rows="id content author.name private pinned added_at", uri=f"{URI}/{{server_id}}/notes"
)
async def list_server_notes(api: Api, server_id: ServerId, **paging: Unpack[Paging]) -> object:
    """The notes that people have left on a server."""
    return await api.get("servers/notes/", server=server_id, **paging)


@mcp_tool_handler(READ, uri="server-notes/{region}/{workspace}/{note_id}")
async def get_server_note(api: Api, note_id: Id) -> object:
    """One server note."""
    return await api.get(f"servers/notes/{note_id}/")


@mcp_tool_handler(WRITE, keywords="comment memo document")
async def create_server_note(
    api: Api,
    server_id: ServerId,
    content: NoteText,
    mentioned_users: Annotated[list[str], "User ids"] | None = None,
    **options: Unpack[NoteOptions],
) -> object:
    """Leave a note on a server."""
    return await api.post(
        "servers/notes/",
        server=server_id,
        content=content,
        mentioned_users=mentioned_users,
        **options,
    )


@mcp_tool_handler(DESTRUCTIVE)
async def update_server_note(
    api: Api, note_id: Id, content: NoteText | None = None, **options: Unpack[NoteOptions]
) -> object:
    """Change a note's text, privacy or pin."""
    return await api.patch(f"servers/notes/{note_id}/", content=content, **options)


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm("Delete the note", "servers/notes/{note_id}/", "server.name content"),
)
async def delete_server_note(api: Api, note_id: Id) -> object:
    """Delete a server note."""
    return await api.delete(f"servers/notes/{note_id}/")


@mcp_tool_handler(
    READ,
    rows="id name enabled allowed_groups expires_at added_at",
    uri="registration-tokens/{region}/{workspace}",
)
async def list_registration_tokens(api: Api, **paging: Unpack[Paging]) -> object:
    """The tokens with which new servers join the workspace, without their keys."""
    return await api.get("servers/registration-tokens/", **paging)


@mcp_tool_handler(WRITE, reveals=["key"], keywords="onboard enroll new server")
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
    keywords="onboard enroll install agent new server",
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
