"""The sudo policies of a work session."""

from typing import Annotated

from annotated_types import MinLen

from tools.work_sessions.holds import BASE, held
from utils.errors import BadReply, InvalidArgument
from utils.handler import (
    DESTRUCTIVE,
    WRITE,
    Api,
    Call,
    Json,
    Result,
    mcp_tool_handler,
)
from utils.handler.confirmation import confirm
from utils.handler.params import Id, Text, Uuid
from utils.shaping.rows import pick, rows_of

SudoCommands = Annotated[list[Text], MinLen(1), "Command patterns; * is a wildcard"]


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


@mcp_tool_handler(WRITE)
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
    return held(changed, session_id, "pending_modification_request") or Result(changed)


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
    return held(changed, session_id, "pending_modification_request") or Result(changed)
