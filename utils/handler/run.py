"""The path of every call, whichever interface it came through."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from utils.client.next_steps import TOKEN_ADMINISTRATION
from utils.errors import (
    AuthError,
    GatewayError,
    InputNeeded,
    InvalidArgument,
    Refused,
    Unfinished,
)
from utils.handler.arguments import did_you_mean, validate
from utils.handler.call import DEFAULT_WAIT_S, Call, Caller, Session
from utils.handler.confirmation import confirm_target
from utils.handler.declaration import READ, ToolSpec
from utils.logs import log
from utils.shaping.clean import MASK
from utils.shaping.envelope import Listing, Reply, shape
from utils.shaping.fit import CUT
from utils.shaping.result import Result


def find_tool(session: Session, name: str) -> ToolSpec:
    tools = session.view.reachable
    if name not in tools:
        mode = " The gateway is read-only." if session.view.read_only else ""
        raise InvalidArgument("name", f"is not an available tool.{did_you_mean(name, tools)}{mode}")
    return tools[name]


async def run_tool(
    session: Session, caller: Caller, spec: ToolSpec, arguments: Mapping[str, Any], margin: int = 0
) -> Reply:
    """Run a tool to its shaped reply, `margin` characters under the limit. Failures are replies."""
    call = Call(session, caller, spec, spec.limit - margin)
    began, outcome, code = time.perf_counter(), "cancelled", None
    task = asyncio.current_task()
    assert task
    session.runtime.calls.add(task)
    try:
        try:
            reply = await _run(call, arguments)
        except InputNeeded:
            outcome = "input_required"
            raise
        except Exception as error:
            reply = shape(_failure(call, error), call.cleaner, call.max_chars, None, False)
        outcome, code = reply.envelope["status"], reply.envelope.get("error_code")
        return reply
    finally:
        session.runtime.calls.discard(task)
        _audit(call, outcome, code, time.perf_counter() - began)


async def _run(call: Call, raw: Mapping[str, Any]) -> Reply:
    spec = call.spec
    arguments = validate(spec.parameters, raw)
    own = {name: value for name, value in arguments.items() if name in spec.own_parameters}
    call.max_chars = arguments.get("max_chars", call.max_chars)
    call.wait_s = arguments.get("timeout", DEFAULT_WAIT_S)
    if spec.effect is not READ:
        _refuse_shaped_text(own)
    if spec.credential != "none":
        await _bind(call, arguments.get("workspace"), arguments.get("region"))
    if spec.confirm:
        await confirm_target(call, spec.confirm, own)

    injected = {name: call if name == "call" else call.api for name in spec.injected}
    returned = await spec.function(**injected, **own)
    if isinstance(returned, Reply):  # a proxy's: the tool behind it has been shaped
        return returned
    listing = None
    if spec.rows is not None:
        page = None if "cursor" in spec.parameters else arguments.get("page", 1)
        fields = arguments.get("fields") or spec.rows.split()
        listing = Listing(fields, arguments.get("skip", 0), page)
    result = returned if isinstance(returned, Result) else Result(returned)
    return shape(result, call.cleaner, call.max_chars, listing, spec.effect is READ)


def _refuse_shaped_text(arguments: Mapping[str, Any]) -> None:
    """Text that was read back masked or cut would destroy the real thing if it were saved."""
    for name, value in arguments.items():
        if isinstance(value, str) and (MASK in value or f"{CUT} ...]" in value):
            raise InvalidArgument(
                name, "holds a mark that the gateway left in a result. Give the real, whole text"
            )


async def _bind(call: Call, workspace: str | None, region: str | None) -> None:
    session, spec = call.session, call.spec
    target = await session.identity.resolve(workspace, region)
    call.secrets.append(target.token)
    call.api = session.api(target, read_only=spec.effect is READ, agent=call.caller.agent)
    call.restart_clock()
    if spec.credential == "jwt" and target.is_api_token:
        usual = "Use the Alpacon console, a login token or remote mode."
        raise Refused(
            f"Alpacon refuses {spec.name} to API tokens, so nothing was sent.",
            code="jwt_required",
            next_action=TOKEN_ADMINISTRATION if spec.toolset == "tokens" else usual,
        )
    if spec.mfa:
        await session.identity.require_mfa(target, spec.mfa)


def _failure(call: Call, error: Exception) -> Result:
    wrote = hasattr(call, "api") and call.api.writes > 0
    if not isinstance(error, GatewayError):
        log.error("%s failed unexpectedly", call.spec.name, exc_info=error)
        error = GatewayError(
            f"The gateway failed unexpectedly ({type(error).__name__}); its log has the details.",
            code="internal_error",
            next_action="A write may have been applied: check before repeating it." * wrote,
        )
    if isinstance(error, Unfinished):
        return Result(status="running", message=error.message, **call.accepted)
    # A challenge makes the client repeat the call, which must never follow a write.
    if isinstance(error, AuthError) and not wrote:
        call.session.identity.challenge(error)
    return Result(status="error", **error.fields() | call.accepted)


def _audit(call: Call, outcome: str, code: str | None, seconds: float) -> None:
    fields = {
        "user": call.session.identity.user,
        "workspace": call.api.target.workspace if hasattr(call, "api") else None,
        "tool": call.spec.name,
        "outcome": outcome,
        "duration_ms": round(seconds * 1000, 1),
    }
    ids = {name: value for name, value in call.accepted.items() if name.endswith("_id")}
    log.info("call", extra={"fields": fields | ids | ({"error_code": code} if code else {})})
