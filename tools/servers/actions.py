"""What Alpacon can tell an agent to do to itself, or to its host."""

from typing import Annotated

from tools.alpacon.hosts import SERVERS
from tools.alpacon.params import ServerId
from utils.errors import Refused
from utils.handler import (
    DESTRUCTIVE,
    Api,
    Call,
    Confirm,
    Result,
    mcp_tool_handler,
)
from utils.handler.confirmation import record_at
from utils.shaping.rows import dig

Force = Annotated[bool, "Go ahead even if it kills open terminals, transfers and commands"]


async def _act(api: Api, server_id: str, action: str, force: bool = False) -> Result:
    command = await api.post(f"servers/servers/{server_id}/actions/", action=action, force=force)
    step = "It is queued, not done: get_command(command_id) gives the outcome."
    return Result(command, status="running", command_id=dig(command, "id"), next_action=step)


@mcp_tool_handler(DESTRUCTIVE, mfa="command")
async def restart_agent(api: Api, server_id: ServerId, force: Force = False) -> Result:
    """Restart the Alpamon agent on a server, not the server itself. Gives a command to follow."""
    return await _act(api, server_id, "restart_agent", force)


@mcp_tool_handler(DESTRUCTIVE, mfa="command")
async def upgrade_agent(api: Api, server_id: ServerId, force: Force = False) -> Result:
    """Upgrade the Alpamon agent on a server. Gives a command to follow."""
    return await _act(api, server_id, "upgrade_agent", force)


@mcp_tool_handler(DESTRUCTIVE, mfa="command")
async def install_pam(api: Api, server_id: ServerId) -> Result:
    """Install the PAM module that sudo with MFA needs. Gives a command to follow."""
    return await _act(api, server_id, "install_pam")


@mcp_tool_handler(DESTRUCTIVE, mfa="command")
async def update_information(api: Api, server_id: ServerId) -> Result:
    """Have a server's agent report its system information again. Gives a command to follow."""
    return await _act(api, server_id, "update_information")


_OFFLINE = "The server is offline, so this could take effect at any later time."


def _confirm(action: str) -> Confirm:
    return Confirm(
        action,
        SERVERS + "{server_id}/",
        effects={"force": "Open terminals, transfers and commands are killed."},
        futile=lambda server, _: _OFFLINE if server.get("is_connected") is False else None,
    )


async def _act_while_online(call: Call, server_id: str, action: str, force: bool) -> Result:
    if dig(await record_at(call, f"{SERVERS}{server_id}/"), "is_connected") is False:
        raise Refused(f"{_OFFLINE} Nothing was sent.", code="would_be_refused")
    return await _act(call.api, server_id, action, force)


@mcp_tool_handler(DESTRUCTIVE, mfa="command", confirm=_confirm("Reboot the server"))
async def reboot_system(call: Call, server_id: ServerId, force: Force = False) -> Result:
    """Reboot a server. Gives a command to follow."""
    return await _act_while_online(call, server_id, "reboot_system", force)


@mcp_tool_handler(
    DESTRUCTIVE,
    mfa="command",
    confirm=_confirm("Shut down, with no way to start it from Alpacon, the server"),
)
async def shutdown_system(call: Call, server_id: ServerId, force: Force = False) -> Result:
    """Power a server off. Alpacon cannot start it again. Gives a command to follow."""
    return await _act_while_online(call, server_id, "shutdown_system", force)


@mcp_tool_handler(
    DESTRUCTIVE, mfa="command", confirm=_confirm("Upgrade every OS package of the server")
)
async def upgrade_system(call: Call, server_id: ServerId, force: Force = False) -> Result:
    """Upgrade all of a server's OS packages. Gives a command to follow."""
    return await _act_while_online(call, server_id, "upgrade_system", force)
