"""Commands that have been run."""

from tools.alpacon.params import ServerId
from tools.alpacon.verdicts import verdict_on
from utils.handler import READ, Call, Json, mcp_tool_handler
from utils.handler.params import Limit
from utils.shaping.fit import head_and_tail
from utils.shaping.rows import rows_of

LISTED_OUTPUT_CHARS = 500


@mcp_tool_handler(
    READ,
    mfa="command",
    rows="id line server.name status exit_code added_at requested_by.name result sudo_hint "
    "error_phase",
    hides=["data"],
    uri="commands/{region}/{workspace}",
    everyday=True,
    keywords="history recent ran who executed",
)
async def list_commands(
    call: Call, server_id: ServerId | None = None, limit: Limit = 20, page: int | None = None
) -> Json:
    """Recent commands, newest first, with the head and tail of each output. Use it to learn
    whether a command with an unknown outcome was submitted.
    """
    query = {"server": server_id, "page_size": limit, "page": page, "ordering": "-added_at"}
    reply: Json = await call.api.get("events/commands/", **query)
    for row in rows_of(reply):
        if isinstance(row.get("result"), str):
            output = call.cleaner.text(row["result"])
            row["result"] = head_and_tail(output, LISTED_OUTPUT_CHARS)
            row["sudo_hint"] = verdict_on(row, output).sudo_hint
    return reply
