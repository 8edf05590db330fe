"""Approval requests and sudo policies. No tool here decides a request: only people do."""

from typing import Annotated, Unpack

from tools.alpacon.names import User, Users
from tools.alpacon.params import ServerId, ServerList
from tools.alpacon.times import Timestamp
from utils.client.pages import FULL_PAGE, all_rows
from utils.errors import ApiError
from utils.handler import (
    DESTRUCTIVE,
    READ,
    WHOLE_ROWS,
    WRITE,
    Api,
    Confirm,
    Result,
    mcp_tool_handler,
)
from utils.handler.declaration import futile_in
from utils.handler.params import Id, Paging
from utils.shaping.result import pending

BASE = "approvals/approvals/"
ROWS = "id request_type description status requested_by.name reviewed_by.name added_at"


class RequestFilters(Paging, total=False):
    status: Annotated[str, "pending, approved, rejected, cancelled or expired"]
    request_type: Annotated[str, "Such as sudo, work_session"]


@mcp_tool_handler(READ, rows=ROWS, uri="approvals/{region}/{workspace}")
async def list_approval_requests(api: Api, **filters: Unpack[RequestFilters]) -> object:
    """The workspace's approval requests. Only superusers see them all."""
    try:
        return await api.get(BASE, **filters)
    except ApiError as error:
        if error.status != 403:
            raise
    note = "These are only your own requests: Alpacon shows the others to superusers alone."
    return Result(await api.get(f"{BASE}-/", **filters), note=note)


@mcp_tool_handler(READ, rows=ROWS)
async def list_my_approval_requests(api: Api, **filters: Unpack[RequestFilters]) -> object:
    """The approval requests that you made."""
    return await api.get(f"{BASE}-/", **filters)


@mcp_tool_handler(READ, uri="approvals/{region}/{workspace}/{request_id}")
async def get_approval_request(api: Api, request_id: Id) -> object:
    """One approval request: what was asked, and who decided what."""
    try:
        return await api.get(f"{BASE}{request_id}/")
    except ApiError as error:
        own = await all_rows(api, f"{BASE}-/", page_size=FULL_PAGE) if error.status == 403 else []
        if request := next((row for row in own if str(row.get("id")) == request_id), None):
            return request
        raise


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm(
        "Withdraw the request",
        BASE + "{request_id}/",
        "request_type description",
        futile=futile_in("approved", "rejected", "cancelled", "expired"),
    ),
)
async def cancel_approval_request(api: Api, request_id: Id) -> object:
    """Withdraw one of your own pending approval requests."""
    return await api.post(f"{BASE}{request_id}/cancel/")


@mcp_tool_handler(READ)
async def explain_approval_decision(request_id: Id | None = None) -> Result:
    """Call this when asked to approve or reject a request: it says how a person does that."""
    return pending(
        "APPROVAL_DECISION_HUMAN_ONLY",
        "Only a person can approve or reject a request, in the Alpacon console or Slack.",
        "Tell the user so. get_approval_request shows the decision once it is made.",
        request_id=request_id,
    )


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri="sudo-policies/{region}/{workspace}")
async def list_sudo_policies(
    api: Api,
    user: User | None = None,
    server_id: ServerId | None = None,
    **paging: Unpack[Paging],
) -> object:
    """The sudo policies in force: who may run what, where."""
    return await api.get("sudo/policies/", user=user, server=server_id, **paging)


@mcp_tool_handler(WRITE)
async def request_sudo_policy(
    api: Api,
    servers: ServerList,
    commands: Annotated[list[str], "Patterns; * is a wildcard"],
    reason: str,
    users: Users | None = None,
    valid_from: Timestamp | None = None,
    valid_until: Timestamp | None = None,
) -> Result:
    """Ask for a standing sudo policy, which a person must approve. It never bypasses MFA: for sudo
    in execute_command, use work_session_add_sudo_policy.
    """
    period = {"valid_from": valid_from, "valid_until": valid_until}
    body = {"servers": servers, "commands": commands, "reason": reason, "users": users, **period}
    return pending(
        "SUDO_POLICY_REQUEST_PENDING",
        "A person must approve the sudo policy in the Alpacon console or Slack.",
        "Tell the user, and do not ask again. list_my_approval_requests shows the decision.",
        await api.post("sudo/policy-requests/", **body),
    )
