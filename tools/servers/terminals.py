"""The terminals that people have open on servers."""

from typing import Annotated

from tools.alpacon.history import TERMINALS, Scope, open_terminals
from tools.alpacon.names import User
from tools.alpacon.params import ServerId
from tools.alpacon.times import stamp
from utils.handler import DESTRUCTIVE, READ, Api, Call, Confirm, Result, mcp_tool_handler
from utils.handler.params import Id


@mcp_tool_handler(READ, rows="id server.name user.name username remote_ip added_at")
async def list_terminals(
    call: Call, server_id: ServerId | None = None, user: User | None = None
) -> Result:
    """The Websh terminals that are open now. For past ones, use timeline."""
    found = await open_terminals(call, Scope.of(user, server_id, {}))
    partly = found.stopped_at and f"Some opened before {stamp(found.stopped_at)} may be missing."
    return Result(found.rows, incomplete=partly)


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm(
        "Close the terminal",
        TERMINALS.path + "{terminal_id}/",
        "user.name server.name",
        futile=lambda terminal, _: "It is closed already." if terminal.get("closed_at") else None,
    ),
)
async def close_terminal(
    api: Api, terminal_id: Id, force: Annotated[bool, "Someone else's; for admins"] = False
) -> object:
    """Close an open terminal, which ends what runs in it."""
    return await api.post(f"{TERMINALS.path}{terminal_id}/{'force-close' if force else 'close'}/")
