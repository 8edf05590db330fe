"""Commands that have been run."""

from typing import Any, Unpack

from tools.alpacon.history import COMMANDS, Period, Scope, numbered_history
from tools.alpacon.names import User
from tools.alpacon.params import PLACE, ServerId
from tools.alpacon.verdicts import verdict_on
from utils.handler import READ, Call, Result, mcp_tool_handler
from utils.handler.params import Limit
from utils.shaping.fit import head_and_tail
from utils.shaping.rows import rows_of

LISTED_OUTPUT_CHARS = 500


@mcp_tool_handler(
    READ,
    mfa="command",
    rows="id line server.name status exit_code added_at requested_by.name username result "
    "sudo_hint error_phase",
    hides=["data"],
    uri="commands" + PLACE,
    everyday=True,
)
async def list_commands(
    call: Call,
    server_id: ServerId | None = None,
    limit: Limit = 20,
    page: int | None = None,
    user: User | None = None,
    **period: Unpack[Period],
) -> Result:
    """Recent commands, newest first, with the head and tail of each output. Use it to learn
    whether a command with an unknown outcome was submitted.
    """
    reply: Any
    if (scope := Scope.of(user, server_id, period)).needs_a_walk:
        reply = await numbered_history(call, COMMANDS, scope, limit, page)
    else:
        query = COMMANDS.query_for(scope)
        reply = await call.api.get(COMMANDS.path, **query, page_size=limit, page=page)
    rows = rows_of(reply)
    envs = [row["env"] for row in rows if isinstance(row.get("env"), dict)]
    call.env_values += {str(value) for env in envs for value in env.values()}
    cleaner, note = call.cleaner, None
    for row in rows:
        if not isinstance(row.get("result"), str):
            continue
        output = await cleaner.large_text(row["result"])
        row["result"] = head_and_tail(output, LISTED_OUTPUT_CHARS) or None
        row["sudo_hint"] = verdict_on(row, output).sudo_hint
        if not output:
            note = "A row without result may still have output: get_command reads it."
    return Result(reply, note=note)
