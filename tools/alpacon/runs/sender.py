"""Sending a run's commands: each is claimed in the journal first, and sent at most once."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace

from tools.alpacon.submit import post_command
from utils.errors import (
    ApiError,
    AuthError,
    ConfigError,
    GatewayError,
    JournalUnavailable,
    OutcomeUnknown,
    UpstreamError,
)
from utils.handler.call import Call
from utils.journal.runs import RunBook
from utils.journal.steps import State, Step, Steps
from utils.shaping.values import Json

WIDTH = 32
LOST_IN_A_ROW = 8
LOST_IN_A_CALL = 32
"""With those in flight, no call loses the answers of more than 64 hosts."""
_JOURNAL_RETRIES_S = (0.5, 1, 2, 4, 8, 15, 30)


def stops_everyone(error: GatewayError) -> bool:
    """Whether the next host would meet this error too, or a later try might not."""
    if isinstance(error, AuthError | JournalUnavailable | ConfigError):
        return True
    if error.code.startswith("work_session_"):
        return error.code != "work_session_server_not_allowed"
    is_plan_limit = isinstance(error, ApiError) and error.status == 402
    return is_plan_limit or (isinstance(error, UpstreamError) and error.transient)


class Sender:
    def __init__(self, call: Call, book: RunBook, steps: Steps) -> None:
        self._call, self._book, self._steps = call, book, steps
        self.slots = asyncio.Semaphore(WIDTH)
        self.is_attended = True
        """Whether a call is still waiting. Nothing starts unless one is."""
        self.stopped_by: GatewayError | None = None
        self.lost_in_a_row = self._lost = 0

    def stop(self, error: GatewayError) -> None:
        self.stopped_by = self.stopped_by or error

    def send(self, server_id: str, name: str, body: Json) -> asyncio.Task[tuple[str, list[Step]]]:
        """Gives our claim and the host's steps afterwards.

        It outlives a cancelled call, since only it can learn and record the command's id.
        """
        line = self._book.fingerprints(body.get("line"))[0]
        step = Step(server_id, name, State.SENDING, secrets.token_hex(8), fingerprint=line)
        return self._call.session.runtime.spawn(self._claim_and_post(step, body))

    async def _claim_and_post(self, step: Step, body: Json) -> tuple[str, list[Step]]:
        try:
            steps = await self._steps.claim(step)
        except JournalUnavailable:  # the claim may have been stored all the same
            self._keep_trying(lambda: self._steps.release(step))
            raise
        ours = next((found for found in steps if found.claim == step.claim), None)
        if ours is None:
            return step.claim, steps
        others = [found for found in steps if found is not ours]
        if not self.is_attended:
            await self._record(lambda: self._steps.release(ours))
            return step.claim, others
        try:
            command = await post_command(self._call, server=step.server_id, **body)
        except OutcomeUnknown as error:
            self._count_loss(error)
            result = replace(ours, state=State.UNKNOWN)
        except GatewayError:  # any other error proves that it was not applied
            await self._record(lambda: self._steps.release(ours))
            raise
        else:
            self.lost_in_a_row = 0
            result = replace(ours, state=State.SENT, command_id=command["id"])
        await self._record(lambda: self._steps.update(result))
        return step.claim, [*others, result]

    def _count_loss(self, error: OutcomeUnknown) -> None:
        self.lost_in_a_row, self._lost = self.lost_in_a_row + 1, self._lost + 1
        if self.lost_in_a_row >= LOST_IN_A_ROW or self._lost >= LOST_IN_A_CALL:
            self.stop(
                GatewayError(
                    f"Alpacon's answers keep getting lost, so no more was sent. {error.message}",
                    code="answers_lost",
                    next_action="Wait until Alpacon answers again before you continue.",
                )
            )

    async def _record(self, write: Callable[[], Awaitable[None]]) -> None:
        """If the journal is down, this call goes on with what it knows, and tells it later."""
        try:
            await write()
        except JournalUnavailable:
            self._keep_trying(write)

    def _keep_trying(self, write: Callable[[], Awaitable[None]]) -> None:
        async def retry() -> None:
            for seconds in _JOURNAL_RETRIES_S:
                await asyncio.sleep(seconds)
                try:
                    return await write()
                except JournalUnavailable:
                    continue
            return None

        self._call.session.runtime.spawn(retry(), essential=False)
