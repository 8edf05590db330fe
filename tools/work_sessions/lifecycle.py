"""Requesting, finding, changing and ending work sessions."""

from typing import Annotated, Unpack

from typing_extensions import TypedDict

from tools.alpacon.history import WORK_SESSIONS, Period, Scope, numbered_history
from tools.alpacon.names import User
from tools.alpacon.params import PLACE, ServerList
from tools.alpacon.times import Timestamp
from tools.work_sessions.holds import BASE, held, unapproved
from utils.errors import Refused
from utils.handler import (
    DESTRUCTIVE,
    READ,
    WRITE,
    Api,
    Call,
    Confirm,
    Result,
    mcp_tool_handler,
)
from utils.handler.confirmation import record_at
from utils.handler.declaration import futile_in
from utils.handler.params import Limit, Uuid
from utils.shaping.rows import dig
from utils.shaping.values import parse_time

URI = "work-sessions" + PLACE
Scopes = Annotated[list[str], "Of command, webftp, tunnel, sudo"]


class SessionChanges(TypedDict, total=False):
    title: str
    description: str
    scopes: Scopes
    servers: ServerList
    expires_at: Annotated[Timestamp, "Only while pending"]


@mcp_tool_handler(WRITE, everyday=True)
async def work_session_create(
    api: Api,
    scopes: Scopes,
    servers: ServerList,
    expires_at: Timestamp,
    description: Annotated[str, "For the approver: what will be done, and why"],
    title: str = "",
    target_account_username: Annotated[str, "The one OS account to run as"] = "",
) -> Result:
    """Request time-boxed access to servers, as narrow as the job allows. Signed-in (OAuth) users
    need one for commands and files; API tokens do not.
    """
    session = await api.post(
        BASE,
        requester_type="agent",
        scopes=scopes,
        servers=servers,
        expires_at=expires_at,
        description=description,
        title=title or None,
        target_account_username=target_account_username or None,
    )
    return unapproved(session) or Result(session)


@mcp_tool_handler(READ, uri=f"{URI}/{{session_id}}")
async def work_session_get(api: Api, session_id: Uuid) -> object:
    """One work session: state, scopes, servers, expiry, sudo policies, approver's adjustments."""
    return await api.get(f"{BASE}{session_id}/")


@mcp_tool_handler(
    READ,
    rows="id title status scopes servers.name assigned_user.name expires_at",
    uri=URI,
    everyday=True,
)
async def work_session_list(
    call: Call,
    status: Annotated[str, "Such as pending, active, completed, expired"] | None = None,
    requester_type: Annotated[str, "user or agent"] | None = None,
    limit: Limit = 20,
    page: int | None = None,
    user: User | None = None,
    **period: Unpack[Period],
) -> object:
    """Work sessions. Look for an active one before requesting another."""
    query = {"status": status, "requester_type": requester_type}
    if (scope := Scope.of(user, None, period)).needs_a_walk:
        return await numbered_history(call, WORK_SESSIONS, scope, limit, page, **query)
    return await call.api.get(BASE, **query, page_size=limit, page=page)


@mcp_tool_handler(DESTRUCTIVE)
async def work_session_update(
    call: Call, session_id: Uuid, **changes: Unpack[SessionChanges]
) -> Result:
    """Change a work session. Lists are replaced whole. Once approved, changes may be held."""
    path, expiry = f"{BASE}{session_id}/", parse_time(changes.get("expires_at"))

    def keeps_its_expiry(session: object) -> bool:
        is_granted = dig(session, "status") in ("approved", "active")
        return is_granted and parse_time(dig(session, "expires_at")) != expiry

    step = "Use work_session_extend for a later expiry, or work_session_close to end it."
    if expiry and keeps_its_expiry(await record_at(call, path)):
        raise Refused(
            "Alpacon ignores expires_at once a work session is approved. Nothing was sent.",
            code="expiry_not_changed",
            next_action=step,
        )
    session = await call.api.patch(path, **changes)
    if expiry and keeps_its_expiry(session):
        return Result(
            session,
            status="error",
            error_code="expiry_not_changed",
            message="The work session is approved, so Alpacon took every change but expires_at.",
            next_action=step,
        )
    return held(session, session_id, "pending_modification_request") or Result(session)


@mcp_tool_handler(WRITE)
async def work_session_extend(
    api: Api, session_id: Uuid, expires_at: Timestamp, reason: str
) -> Result:
    """Move an approved or active work session's expiry later. This may need approval."""
    session = await api.post(f"{BASE}{session_id}/extend/", expires_at=expires_at, reason=reason)
    return held(session, session_id, "pending_extension_request") or Result(session)


@mcp_tool_handler(DESTRUCTIVE, everyday=True)
async def work_session_close(api: Api, session_id: Uuid) -> object:
    """End a work session when the job is done. Its access stops and its analysis starts."""
    return await api.post(f"{BASE}{session_id}/complete/")


@mcp_tool_handler(DESTRUCTIVE)
async def work_session_cancel(api: Api, session_id: Uuid) -> object:
    """Withdraw your own work session while it is still pending."""
    return await api.post(f"{BASE}{session_id}/cancel/")


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm(
        "Revoke the work session",
        BASE + "{session_id}/",
        "assigned_user.name title description",
        futile=futile_in("completed", "expired", "revoked", "rejected", "cancelled"),
    ),
)
async def work_session_revoke(api: Api, session_id: Uuid) -> object:
    """End anyone's work session at once. Superusers only."""
    return await api.post(f"{BASE}{session_id}/revoke/")
