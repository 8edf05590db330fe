"""What was done in a work session."""

from typing import Annotated

from annotated_types import Ge, Le

from tools.work_sessions.holds import BASE
from utils.client.pages import walk_cursor
from utils.errors import InvalidArgument
from utils.handler import (
    READ,
    WHOLE_ROWS,
    WRITE,
    Api,
    Call,
    Result,
    mcp_tool_handler,
)
from utils.handler.params import Id, Uuid


@mcp_tool_handler(READ, mfa="command", rows=WHOLE_ROWS)
async def work_session_timeline(
    call: Call,
    session_id: Uuid,
    cursor: str = "",
    page_size: Annotated[int, Ge(1), Le(500)] | None = None,
    include_records: Annotated[bool, "Refused: use work_session_records"] | None = None,
) -> Result:
    """What was done in a work session, oldest first: commands, transfers, sudo, terminals."""
    if include_records is not None:
        raise InvalidArgument("include_records", "is not supported. Use work_session_records")
    query = {"cursor": cursor, "page_size": page_size, "include_records": False}
    return await walk_cursor(call.api, f"{BASE}{session_id}/timeline/", call.budget, **query)


@mcp_tool_handler(READ, mfa="command", rows=WHOLE_ROWS)
async def work_session_records(
    api: Api,
    session_id: Uuid,
    websh_session_id: Annotated[Id, "Of a websh_session in the timeline"],
    cursor: str | None = None,
    page_size: Annotated[int, Ge(1), Le(16)] = 8,
) -> object:
    """One page of the recorded output of a terminal in a work session."""
    query = {"session": websh_session_id, "cursor": cursor, "page_size": page_size}
    return await api.get(f"{BASE}{session_id}/records/", **query)


@mcp_tool_handler(WRITE)
async def work_session_analyze(
    api: Api, session_id: Uuid, force: Annotated[bool, "Redo an existing analysis"] = False
) -> object:
    """Start the risk analysis of an ended work session. See list_session_analyses for results."""
    return await api.send("POST", f"{BASE}{session_id}/analyze/", query={"force": force or None})
