"""What a command's record says about it."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from utils.shaping.result import Status
from utils.shaping.rows import dig
from utils.shaping.values import Json

ENDED = frozenset({"success", "completed", "failed", "denied", "rejected", "stuck", "cancelled"})

HOLDS = ("awaiting_approval", "awaiting_purpose")
_UNDER_WAY = ("running", "acked", "delivered")
_WITH_OUTPUT = ("running", "acked", "stuck", "cancelled", "error")

_MAY_HAVE_RUN = "It may have run. Check the host before running it again."
_NOT_RUN = {
    "denied": ("Alpacon's risk assessment refused the command.", "Do not try to get around it."),
    "rejected": ("A reviewer rejected the command.", "Do not resubmit it unless they agree."),
    "cancelled": ("The command was cancelled in the console.", _MAY_HAVE_RUN),
    "stuck": ("Alpacon gave up on the command.", _MAY_HAVE_RUN),
    "error": ("Alpacon reports an error for the command.", _MAY_HAVE_RUN),
}
_PHASES = {
    "agent_disconnected": "The agent never acknowledged it. Check that the server is connected.",
    "agent_timeout": f"The agent sent no result. {_MAY_HAVE_RUN}",
    "file_hash_mismatch": (
        "The file on the host differs from content, so it did not run. Use read_from_server, "
        "or write_file with overwrite."
    ),
    "file_payload_invalid": "The agent could not read the request, so it did not run.",
    "file_open_failed": "The file is missing or unreadable on the host. Use write_file.",
    "file_exec_unsupported": "This agent cannot run verified files. Use execute_command.",
    "file_too_large": "The file on the host is over 65,536 bytes, so it did not run.",
}
_ADD_POLICY = "No request was made. Add a policy with work_session_add_sudo_policy."
_SUDO_STEPS = {
    "SUDO_APPROVAL_REQUIRED": "An approval request now exists. Run it again once it is approved.",
    "SUDO_INTENT_DEVIATION": (
        "It strays from the work session's purpose, and a request now exists. Wait for it, or "
        "restate the purpose with work_session_update."
    ),
    "SUDO_NO_WORKSESSION_POLICY": _ADD_POLICY,
    "SUDO_POLICY_MFA_REQUIRED": _ADD_POLICY,
    "WORK_SESSION_SCOPE_NOT_ALLOWED": "Add the sudo scope with work_session_update.",
    "SUDO_PRESENCE_REQUIRED": "A person must complete MFA; then run it again.",
}
_WAIT_FOR_GRANT = "Do not run it again yet: get_command waits for the decision."
_GRANT_STEPS = {
    "pending_mfa": f"A person must complete MFA. {_WAIT_FOR_GRANT}",
    "pending_approval": f"A person must approve the sudo. {_WAIT_FOR_GRANT}",
    "authorized": "The sudo is now granted, for one use: run the command again.",
    "rejected": "A reviewer rejected the sudo. Do not run it again unless they agree.",
    "expired": "The request expired. Ask the user before running it again.",
    "used": "The grant has been used.",
}
# All that the agent prints when it cannot become the account.
_NEVER_STARTED = re.compile(
    r"[^\n]{0,100}(there is no corresponding \S+ (username|groupname)|is not in (the )?group"
    r"|failed to demote)[^\n]{0,200}\s*",
    re.IGNORECASE,
)
_SUDO_DENIAL = re.compile(
    r"Alpacon denied this sudo (?:command|invocation) \(([A-Z0-9_]{1,63})\)\."
)


@dataclass(frozen=True)
class Verdict:
    status: Status
    exit_code: int | None = None
    error_code: str | None = None
    message: str | None = None
    next_action: str | None = None
    sudo_hint: str | None = None


RUNNING = Verdict("running")
HELD = Verdict(
    "pending_approval",
    message="A person must approve the command in the Alpacon console or Slack.",
    next_action="Once approved it runs by itself: never submit it again.",
)
PURPOSE_DEMANDED = Verdict(
    "purpose_required",
    message="Alpacon asks why the command is needed. No person has been notified yet.",
    next_action="Answer once, now, with state_command_purpose: what for, and who asked.",
)


def state_of(record: Json) -> str:
    return str(record.get("status") or "").lower()


def has_ended(record: Json) -> bool:
    return state_of(record) in ENDED or bool(record.get("handled_at"))


def is_under_way(record: Json) -> bool:
    return state_of(record) in _UNDER_WAY and not has_ended(record)


def may_have_output(record: Json) -> bool:
    state = state_of(record)
    return state not in ("denied", "rejected") and (has_ended(record) or state in _WITH_OUTPUT)


def awaits_sudo(record: Json) -> bool:
    return record.get("sudo_grant_status") in ("pending_mfa", "pending_approval")


def verdict_on(record: Json, output: str = "", ok_exit_codes: Collection[int] = ()) -> Verdict:
    state = state_of(record)
    if not has_ended(record):
        if state == "error":
            # It shows for a moment after an approval, so only an end time makes it final.
            return Verdict("running", message="Alpacon shows `error`, which may be passing.")
        if state == "queued" and dig(record, "server", "is_connected") is False:
            return Verdict(
                "running", message="The server is offline. It may run at any later time."
            )
        return {"awaiting_approval": HELD, "awaiting_purpose": PURPOSE_DEMANDED}.get(state, RUNNING)
    phase = str(record.get("error_phase") or "")
    if phase in _PHASES:
        return Verdict("error", None, phase, "The command did not complete.", _PHASES[phase])
    if state in _NOT_RUN:
        return Verdict("error", None, f"command_{state}", *_NOT_RUN[state])

    code = record.get("exit_code") if type(record.get("exit_code")) is int else None
    refuted = state == "failed" or record.get("success") is False or bool(code)
    affirmed = code == 0 or record.get("success") is True or state in ("success", "completed")
    denial = _SUDO_DENIAL.search(output)
    hint = denial and (
        f"The output shows sudo denied ({denial[1]}); the rest of the line may have run. "
        + (
            _GRANT_STEPS.get(str(record.get("sudo_grant_status")))
            or _SUDO_STEPS.get(denial[1], "This is final: there is nothing to wait for.")
        )
    )
    if affirmed and not refuted:
        return Verdict("success", 0, sudo_hint=hint)
    if phase == "remote_command_exceeded_timeout":
        step = "The agent stops commands after 30 minutes. Start long work with setsid."
        return Verdict("failed", code or 124, phase, next_action=step, sudo_hint=hint)
    if denial:
        return Verdict("failed", code or 1, denial[1].lower(), sudo_hint=hint)
    if _NEVER_STARTED.fullmatch(output):
        step = "Check username and groupname against list_system_users and list_system_groups."
        return Verdict("error", None, "never_started", "The agent could not start it.", step)
    if code in ok_exit_codes:
        return Verdict("success", code)
    step = "Read its output before deciding to run anything again."
    return Verdict("failed", code or 1, "nonzero_exit", next_action=step)
