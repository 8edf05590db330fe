"""The jobs that run a caller's command: on one host, or on many."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from tools.alpacon.runs.job import Job, Outcome, Turn
from utils.handler.confirmation import marked_off
from utils.handler.declaration import Power
from utils.shaping.values import Json

STEP = "command"
_NOT_PART_OF_THE_WORK = ("purpose", "purpose_demand_supported", "work_session")


@dataclass(frozen=True)
class FleetCommand(Job):
    kind: ClassVar[str] = "fleet_command"

    body: Json
    """The submit, less its server."""
    check: str | None = None
    ok_exit_codes: list[int] = field(default_factory=list)

    async def carry_out(self, turn: Turn) -> Outcome:
        outcome = (await turn.command(STEP, self.body)).outcome(self.ok_exit_codes)
        if outcome.status != "success" or not self.check:
            return outcome
        ran = await turn.command("check", self.body | {"line": self.check}, output="on_failure")
        if (checked := ran.outcome()).status == "success":
            return outcome
        said = f"The command succeeded, but its check did not. {checked.message or ''}".strip()
        return replace(checked, error_code=checked.error_code or "check_failed", message=said)

    def identity(self) -> Json:
        work = {k: v for k, v in self.body.items() if k not in _NOT_PART_OF_THE_WORK and v}
        return work | {"check": self.check}

    def reach(self) -> Json:
        return {"command": self._text()}

    def question(self) -> tuple[str, str]:
        script = self.body.get("file")
        details = [marked_off("Script" if script else "Command", self._text())]
        if self.check:
            details.append(marked_off("Then the check", self.check))
        if env := self.body.get("env"):
            details.append(marked_off("With these in env", " ".join(env)))
        account = f" as {self.body['username']!r}" if self.body.get("username") else ""
        return f"Run a {'script' if script else 'command'}{account}", " ".join(details)

    def summary(self) -> str:
        return self._text()

    def _text(self) -> str:
        return str(self.body.get("line") or self.body["file"]["content"])

    def powers(self) -> Sequence[Power]:
        return [Power.RUN_COMMAND]

    def env_values(self) -> Sequence[str]:
        return list((self.body.get("env") or {}).values())


@dataclass(frozen=True)
class SingleCommand(FleetCommand):
    """Its tool words the result itself, and follows it by the command's id."""

    kind: ClassVar[str] = "command"

    scheduled_as: str | None = None
    """As the caller wrote it: `2h` is another moment on each repeat."""

    def identity(self) -> Json:
        return super().identity() | {"scheduled_at": self.scheduled_as}
