"""Work sessions: time-boxed access that a person approves."""

from typing import Annotated, Unpack

from annotated_types import Ge, Le, MinLen
from typing_extensions import TypedDict

from tools.alpacon.params import ServerList
from tools.alpacon.times import Timestamp
from utils.client.pages import walk_cursor
from utils.errors import BadReply, InvalidArgument
from utils.handler import (
    DESTRUCTIVE,
    READ,
    WHOLE_ROWS,
    WRITE,
    Api,
    Call,
    Json,
    Result,
    mcp_tool_handler,
)
from utils.handler.confirmation import confirm
from utils.handler.params import Id, Limit, Text, Uuid
from utils.handler.waiting import wait_until
from utils.shaping.result import pending
from utils.shaping.rows import dig, pick, rows_of

BASE = "work-sessions/sessions/"
URI = "work-sessions/{region}/{workspace}"
_WAIT = "Tell the user, then call work_session_wait. Do not ask again."
_QUEUED = {
    "pending_modification_request": ("WORK_SESSION_MOD_PENDING", "change"),
    "pending_extension_request": ("WORK_SESSION_EXTENSION_PENDING", "extension"),
}

Scopes = Annotated[list[str], "Of command, webftp, tunnel, sudo"]
SudoCommands = Annotated[list[Text], MinLen(1), "Command patterns; * is a wildcard"]


class SessionChanges(TypedDict, total=False):
    title: str
    description: str
    scopes: Scopes
    servers: ServerList
    expires_at: Annotated[str, "ISO 8601; only while pending"]


def _held(session: object, session_id: object, *queues: str) -> Result | None:
    for queue in queues:
        if dig(session, queue):
            category, what = _QUEUED[queue]
            message = f"A person must approve the {what}; until then the session stays as it was."
            return pending(category, message, _WAIT, session, session_id=session_id)
    return None


def _unapproved(session: object) -> Result | None:
    if dig(session, "status") != "pending":
        return None
    message = "A person must approve the work session in the Alpacon console or Slack."
    return pending("WORK_SESSION_PENDING", message, _WAIT, session, session_id=dig(session, "id"))


@mcp_tool_handler(WRITE, everyday=True, keywords="request access permission jit temporary")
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
    return _unapproved(session) or Result(session)


@mcp_tool_handler(READ, waits=True, everyday=True, keywords="approved yet")
async def work_session_wait(call: Call, session_id: Uuid) -> Result:
    """Wait until a work session is active and its queued changes are decided. Check the scopes and
    servers that come back: approvers can alter them.
    """

    def undecided(session: Json) -> Result | None:
        if session.get("status") == "approved":
            return Result(session, status="running", message="Approved; it starts at starts_at.")
        queued = _held(session, session_id, *_QUEUED) if session.get("status") == "active" else None
        return _unapproved(session) or queued

    session = await wait_until(
        call,
        lambda: call.api.record(f"{BASE}{session_id}/"),
        lambda session: undecided(session) is None,
        lambda session: f"The work session is {session.get('status')}",
        resumed=True,
        min_delay_s=0.5,
    )
    if waiting := undecided(session):
        return waiting
    if session.get("status") == "active":
        return Result(session)
    return Result(
        session,
        status="error",
        error_code="work_session_not_usable",
        message=f"The work session is {session.get('status')}.",
        next_action="Ask the user before requesting another.",
    )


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
    api: Api,
    status: Annotated[str, "Such as pending, active, completed, expired"] | None = None,
    requester_type: Annotated[str, "user or agent"] | None = None,
    limit: Limit = 20,
    page: int | None = None,
) -> object:
    """Work sessions. Look for an active one before requesting another."""
    return await api.get(
        BASE, status=status, requester_type=requester_type, page_size=limit, page=page
    )


@mcp_tool_handler(DESTRUCTIVE)
async def work_session_update(
    api: Api, session_id: Uuid, **changes: Unpack[SessionChanges]
) -> Result:
    """Change a work session. Lists are replaced whole. Once approved, changes may be held."""
    session = await api.patch(f"{BASE}{session_id}/", **changes)
    return _held(session, session_id, "pending_modification_request") or Result(session)


