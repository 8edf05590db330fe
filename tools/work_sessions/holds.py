"""Waiting for a person to decide on a work session, or on a change to one."""

from datetime import UTC, datetime

from tools.alpacon.history import WORK_SESSIONS, began_at, ids_in
from utils.client.pages import FULL_PAGE
from utils.errors import AuthError, UpstreamError
from utils.handler import (
    READ,
    Api,
    Call,
    Json,
    Result,
    mcp_tool_handler,
)
from utils.handler.params import Uuid
from utils.handler.waiting import wait_until
from utils.shaping.fit import dumps
from utils.shaping.result import pending
from utils.shaping.rows import dig, rows_of

BASE = WORK_SESSIONS.path
_CHANGEABLE = ("description", "scopes", "sudo_policies", "expires_at")
_WAIT = "Tell the user, then call work_session_wait. Do not ask again."
_QUEUED = {
    "pending_modification_request": ("WORK_SESSION_MOD_PENDING", "change"),
    "pending_extension_request": ("WORK_SESSION_EXTENSION_PENDING", "extension"),
}


def held(session: object, session_id: object, *queues: str) -> Result | None:
    for queue in queues:
        if dig(session, queue):
            category, what = _QUEUED[queue]
            message = f"A person must approve the {what}; until then the session stays as it was."
            return pending(category, message, _WAIT, session, session_id=session_id)
    return None


def unapproved(session: object) -> Result | None:
    if dig(session, "status") != "pending":
        return None
    message = "A person must approve the work session in the Alpacon console or Slack."
    return pending("WORK_SESSION_PENDING", message, _WAIT, session, session_id=dig(session, "id"))


@mcp_tool_handler(READ, waits=True, everyday=True)
async def work_session_wait(call: Call, session_id: Uuid) -> Result:
    """Wait until a work session is active and its queued changes are decided. Check the scopes and
    servers that come back: approvers can alter them.
    """

    def undecided(session: Json) -> Result | None:
        if session.get("status") == "approved":
            return Result(session, status="running", message="Approved; it starts at starts_at.")
        queued = held(session, session_id, *_QUEUED) if session.get("status") == "active" else None
        return unapproved(session) or queued

    queued_in: Json = {}

    async def read() -> Json:
        session = await call.api.record(f"{BASE}{session_id}/")
        if session.get("status") == "active" and held(session, session_id, *_QUEUED):
            queued_in.update(session)
        return session

    session = await wait_until(
        call,
        read,
        lambda session: undecided(session) is None,
        lambda session: f"The work session is {session.get('status')}",
        resumed=True,
        min_delay_s=0.5,
    )
    if waiting := undecided(session):
        return waiting
    if session.get("status") == "active":
        return await _with_last_change(call.api, session_id, session, queued_in)
    return Result(
        session,
        status="error",
        error_code="work_session_not_usable",
        message=f"The work session is {session.get('status')}.",
        next_action="Ask the user before requesting another.",
    )


async def _last_change(api: Api, session_id: str, queued_in: Json) -> Json | None:
    """The caller's newest request to change the session. Where it names that is unconfirmed."""
    requests = rows_of(await api.get("approvals/approvals/-/", page_size=FULL_PAGE))
    marks = {session_id.lower(), *ids_in(queued_in, *_QUEUED)}
    changes = [
        request
        for request in requests
        if str(request.get("request_type")).startswith("work_session_")
        and any(mark in dumps(request).lower() for mark in marks)
    ]
    return max(changes, key=lambda row: began_at(row) or datetime.now(UTC), default=None)


async def _with_last_change(api: Api, session_id: str, session: Json, queued_in: Json) -> Result:
    """A rejected change leaves no trace on the session, which stays active as it was."""
    note = None
    try:
        verdict = dig(await _last_change(api, session_id, queued_in), "status")
    except UpstreamError as error:
        if isinstance(error, AuthError):
            raise
        verdict = None
        note = "Your approval requests could not be read. Check that any change you asked is here."
    is_as_it_was = (
        bool(queued_in)
        and all(session.get(name) == queued_in.get(name) for name in _CHANGEABLE)
        and ids_in(session, "servers") == ids_in(queued_in, "servers")
    )
    if verdict not in ("rejected", "expired", "cancelled"):
        if verdict == "approved" or not is_as_it_was:
            return Result(session, note=note)
        verdict = "not applied"
    return Result(
        session,
        status="error",
        error_code="work_session_change_not_applied",
        message=f"The last change asked of this work session was {verdict}. The session is still "
        "active, as data shows it.",
        next_action="Work within what it allows. Ask the user before requesting the change again.",
    )
