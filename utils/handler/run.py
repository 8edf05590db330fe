"""The path of every call, whichever interface it came through."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

import anyio.lowlevel

from utils.client.next_steps import TOKEN_ADMINISTRATION
from utils.errors import (
    AuthError,
    GatewayError,
    Held,
    InputNeeded,
    InvalidArgument,
    OutcomeUnknown,
    Refused,
    Unfinished,
    Unreachable,
)
from utils.handler.arguments import did_you_mean, look_up, refuse_shaped_text, validate
from utils.handler.call import Call
from utils.handler.caller import Caller
from utils.handler.clock import GRACE_S, Clock
from utils.handler.confirmation import confirm, confirm_target, marked_off
from utils.handler.declaration import READ, ToolSpec
from utils.handler.operation import Operation
from utils.handler.session import Session
from utils.logs import log
from utils.shaping.clean import Cleaner, Exposure
from utils.shaping.envelope import Listing, Reply, shape
from utils.shaping.result import Result, pending
from utils.shaping.values import Json

_CONNECTIONS_TO_FAN_OUT = 16
_CONNECTIONS_TO_WAIT = 3  # the push channel's requests go beside the call's own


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
    attempt = _Attempt(session, caller, spec, (caller.default_max_chars or spec.limit) - margin)
    began, outcome, code = time.perf_counter(), "cancelled", None
    task = asyncio.current_task()
    assert task
    session.runtime.calls.add(task)
    try:
        try:
            reply = await attempt.run(arguments)
        except asyncio.CancelledError:
            # One that met a timeout has lost anyio's mark, and would end the SDK's whole server.
            await anyio.lowlevel.checkpoint_if_cancelled()
            raise
        except InputNeeded:
            outcome = "input_required"
            raise
        except Exception as error:
            reply = attempt.failure(error)
        outcome, code = reply.envelope["status"], reply.envelope.get("error_code")
        if on_answered := attempt.operation.on_answered:
            caller.once_answered(on_answered)
        return reply
    finally:
        session.runtime.calls.discard(task)
        attempt.audit(outcome, code, time.perf_counter() - began)


class _Attempt:
    """A request to run a tool. It has a Call once its workspace is known."""

    def __init__(self, session: Session, caller: Caller, spec: ToolSpec, max_chars: int) -> None:
        self.session, self.caller, self.spec, self.max_chars = session, caller, spec, max_chars
        self.operation = Operation()
        self.call: Call | None = None

    async def run(self, raw: Mapping[str, Any]) -> Reply:
        spec = self.spec
        arguments = validate(spec.parameters, raw)
        own = {name: value for name, value in arguments.items() if name in spec.own_parameters}
        self.max_chars = arguments.get("max_chars", self.max_chars)
        for power, when in spec.powers.items():
            if when is True or any(own.get(name) for name in when or ()):
                self.session.view.require(power, spec.name)
        if spec.effect is not READ:
            refuse_shaped_text(own)
        if spec.credential == "none":
            return self._shaped(await self._invoke(own), arguments)

        try:
            async with asyncio.timeout(None) as alarm:
                clock = Clock(arguments.get("timeout", self.caller.default_wait_s), alarm)
                self.session.runtime.clocks.add(clock)
                try:
                    returned = await self._run_bound(await self._bind(arguments, clock), own)
                finally:
                    self.session.runtime.clocks.discard(clock)
        except TimeoutError:
            if not alarm.expired():
                raise
            raise self._overdue(clock) from None
        return self._shaped(returned, arguments)

    async def _run_bound(self, call: Call, own: Json) -> Any:
        if self.spec.runs_command is True:
            self.session.runtime.journal.open_ahead()
        if self.spec.fans_out or self.spec.waits:
            wanted = _CONNECTIONS_TO_FAN_OUT if self.spec.fans_out else _CONNECTIONS_TO_WAIT
            call.api.http.connect_ahead(call.api.target.url, wanted)
        async with call.held:
            own = await look_up(call, self.spec.own_parameters, own)
            await self._ask(call, own, call.arguments.get("show_secrets", False))
            return await self._invoke(own)

    async def _bind(self, arguments: Json, clock: Clock) -> Call:
        session, spec, caller = self.session, self.spec, self.caller
        target = await session.identity.resolve(arguments.get("workspace"), arguments.get("region"))
        api = session.api(target, read_only=spec.effect is READ, agent=caller.agent)
        api.retry_until = lambda: clock.wait_ends + GRACE_S / 2
        self.call = call = Call(session, caller, spec, api, clock, self.max_chars, arguments)
        call.operation = self.operation
        call.secrets.append(target.token)
        call.env_values += arguments.get("env", {}).values()
        if caller.wants_verbatim:
            call.exposure = Exposure.VERBATIM
        if spec.credential == "jwt" and target.is_api_token:
            usual = "Use the Alpacon console, a login token or remote mode."
            raise Refused(
                f"Alpacon refuses {spec.name} to API tokens, so nothing was sent.",
                code="jwt_required",
                next_action=TOKEN_ADMINISTRATION if spec.toolset == "tokens" else usual,
            )
        if spec.mfa:
            await session.identity.require_mfa(target, spec.mfa)
        return call

    async def _ask(self, call: Call, own: Json, show_secrets: bool) -> None:
        if self.spec.confirm:
            await confirm_target(call, self.spec.confirm, own)
        if show_secrets and call.exposure is Exposure.MASKED:
            action = f"Show the assistant the secrets in one result of {self.spec.name}"
            subject = own.get("path") or own.get("command") or own.get("command_id")
            await confirm(call, action, marked_off("Of", subject) if subject else "", always=True)
            call.exposure = Exposure.SECRETS_SHOWN

    async def _invoke(self, own: Json) -> Any:
        offered: Json = {"session": self.session, "caller": self.caller}
        if self.call:
            offered |= {"call": self.call, "api": self.call.api}
        return await self.spec.function(
            **{name: offered[name] for name in self.spec.injected}, **own
        )

    def _shaped(self, returned: Any, arguments: Json) -> Reply:
        if isinstance(returned, Reply):  # a proxy's: the tool behind it has been shaped
            return returned
        spec, listing = self.spec, None
        if spec.rows is not None:
            page = None if "cursor" in spec.parameters else arguments.get("page", 1)
            fields = arguments.get("fields") or spec.rows.split()
            listing = Listing(fields, arguments.get("skip", 0), page)
        result = returned if isinstance(returned, Result) else Result(returned)
        return self._reply(result, listing, spec.effect is READ)

    def _reply(self, result: Result, listing: Listing | None, may_repeat: bool) -> Reply:
        if self.call:
            result.extra |= self.call.notes
        cleaner = self.call.cleaner if self.call else Cleaner()
        return shape(result, cleaner, self.max_chars, listing, may_repeat)

    @property
    def _wrote(self) -> bool:
        return self.call is not None and self.call.api.writes > 0

    def _overdue(self, clock: Clock) -> GatewayError:
        late = f"Alpacon or its storage did not finish within the timeout of {clock.wait_s:g} s."
        if self.session.runtime.draining.is_set():
            late = "The gateway is stopping."
        if self.operation.handle and self.operation.handle.resume:
            return Unfinished(late)
        if self._wrote:
            return OutcomeUnknown(late)
        step = "Nothing was changed. Try again, with a longer timeout if the tool takes one."
        return Unreachable(late, code="timeout", next_action=step)

    def failure(self, error: Exception) -> Reply:
        if not isinstance(error, GatewayError):
            log.error("%s failed unexpectedly", self.spec.name, exc_info=error)
            step = (
                "A write may have been applied: check before repeating it." if self._wrote else ""
            )
            error = GatewayError(
                f"The gateway failed unexpectedly ({type(error).__name__}); see its log.",
                code="internal_error",
                next_action=step,
            )
        if isinstance(error, Unfinished):
            about = error.details | self.operation.fields()
            if isinstance(error, Held):
                result = pending(
                    "COMMAND_AWAITING_APPROVAL", error.message, error.next_action, **about
                )
            else:
                result = Result(status="running", message=error.message, **about)
            return self._reply(result, None, False)
        # A challenge makes the client repeat the call, which must never follow a write.
        if isinstance(error, AuthError) and not self._wrote:
            self.session.identity.challenge(error)
        fields = error.fields() | self.operation.fields()
        return self._reply(Result(status="error", **fields), None, False)

    def audit(self, outcome: str, code: str | None, seconds: float) -> None:
        fields = {
            "user": self.session.identity.user,
            "workspace": self.call.api.target.workspace if self.call else None,
            "tool": self.spec.name,
            "outcome": outcome,
            "duration_ms": round(seconds * 1000, 1),
            **self.operation.ids(),
        }
        log.info("call", extra={"fields": fields | ({"error_code": code} if code else {})})
