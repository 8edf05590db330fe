"""The request that submits a command."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from tools.alpacon.times import Timestamp
from utils.client.api import accepted
from utils.handler.call import Call
from utils.handler.operation import Handle
from utils.handler.params import ActingAs, Id
from utils.shaping.values import Json

MAX_PURPOSE = 2000
USUAL_GROUP = "alpacon"


def _as_strings(env: dict[str, Any]) -> dict[str, str]:
    """The agent drops a command whose env holds a number."""
    if not all(isinstance(value, str | int | float) for value in env.values()):
        raise ValueError("must map names to strings")
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in env.items()}


Env = Annotated[
    dict[str, Any], AfterValidator(_as_strings), "Variables. Put secrets here, not in the line"
]
Purpose = Annotated[str, "Why it is needed; can spare a human review"]
Again = Annotated[bool, "Run anew instead of joining the same earlier call"]
OkExitCodes = Annotated[list[Annotated[int, Field(ge=0)]], Field(max_length=256), "Besides 0"]


class Submission(ActingAs, total=False):
    groupname: str
    purpose: Purpose
    again: Again


class Deferrable(Submission, total=False):
    run_after: Annotated[list[Id], "Ids of commands that must finish first"]
    scheduled_at: Timestamp


def stated(call: Call, purpose: str) -> str | None:
    if len(purpose.strip()) > MAX_PURPOSE:
        call.notes["purpose_truncated"] = True
    return purpose.strip()[:MAX_PURPOSE] or None


def common_fields(call: Call, options: Submission) -> Json:
    # The agent refuses a group that the account is not in, so a named account gets its own.
    group = options.get("groupname") or (None if options.get("username") else USUAL_GROUP)
    purpose = stated(call, options.get("purpose", ""))
    return call.acting_as(options) | {"groupname": group, "purpose": purpose}


def single_fields(call: Call, options: Deferrable) -> Json:
    """For a command whose caller stays to answer a demand for its purpose."""
    run_after, scheduled_at = options.get("run_after"), options.get("scheduled_at")
    return common_fields(call, options) | {
        "run_after": run_after or None,
        "scheduled_at": scheduled_at or None,
        "purpose_demand_supported": None if run_after or scheduled_at else True,
    }


async def post_command(call: Call, **body: Any) -> Json:
    return accepted(await call.api.post("events/commands/", **body))


def remember(call: Call, command_id: str) -> None:
    resume = "The command was accepted: never submit it again. Follow it with get_command."
    call.operation.accept(Handle("command_id", command_id, resume))
