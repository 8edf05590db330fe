"""WebFTP sessions, and the state of transfers."""

from typing import Literal, Unpack

from tools.alpacon.params import ServerId
from tools.alpacon.webftp import host_refusal, transfer_status
from utils.handler import READ, WHOLE_ROWS, WRITE, Api, Call, Result, mcp_tool_handler
from utils.handler.params import ActingAs, Id, Paging

TRANSFER_ROWS = "id name path size server.name username added_at expires_at"


@mcp_tool_handler(WRITE, mfa="webftp")
async def webftp_session_create(call: Call, server_id: ServerId, **who: Unpack[ActingAs]) -> object:
    """Open a WebFTP session on a server. Uploads and downloads do not need one."""
    return await call.api.post("webftp/sessions/", server=server_id, **call.acting_as(who))


@mcp_tool_handler(READ, mfa="webftp", rows=WHOLE_ROWS, uri="webftp/sessions/{region}/{workspace}")
async def webftp_sessions_list(
    api: Api, server_id: ServerId | None = None, **paging: Unpack[Paging]
) -> object:
    """WebFTP sessions, of the workspace or one server."""
    return await api.get("webftp/sessions/", server=server_id, **paging)


@mcp_tool_handler(READ, mfa="webftp", rows=TRANSFER_ROWS, uri="webftp/uploads/{region}/{workspace}")
async def webftp_uploads_list(
    api: Api, server_id: ServerId | None = None, **paging: Unpack[Paging]
) -> object:
    """Past uploads: name, path, size and server."""
    return await api.get("webftp/uploads/", server=server_id, **paging)


@mcp_tool_handler(
    READ, mfa="webftp", rows=TRANSFER_ROWS, uri="webftp/downloads/{region}/{workspace}"
)
async def webftp_downloads_list(
    api: Api, server_id: ServerId | None = None, **paging: Unpack[Paging]
) -> object:
    """Past downloads: name, path, size and server."""
    return await api.get("webftp/downloads/", server=server_id, **paging)


@mcp_tool_handler(READ, mfa="webftp")
async def webftp_check_status(
    api: Api, file_id: Id, transfer_type: Literal["upload", "download"]
) -> Result:
    """Whether the host has confirmed a transfer: success, running, or an error with its reason."""
    status = await transfer_status(api, transfer_type, file_id)
    if status["success"] is False:
        raise host_refusal(status.get("message"))
    if status["success"]:
        return Result(status)
    return Result(status, status="running", next_action="Ask again shortly.")