@mcp_tool_handler(WRITE, keywords="more time longer renew")
async def work_session_extend(
    api: Api, session_id: Uuid, expires_at: Timestamp, reason: str
) -> Result:
    """Move an approved or active work session's expiry later. This may need approval."""
    session = await api.post(f"{BASE}{session_id}/extend/", expires_at=expires_at, reason=reason)
    return _held(session, session_id, "pending_extension_request") or Result(session)


async def _policies(api: Api, session_id: str) -> tuple[Json, list[Json]]:
    """The session, and its policies as they must be sent back: any left out is deleted."""
    session = await api.record(f"{BASE}{session_id}/")
    if not isinstance(session.get("sudo_policies"), list):
        raise BadReply(
            "Alpacon did not list the session's sudo policies, so a change could erase them.",
            next_action="Nothing was changed. Use request_sudo_policy or the console.",
        )
    fields = ("id", "commands", "reason", "allow_bypass_mfa")
    return session, pick(rows_of(session["sudo_policies"]), fields)


@mcp_tool_handler(WRITE, keywords="root privilege elevate")
async def work_session_add_sudo_policy(
    api: Api,
    session_id: Uuid,
    commands: SudoCommands,
    reason: Text,
    allow_bypass_mfa: Annotated[bool, "Needed for sudo in execute_command"] = True,
) -> Result:
    """Ask that matching sudo commands be allowed in a work session, keeping its other policies.
    This adds the sudo scope, and may need approval.
    """
    session, policies = await _policies(api, session_id)
    policy = {"commands": commands, "reason": reason, "allow_bypass_mfa": allow_bypass_mfa}
    scopes = session.get("scopes")
    widened = [*scopes, "sudo"] if isinstance(scopes, list) and "sudo" not in scopes else None
    changed = await api.patch(
        f"{BASE}{session_id}/", sudo_policies=[*policies, policy], scopes=widened
    )
    return _held(changed, session_id, "pending_modification_request") or Result(changed)


@mcp_tool_handler(DESTRUCTIVE, asks="first")
async def work_session_remove_sudo_policy(call: Call, session_id: Uuid, policy_id: Id) -> Result:
    """Take one sudo policy off a work session, keeping the others."""
    _, policies = await _policies(call.api, session_id)
    doomed = next((policy for policy in policies if str(policy.get("id")) == policy_id), None)
    if doomed is None:
        raise InvalidArgument("policy_id", "is not on this session. See work_session_get")
    await confirm(call, f"Remove the sudo policy for {doomed.get('commands')}")
    kept = [policy for policy in policies if policy is not doomed]
    changed = await call.api.patch(f"{BASE}{session_id}/", sudo_policies=kept)
    return _held(changed, session_id, "pending_modification_request") or Result(changed)


@mcp_tool_handler(DESTRUCTIVE, everyday=True, keywords="finish end complete done")
async def work_session_close(api: Api, session_id: Uuid) -> object:
    """End a work session when the job is done. Its access stops and its analysis starts."""
    return await api.post(f"{BASE}{session_id}/complete/")


@mcp_tool_handler(DESTRUCTIVE, keywords="withdraw")
async def work_session_cancel(api: Api, session_id: Uuid) -> object:
    """Withdraw your own work session while it is still pending."""
    return await api.post(f"{BASE}{session_id}/cancel/")


@mcp_tool_handler(READ, mfa="command", rows=WHOLE_ROWS, keywords="what happened activity")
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


@mcp_tool_handler(READ, mfa="command", rows=WHOLE_ROWS, keywords="recording replay terminal")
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


@mcp_tool_handler(WRITE, keywords="risk review")
async def work_session_analyze(
    api: Api, session_id: Uuid, force: Annotated[bool, "Redo an existing analysis"] = False
) -> object:
    """Start the risk analysis of an ended work session. See list_session_analyses for results."""
    return await api.send("POST", f"{BASE}{session_id}/analyze/", query={"force": force or None})
