"""The commands of a write that is no run, such as an upload."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from tools.alpacon.files.scripts import Script
from tools.alpacon.files.shell import STAGE, Said, Site, heard_from, submit_script
from tools.alpacon.follow import Follower
from tools.alpacon.runs.opening import run_book
from tools.alpacon.verdicts import has_ended
from utils.errors import Held, JournalUnavailable, Unfinished
from utils.handler import Json
from utils.handler.operation import Handle
from utils.journal import facts
from utils.journal.database import Sql

_STAGE_AWAITED_S = 12 * 3600
_RESUME_STAGE = "This command only makes a folder. Once it has run, make the same call again."
_RESUME_SWAP = (
    "Do not write again: this command finishes the write by itself. Follow it with get_command."
)


class StageHeld(Held):
    """Nothing is on its way to the file, so another way of creating it may be tried."""


@dataclass(frozen=True)
class DirectShell:
    site: Site

    async def run(self, step: str, script: Script) -> Said:
        if step == STAGE:
            return await self._stage(script)
        command_id = await submit_script(self.site.call, script, self.site.body)
        return await heard_from(self.site.call, await self._follow(command_id, _RESUME_SWAP))

    async def once(self, step: str, work: Callable[[], Awaitable[None]]) -> None:
        await work()

    async def _follow(self, command_id: str, resume: str) -> Json:
        call = self.site.call
        call.operation.accept(Handle("command_id", command_id, resume))
        followed = await Follower(call).follow(command_id, self.site.body["server"], fresh=True)
        if has_ended(followed.record):
            call.operation.settle()
        return followed.record

    async def _stage(self, script: Script) -> Said:
        """A repeated call takes up the command that the last one left waiting.

        Otherwise, where every command is held, each approval would only lead to a new hold.
        """
        command_id = await self._exchange_awaited(script, "")
        command_id = command_id or await submit_script(self.site.call, script, self.site.body)
        try:
            return await heard_from(self.site.call, await self._follow(command_id, _RESUME_STAGE))
        except Unfinished as late:
            await self._exchange_awaited(script, command_id)
            message = f"{late.message} Nothing was written."
            raise (StageHeld if isinstance(late, Held) else Unfinished)(message) from None

    async def _exchange_awaited(self, script: Script, command_id: str) -> str:
        """Note which command this stage waits for, and return the one that was noted before."""
        body = self.site.body
        with contextlib.suppress(JournalUnavailable):
            book = run_book(self.site.call)
            key = "stage " + book.fingerprints([body["server"], body["username"], script.line])[0]

            def work(sql: Sql) -> str:
                earlier = facts.read(sql, key) or b""
                if earlier or command_id:
                    facts.write(sql, key, command_id.encode(), _STAGE_AWAITED_S)
                return earlier.decode()

            return await book.journal.transact(work, lock=key)
        return ""
