"""The request that submits a command."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator

from tools.alpacon.times import Timestamp
from utils.client.api import accepted
from utils.handler import Call, Json
from utils.handler.operation import Handle
from utils.handler.params import ActingAs, Id

MAX_PURPOSE = 2000


def _as_strings(env: dict[str, Any]) -> dict[str, str]:
    """The agent drops a command whose env holds a number."""
    if not all(isinstance(value, str | int | float) for value in env.values()):
        raise ValueError("must map names to strings")
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in env.items()}


Env = Annotated[
    dict[str, Any], AfterValidator(_as_strings), "Variables. Put secrets here, not in the line"
]
Purpose = Annotated[str, "Why it is needed; can spare a human review"]


class Submission(ActingAs, total=False):
    purpose: Purpose


class Deferrable(Submission, total=False):
    run_after: Annotated[list[Id], "Ids of commands that must finish first"]
    scheduled_at: Timestamp


def stated(purpose: str) -> str | None:
    return purpose.strip()[:MAX_PURPOSE] or None


def purpose_note(purpose: str) -> Json:
    return {"purpose_truncated": True} if len(purpose.strip()) > MAX_PURPOSE else {}


def common_fields(call: Call, options: Submission) -> Json:
    return call.acting_as(options) | {"purpose": stated(options.get("purpose", ""))}


async def post_command(call: Call, **body: Any) -> Json:
    return accepted(await call.api.post("events/commands/", **body))


async def submit(call: Call, options: Deferrable, **body: Any) -> Json:
    """Submit a command whose caller stays to answer a demand for its purpose."""
    run_after, scheduled_at = options.get("run_after"), options.get("scheduled_at")
    command = await post_command(
        call,
        **body,
        **common_fields(call, options),
        run_after=run_after or None,
        scheduled_at=scheduled_at or None,
        purpose_demand_supported=None if run_after or scheduled_at else True,
    )
    remember(call, command["id"])
    return command


def remember(call: Call, command_id: str) -> None:
    resume = "The command was accepted: never submit it again. Follow it with get_command."
    call.operation.accept(Handle("command_id", command_id, resume))
