"""Reading the records of many commands. Those asked for together share Alpacon's list pages."""

import asyncio
import time

from tools.alpacon.output import MAY_LACK_RESULT
from tools.alpacon.verdicts import has_ended
from utils.client.concurrency import map_concurrently
from utils.client.pages import FULL_PAGE
from utils.errors import AuthError, GatewayError, TooLarge, UpstreamError
from utils.handler.call import Call
from utils.shaping.rows import dig, rows_of
from utils.shaping.values import Json

COMMANDS = "events/commands/"
WIDTH = 32
LARGEST_PAGE_BYTES = 4 * 2**20
_GATHERING_S = 0.01
_QUIET_S = 0.25

Asked = dict[str, list[asyncio.Future[Json]]]


class CommandRecords:
    def __init__(self, call: Call) -> None:
        self._call, self._api = call, call.api
        self._fewest_listed = 3 if call.api.target.is_service_token else 8
        self._asked: Asked = {}
        self._answering: asyncio.Task[None] | None = None
        self.may_list = True
        self._pages_deep = 1
        self._rows_hold_output = False
        self.followed = 0
        """How many commands are being followed."""
        self.last_submit_at = time.monotonic()

    @property
    def are_many(self) -> bool:
        return self.followed >= self._fewest_listed

    async def read(self, command_id: str) -> Json:
        if not (self.are_many and self.may_list):
            return await self._record(command_id)
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._asked.setdefault(command_id, []).append(answer)
        if self._answering is None or self._answering.done():
            self._answering = asyncio.create_task(self._answer_all())
        return await answer

    def close(self) -> None:
        if self._answering:
            self._answering.cancel()

    async def _record(self, command_id: str) -> Json:
        return await self._api.record(f"{COMMANDS}{command_id}/") | {"id": command_id}

    async def _answer_all(self) -> None:
        while self._asked:
            await asyncio.sleep(_GATHERING_S)
            # Rows move from page to page while commands are still being added.
            is_moving = time.monotonic() - self.last_submit_at < _QUIET_S
            if is_moving and self.followed > FULL_PAGE and self._call.remaining_s:
                continue
            asked, self._asked = self._asked, {}
            try:
                await self._answer(asked)
            except Exception as error:
                for command_id in list(asked):
                    _resolve(asked, command_id, error)

    async def _answer(self, asked: Asked) -> None:
        async def read_singly(command_id: str) -> None:
            try:
                _resolve(asked, command_id, await self._record(command_id))
            except AuthError:
                raise
            except GatewayError as error:
                _resolve(asked, command_id, error)

        if self.may_list and len(asked) >= self._fewest_listed:
            try:
                await self._answer_from_pages(asked)
            except (UpstreamError, TooLarge) as error:
                if isinstance(error, UpstreamError) and error.transient:
                    raise
                self.may_list = False
        await map_concurrently(read_singly, list(asked), WIDTH)

    async def _answer_from_pages(self, asked: Asked) -> None:
        """Newest first, for as long as that is cheaper than reading the rest one by one."""
        size = min(FULL_PAGE, 2 * self.followed)
        unseen, wanted = set(asked), len(asked)
        has_more = True

        async def read_page(number: int) -> None:
            nonlocal has_more
            query = {"ordering": "-added_at", "page_size": size, "page": number}
            reply = await self._api.get_within(LARGEST_PAGE_BYTES, COMMANDS, **query)
            has_more = has_more and bool(dig(reply, "next"))
            self._rows_hold_output |= any(row.get("result") for row in rows_of(reply))
            for row in rows_of(reply):
                row[MAY_LACK_RESULT] = not self._rows_hold_output
                if (command_id := str(row.get("id"))) in unseen:
                    unseen.remove(command_id)
                    self._pages_deep = max(self._pages_deep, number)
                    # A row may lack what its record holds.
                    if "status" in row and (
                        not has_ended(row) or {"result", "exit_code"} <= {*row}
                    ):
                        _resolve(asked, command_id, row)

        # The first page alone shows whether pages are of a size to read side by side.
        await read_page(1)
        read = 1
        while has_more and 2 * read < len(unseen):
            wave = range(read + 1, max(self._pages_deep, read - (-len(unseen) // size)) + 1)
            await map_concurrently(read_page, wave)
            read = wave[-1]
        self.may_list = len(unseen) < wanted


def _resolve(asked: Asked, command_id: str, outcome: Json | Exception) -> None:
    for answer in asked.pop(command_id, ()):
        if answer.done():
            continue
        if isinstance(outcome, Exception):
            answer.set_exception(outcome)
        else:
            answer.set_result(outcome)
