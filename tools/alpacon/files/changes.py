"""The runs that change a text file: a whole write, an edit, and the undoing of either."""

import asyncio
import base64
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from cachetools import LRUCache

from tools.alpacon.files.contents import current_bytes
from tools.alpacon.files.edits import edited, file_diff
from tools.alpacon.files.replace import cannot_be_safe, left_behind, replace_file, sha256
from tools.alpacon.files.scripts import Script
from tools.alpacon.files.shell import (
    STAGE,
    SWAP,
    NoCommands,
    Said,
    Site,
    as_no_commands,
    heard_from,
    is_final,
    said_by,
)
from tools.alpacon.runs.job import HostStatus, Job, Outcome, Turn
from tools.alpacon.runs.opening import run_book
from tools.alpacon.runs.sender import stops_everyone
from tools.alpacon.runs.turn import Interrupted
from utils.errors import ApiError, GatewayError, OutcomeUnknown, Refused, TransferFailed, Unfinished
from utils.handler import Call, Json
from utils.handler.confirmation import marked_off
from utils.handler.declaration import Power
from utils.journal.steps import Steps

READ, THEN = "read", "then"
_SHARED_BYTES = 32 * 2**20


class _RunShell:
    def __init__(self, turn: Turn, who: Json) -> None:
        self._turn, self._who = turn, who
        self.stage: str | None = None

    async def run(self, step: str, script: Script) -> Said:
        try:
            ran = await self._turn.command(step, self._who | script.body(), output="parsed")
        except ApiError as error:
            if self._turn.has_step(step) or stops_everyone(error):
                raise
            raise as_no_commands(error) from None
        said = said_by(ran.record, ran.raw.text)
        if not is_final(ran.record, said):
            said = await heard_from(self._turn.call, ran.record)
        if step == STAGE:
            self.stage = next(iter(said.after("stage")), None)
        return said

    async def once(self, step: str, work: Callable[[], Awaitable[None]]) -> None:
        await self._turn.once(step, work)


def outcome_of(call: Call, error: GatewayError) -> Outcome:
    status: HostStatus = "failed" if error.code == "validation_failed" else "error"
    return Outcome(
        "unknown" if isinstance(error, OutcomeUnknown) else status,
        error_code=error.code,
        message=error.message,
        next_action=error.next_action or None,
        output=call.cleaner.text(error.details.get("output") or ""),
    )


@dataclass(frozen=True, kw_only=True)
class FileChange(Job):
    mfa: ClassVar[str] = "command"
    requests_per_host: ClassVar[int] = 5
    diff_context: ClassVar[int] = 1

    path: str
    who: Json
    validate: str = ""
    then: str = ""

    @abstractmethod
    async def versions(self, turn: Turn, site: Site) -> tuple[bytes, bytes]:
        """The bytes that the file must hold, and those that it is to get."""

    @cached_property
    def _shared(self) -> LRUCache[str, bytes]:
        """Most hosts have the same file, so they share its bytes and its diff."""
        return LRUCache(_SHARED_BYTES, getsizeof=len)

    async def _bytes(self, key: str, load: Callable[[str], Awaitable[bytes]]) -> bytes:
        if key not in self._shared:
            content = await load(key)
            return self._shared.setdefault(key, content)
        return self._shared[key]

    async def carry_out(self, turn: Turn) -> Outcome:
        who = self.who | ({"work_session": turn.work_session} if turn.work_session else {})
        site = Site(turn.call, {"server": turn.host.id, **who})

        async def keep_versions() -> list[str]:
            return [await turn.keep_bytes(content) for content in await self.versions(turn, site)]

        keys = await turn.once(READ, keep_versions)
        old, new = [await self._bytes(key, turn.kept_bytes) for key in keys]
        if unchanged := await self._swap(turn, site, old, new):
            return unchanged
        if self.then and (failed := await self._run_then(turn)):
            return failed

        async def draw(_: str) -> bytes:
            mask = turn.call.cleaner.text
            return (await asyncio.to_thread(file_diff, old, new, mask, self.diff_context)).encode()

        diff = await self._bytes(" ".join(keys), draw)
        return Outcome("success", output=diff.decode(), is_exact=True)

    async def _run_then(self, turn: Turn) -> Outcome | None:
        """None if it succeeded. Whatever else is reported says that the file has been changed."""
        purpose = f"Apply the change that was just made to {self.path}."
        body = self.who | {"shell": "system", "line": self.then, "purpose": purpose}
        try:
            ran = (await turn.command(THEN, body, output="on_failure")).outcome()
        except Interrupted as waiting:
            message = f"The file was changed; `then` has not ended. {waiting.outcome.message or ''}"
            waiting.outcome = replace(waiting.outcome, message=message.strip())
            raise
        except GatewayError as error:
            if isinstance(error, Unfinished) or stops_everyone(error):
                raise
            message = f"The file was changed, but `then` was not run. {error.message}"
            raise Refused(message, code="then_failed", next_action=error.next_action) from None
        if ran.status == "success":
            return None
        message = f"The file was changed, but `then` failed. {ran.message or ''}".strip()
        return replace(ran, error_code="then_failed", message=message)

    async def _swap(self, turn: Turn, site: Site, old: bytes, new: bytes) -> Outcome | None:
        """None once the file has been changed."""
        shell = _RunShell(turn, self.who)
        try:
            await replace_file(site, shell, self.path, new, old, self.validate)
        except Interrupted as waiting:
            if shell.stage:
                message = f"{waiting.outcome.message or ''} {left_behind(shell.stage)}".strip()
                waiting.outcome = replace(waiting.outcome, message=message)
            raise
        except NoCommands as reason:
            raise cannot_be_safe(reason) from None
        except (TransferFailed, OutcomeUnknown) as error:
            if not turn.has_step(SWAP):
                raise
            if error.code == "already_written":
                return Outcome("success", message=error.message)
            return outcome_of(turn.call, error)
        return None

    def identity(self) -> Json:
        commands = {"validate": self.validate, "then": self.then}
        return {"path": self.path, "username": self.who.get("username"), **commands}

    def _asked(self, verb: str, *details: str) -> tuple[str, str]:
        named = {"Validate with": self.validate, "Then run": self.then}
        commands = [marked_off(label, line) for label, line in named.items() if line]
        account = f" as {self.who['username']!r}" if self.who.get("username") else ""
        return verb + account, " ".join([marked_off("File", self.path), *commands, *details])

    def powers(self) -> Sequence[Power]:
        return [Power.WRITE_FILE, *([Power.RUN_COMMAND] if self.validate or self.then else [])]


