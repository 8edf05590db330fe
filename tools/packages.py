"""Package entries. Whether they install anything is unconfirmed, so no description says so."""

from typing import Unpack

from tools.alpacon.params import PLACE, ServerId
from utils.handler import DESTRUCTIVE, READ, WHOLE_ROWS, Api, Confirm, mcp_tool_handler
from utils.handler.params import Id, Paging

SYSTEM, PYTHON = "packages/system/entries/", "packages/python/entries/"
_DOUBT = "The vendor's CLI treats this endpoint as a store of uploaded package files."


@mcp_tool_handler(
    READ, rows=WHOLE_ROWS, uri="packages/system" + PLACE + "/{server_id}", doubt=_DOUBT
)
async def list_system_package_entries(
    api: Api, server_id: ServerId, **paging: Unpack[Paging]
) -> object:
    """Alpacon's system package entries. For what is installed, use list_system_packages."""
    return await api.get(SYSTEM, server=server_id, **paging)


@mcp_tool_handler(DESTRUCTIVE, doubt=_DOUBT)
async def install_system_package(
    api: Api, server_id: ServerId, package_name: str, version: str | None = None
) -> object:
    """Submit a system package entry for a server. It is not known to install anything."""
    return await api.post(SYSTEM, server=server_id, name=package_name, version=version)


@mcp_tool_handler(
    DESTRUCTIVE, confirm=Confirm("Delete the package entry", SYSTEM + "{entry_id}/"), doubt=_DOUBT
)
async def remove_system_package(api: Api, entry_id: Id) -> object:
    """Delete a system package entry. It is not known to uninstall anything."""
    return await api.delete(f"{SYSTEM}{entry_id}/")


@mcp_tool_handler(
    READ, rows=WHOLE_ROWS, uri="packages/python" + PLACE + "/{server_id}", doubt=_DOUBT
)
async def list_python_packages(api: Api, server_id: ServerId, **paging: Unpack[Paging]) -> object:
    """Alpacon's Python package entries, which may differ from what is installed."""
    return await api.get(PYTHON, server=server_id, **paging)


@mcp_tool_handler(DESTRUCTIVE, doubt=_DOUBT)
async def install_python_package(
    api: Api, server_id: ServerId, package_name: str, version: str | None = None
) -> object:
    """Submit a Python package entry for a server. It is not known to install anything."""
    return await api.post(PYTHON, server=server_id, name=package_name, version=version)


@mcp_tool_handler(
    DESTRUCTIVE, confirm=Confirm("Delete the package entry", PYTHON + "{entry_id}/"), doubt=_DOUBT
)
async def remove_python_package(api: Api, entry_id: Id) -> object:
    """Delete a Python package entry. It is not known to uninstall anything."""
    return await api.delete(f"{PYTHON}{entry_id}/")
