"""Finding, changing and removing servers."""

from collections.abc import Mapping
from typing import Annotated, Any, Unpack

from tools.alpacon.hosts import SERVERS
from tools.alpacon.params import PLACE, ServerId
from tools.alpacon.server_filters import ServerFilters, filtered_servers
from utils.client.next_steps import BY_CODE
from utils.client.pages import page_of
from utils.handler import (
    DESTRUCTIVE,
    READ,
    WRITE,
    Api,
    Confirm,
    Json,
    Result,
    mcp_tool_handler,
)
from utils.handler.params import Text

URI = "servers" + PLACE


@mcp_tool_handler(
    READ, rows="id name is_connected remote_ip os_name os_version", uri=URI, everyday=True
)
async def list_servers(
    api: Api,
    name: Annotated[Text, "Exact name"] | None = None,
    **filters: Unpack[ServerFilters],
) -> object:
    """List servers, or see which ones a hosts selector picks. Other tools take names directly."""
    if filters.keys() - {"page", "page_size"} == {"hosts"} and not name:
        rows = [host.row for host in filters["hosts"]]
        return page_of(rows, filters.get("page"), filters.get("page_size"))
    reply = await filtered_servers(api, SERVERS, filters, name=name and name.strip())
    if name is None:
        return reply
    notes = {0: "No server has exactly this name. Try search.", 1: None}
    return Result(
        reply, note=notes.get(reply["count"], "Several have this name. Ask which is meant.")
    )


@mcp_tool_handler(READ, uri=f"{URI}/{{server_id}}")
async def get_server(api: Api, server_id: ServerId) -> object:
    """One server's connection state, OS, hardware, load, owner and groups."""
    return await api.get(f"servers/servers/{server_id}/")


@mcp_tool_handler(READ, uri=f"{URI}/{{server_id}}/collection-profile")
async def get_collection_profile(api: Api, server_id: ServerId) -> object:
    """Which metrics a server collects, how often, and why others are missing."""
    return await api.get(f"servers/servers/{server_id}/collection-profile/")


@mcp_tool_handler(WRITE)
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


@mcp_tool_handler(WRITE)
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