@dataclass(frozen=True, kw_only=True)
class Write(FileChange):
    kind: ClassVar[str] = "write"
    diff_context: ClassVar[int] = 3

    old_base64: str
    new_base64: str

    async def versions(self, turn: Turn, site: Site) -> tuple[bytes, bytes]:
        return base64.b64decode(self.old_base64), base64.b64decode(self.new_base64)

    def identity(self) -> Json:
        versions = f"{self.old_base64} {self.new_base64}"
        return super().identity() | {"versions": sha256(versions.encode())}

    def reach(self) -> Json:
        return super().identity() | {"new": sha256(self.new_base64.encode())}

    def question(self) -> tuple[str, str]:
        return self._asked("Replace a file")

    def summary(self) -> str:
        return f"write {self.path}"


@dataclass(frozen=True, kw_only=True)
class Edit(FileChange):
    kind: ClassVar[str] = "edit"

    old: str
    new: str
    replace_all: bool

    async def planned(self, site: Site) -> tuple[bytes, bytes]:
        before = await current_bytes(site, self.path)
        if before is None:
            raise TransferFailed("The file does not exist.", code="file_missing")
        return before, await asyncio.to_thread(edited, before, self.old, self.new, self.replace_all)

    async def versions(self, turn: Turn, site: Site) -> tuple[bytes, bytes]:
        return await self.planned(site)

    def identity(self) -> Json:
        return super().identity() | {"edit": [self.old, self.new, self.replace_all]}

    def question(self) -> tuple[str, str]:
        label = "Replace every" if self.replace_all else "Replace"
        return self._asked("Edit a file", marked_off(label, self.old), marked_off("With", self.new))

    def summary(self) -> str:
        return f"edit {self.path}"


@dataclass(frozen=True, kw_only=True)
class Undo(FileChange):
    kind: ClassVar[str] = "undo"

    run_id: str
    keys: dict[str, list[str]]
    """For each server, where that run keeps the file's earlier and later bytes."""

    async def versions(self, turn: Turn, site: Site) -> tuple[bytes, bytes]:
        kept = Steps(run_book(turn.call), self.run_id).kept_bytes
        earlier, later = [await self._bytes(key, kept) for key in self.keys[turn.host.id]]
        return later, earlier

    def identity(self) -> Json:
        return super().identity() | {"run_id": self.run_id}

    def question(self) -> tuple[str, str]:
        return self._asked("Put a file's earlier text back", f"This undoes run {self.run_id}.")

    def summary(self) -> str:
        return f"undo run {self.run_id} on {self.path}"
