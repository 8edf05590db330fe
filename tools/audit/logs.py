"""The workspace's logs, and the analyses of its sessions."""

from typing import Annotated, Unpack

from tools.alpacon.history import ACTIVITY, TRANSFERS, Period, Scope, cursor_history
from tools.alpacon.names import UserId
from tools.alpacon.params import PLACE, ServerId
from utils.client.pages import walk_cursor
from utils.handler import READ, WHOLE_ROWS, Api, Call, Json, Result, mcp_tool_handler
from utils.handler.params import CursorPaging, Id, Paging


class LogWindow(Period, CursorPaging, total=False):
    pass


def _paging(window: LogWindow) -> Json:
    return {"cursor": window.get("cursor"), "page_size": window.get("page_size")}


@mcp_tool_handler(
    READ,
    rows="id added_at username ip app action model status_code description",
    uri="audit/activity" + PLACE,
)
async def list_activity_logs(
    call: Call,
    user_id: UserId | None = None,
    app: Annotated[str, "As in a row, such as iam"] | None = None,
    model: Annotated[str, "As in a row, such as user"] | None = None,
    **window: Unpack[LogWindow],
) -> Result:
    """Who changed what in the workspace. Unless pagination.complete is true, there is more."""
    scope = Scope.of(user_id, None, window)
    return await cursor_history(call, ACTIVITY, scope, app=app, model=model, **_paging(window))


@mcp_tool_handler(READ, uri="audit/activity" + PLACE + "/{log_id}")
async def get_activity_log(api: Api, log_id: Id) -> object:
    """One activity log entry in full."""
    return await api.get(f"audit/activity/{log_id}/")


@mcp_tool_handler(
    READ, rows="id date level program msg server.name", uri="audit/server-logs" + PLACE
)
async def list_server_logs(
    call: Call, server_id: ServerId | None = None, **paging: Unpack[CursorPaging]
) -> Result:
    """The Alpamon agent's own log (level 10 debug to 50 critical), not syslog or commands."""
    return await walk_cursor(call.api, "history/logs/", call.budget, server=server_id, **paging)


@mcp_tool_handler(
    READ,
    rows="added_at file_name action size success user.name server.name remote_ip message",
    uri="audit/webftp-logs" + PLACE,
)
async def list_webftp_logs(
    call: Call,
    server_id: ServerId | None = None,
    user_id: UserId | None = None,
    action: Annotated[str, "Such as upload, download"] | None = None,
    **window: Unpack[LogWindow],
) -> Result:
    """Who moved which files. Unless pagination.complete is true, there is more."""
    scope = Scope.of(user_id, server_id, window)
    return await cursor_history(call, TRANSFERS, scope, action=action, **_paging(window))


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri="audit/session-analyses" + PLACE)
async def list_session_analyses(
    api: Api,
    server_id: ServerId | None = None,
    status: Annotated[str, "pending, processing, completed or failed"] | None = None,
    risk_score: Annotated[str, "low, medium, high or critical"] | None = None,
    **paging: Unpack[Paging],
) -> object:
    """Alpacon's risk analyses of ended sessions."""
    query = {"server": server_id, "status": status, "risk_score": risk_score, **paging}
    return await api.get("history/session-analyses/", **query)


@mcp_tool_handler(READ, uri="audit/session-analyses" + PLACE + "/{analysis_id}")
async def get_session_analysis_detail(api: Api, analysis_id: Id) -> object:
    """One session analysis with its findings."""
    return await api.get(f"history/session-analyses/{analysis_id}/")
