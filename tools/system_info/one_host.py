"""One server's inventory."""

from typing import Annotated, Unpack

from tools.alpacon.params import ServerId
from utils.client.concurrency import gather_named, map_concurrently
from utils.client.pages import all_rows
from utils.handler import READ, WHOLE_ROWS, Api, Json, mcp_tool_handler
from utils.handler.params import Limit, Paging
from utils.shaping.rows import is_list, items_of

URI = "system/{region}/{workspace}/{server_id}/"
Part = Annotated[str, "Part of a name"]


async def _single(api: Api, kind: str, server_id: str) -> object:
    """A record of which each server has one. It may come as a list of one."""
    reply = await api.get(f"proc/{kind}/", server=server_id)
    items = items_of(reply)
    return items[0] if len(items) == 1 else items if is_list(reply) else reply


async def _disks(api: Api, server_id: str) -> Json:
    kinds = ("disks", "partitions")
    lists = await map_concurrently(
        lambda kind: all_rows(api, f"proc/{kind}/", server=server_id), kinds
    )
    return dict(zip(kinds, lists, strict=True))


@mcp_tool_handler(READ, uri=URI + "info")
async def get_system_info(api: Api, server_id: ServerId) -> object:
    """A server's hostname, CPU, memory size and hardware."""
    return await _single(api, "info", server_id)


@mcp_tool_handler(READ, uri=URI + "os-version")
async def get_os_version(api: Api, server_id: ServerId) -> object:
    """A server's operating system, version and platform."""
    return await _single(api, "os", server_id)


@mcp_tool_handler(READ, uri=URI + "time")
async def get_system_time(api: Api, server_id: ServerId) -> object:
    """A server's time zone, boot time and uptime, as last reported."""
    return await _single(api, "time", server_id)


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri=URI + "users")
async def list_system_users(
    api: Api,
    server_id: ServerId,
    username_filter: Part | None = None,
    login_enabled_only: bool = False,
    **paging: Unpack[Paging],
) -> object:
    """The OS accounts on a server. For people in the workspace, use list_iam_users."""
    query = {"search": username_filter, "login_enabled": login_enabled_only or None}
    return await api.get("proc/users/", server=server_id, **query, **paging)


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri=URI + "groups")
async def list_system_groups(
    api: Api, server_id: ServerId, groupname_filter: Part | None = None, **paging: Unpack[Paging]
) -> object:
    """The OS groups on a server."""
    return await api.get("proc/groups/", server=server_id, search=groupname_filter, **paging)


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri=URI + "packages")
async def list_system_packages(
    api: Api,
    server_id: ServerId,
    package_name: Part | None = None,
    architecture: str | None = None,
    limit: Limit = 100,
    page: int | None = None,
) -> object:
    """The packages installed on a server, with their versions."""
    query = {"search": package_name, "arch": architecture, "page_size": limit, "page": page}
    return await api.get("proc/packages/", server=server_id, **query)


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri=URI + "network-interfaces")
async def get_network_interfaces(api: Api, server_id: ServerId, **paging: Unpack[Paging]) -> object:
    """A server's network interfaces."""
    return await api.get("proc/interfaces/", server=server_id, **paging)


@mcp_tool_handler(READ, uri=URI + "disk-info")
async def get_disk_info(api: Api, server_id: ServerId) -> Json:
    """A server's disks, partitions and mount points. For free space, use get_disk_usage."""
    return await _disks(api, server_id)


@mcp_tool_handler(READ, uri="servers/{region}/{workspace}/{server_id}/overview", fans_out=True)
async def get_server_overview(api: Api, server_id: ServerId) -> Json:
    """A server's hardware, OS, time, interfaces and disks in one call."""
    return await gather_named(
        system_info=_single(api, "info", server_id),
        os_version=_single(api, "os", server_id),
        system_time=_single(api, "time", server_id),
        network_interfaces=all_rows(api, "proc/interfaces/", server=server_id),
        disk_info=_disks(api, server_id),
    )
