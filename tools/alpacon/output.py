"""A command's output: its `result`, or its chunks where that is empty, cut or still growing."""

import asyncio
import re
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from tools.alpacon.verdicts import has_ended, may_have_output
from utils.client.concurrency import map_concurrently
from utils.client.pages import FULL_PAGE, page_count
from utils.errors import ApiError, TooLarge, UpstreamError
from utils.handler.budget import large_text
from utils.handler.call import Call
from utils.shaping.excerpt import MAX_TEXT_BYTES
from utils.shaping.rows import rows_of
from utils.shaping.values import Json

LATE_CHUNK_WAIT_S = 0.15
"""Chunks can arrive after the finish, and nothing marks the last one."""
CUT_BY_AGENT = re.compile(r"\.\.\. \[(\d{1,15}) bytes truncated\] \.\.\.")
MAY_LACK_RESULT = "may_lack_result"
"""Marks a list row, where rows have not been seen to hold the `result` that records do."""
_MAX_CHUNK_PAGES = 1000
_FULL_CHUNK_BYTES = 4090
_LONGEST_CUT_WORD = 500


@dataclass(frozen=True)
class Cursor:
    """A place in a command's output, as the next chunk and as characters from the start."""

    seq: int | None = 0
    """None is the end of a finished command's output."""
    offset: int | None = 0
    """None where chunks before it were lost or not read."""

    held: int = 0
    """Characters at the end of the chunks before it that have not been shown."""

    def __str__(self) -> str:
        if self.seq is None:
            return "end"
        offset = "" if self.offset is None else self.offset
        return f"{self.seq}.{offset}.{self.held}"

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        if text == "end":
            return END
        seq, offset, held = text.split(".")
        return cls(int(seq), int(offset) if offset else None, int(held))


END = Cursor(None, None)
CURSOR = re.compile(r"end|\d{1,12}\.\d{0,15}\.\d{1,4}", re.ASCII)


def cut_word(last_chunk: str) -> int:
    """The length of a word that a full chunk cuts in two. Half a secret cannot be recognised."""
    if len(last_chunk.encode(errors="replace")) < _FULL_CHUNK_BYTES or last_chunk[-1].isspace():
        return 0
    return len(last_chunk[-_LONGEST_CUT_WORD:].split()[-1])


@dataclass(frozen=True)
class Output:
    text: str
    unread: int = 0
    """About how many characters of the middle were not fetched."""
    note: str | None = None
    """Set where the text may not be all that the command printed."""
    cursor: Cursor = END


def lost_chunks(count: int) -> str:
    return f"\n[... {count} chunk(s) never reached Alpacon ...]\n"


class Chunks:
    def __init__(self, call: Call, command_id: str) -> None:
        self._call, self._api, self._path = call, call.api, f"events/commands/{command_id}/chunks/"
        self.by_seq: dict[int, str] = {}
        self._size = 0
        self._unread_pages = range(0)

    async def _page(self, number: int | None, since: int | None) -> object:
        query = {"seq__gte": since, "ordering": "seq", "page_size": FULL_PAGE, "page": number}
        try:
            reply = await self._api.get(self._path, **query)
        except ApiError as error:
            if error.status != 404:  # older servers keep no chunks
                raise
            return None
        for row in rows_of(reply):
            seq, content = row.get("seq"), row.get("content")
            if isinstance(seq, int) and isinstance(content, str) and seq not in self.by_seq:
                self.by_seq[seq] = content
                self._size += len(content)
        if self._size > MAX_TEXT_BYTES:
            raise _too_large()
        return reply

    async def read_all(self, room: AsyncExitStack, since: int | None = None) -> None:
        """A large output waits for room in memory, which is held for as long as `room` is."""
        self._size = 0
        left = range(2, page_count(await self._page(None, since)) + 1)
        if len(left) > _MAX_CHUNK_PAGES:
            raise _too_large()

        if len(left) > 2:
            await room.enter_async_context(large_text(self._call, len(left) * self._size))

        async def load(number: int) -> None:
            await self._page(number, since)

        await map_concurrently(load, left)

    async def read_ends(self, enough: int) -> None:
        """Fetch just `enough` characters from each end."""
        left = range(2, page_count(await self._page(None, None)) + 1)
        while left and self._size < enough:
            await self._page(left[0], None)
            left = left[1:]
        head = self._size
        while left and self._size - head < enough:
            await self._page(left[-1], None)
            left = left[:-1]
        self._unread_pages = left

    def output(self, is_growing: bool) -> Output:
        pieces, expected, note = [], 0, None
        unread = len(self._unread_pages) * FULL_PAGE
        for seq in sorted(self.by_seq):
            if seq > expected and not (unread and seq - expected >= unread):
                pieces.append(lost_chunks(seq - expected))
                note = "Part of the output never reached Alpacon."
            pieces.append(self.by_seq[seq])
            expected = seq + 1
        text = "".join(pieces)
        held = cut_word(pieces[-1]) if pieces and is_growing else 0
        text = text[: len(text) - held]
        cursor = Cursor(expected, len(text) if expected == len(self.by_seq) else None, held)
        return Output(text, unread * self._size // max(len(self.by_seq), 1), note, cursor)


def _too_large() -> TooLarge:
    return TooLarge(
        "The output is over the limit of 64 MiB for searching.",
        next_action="Without grep or a range, get_command still gives its head and tail.",
    )


def result_in(record: Json) -> str:
    return record["result"] if isinstance(record.get("result"), str) else ""


async def await_late_chunks(due_at: float) -> None:
    if (left := due_at - time.monotonic()) > 0:
        await asyncio.sleep(left)


async def raw_output(call: Call, record: Json, *, whole: bool, chunks_due_at: float = 0) -> Output:
    """As the host printed it. Unless `whole`, the middle of a long one is not fetched."""
    async with AsyncExitStack() as room:
        return await _read(call, record, whole, chunks_due_at, room)


async def _read(
    call: Call, record: Json, whole: bool, chunks_due_at: float, room: AsyncExitStack
) -> Output:
    cursor = END if has_ended(record) else Cursor()
    if not may_have_output(record):
        return Output("", cursor=cursor)
    result = result_in(record)
    cut = CUT_BY_AGENT.search(result)
    if result and not cut and has_ended(record):
        return Output(result)
    chunks = Chunks(call, record["id"])
    try:
        if not result:
            await await_late_chunks(chunks_due_at)
        await (chunks.read_all(room) if whole else chunks.read_ends(call.max_chars))
        if record.get(MAY_LACK_RESULT) and not (result or chunks.by_seq):
            result = result_in(await call.api.record(f"events/commands/{record['id']}/"))
            cut = CUT_BY_AGENT.search(result)
    except UpstreamError as error:
        note = f"Output may be missing; get_command reads it again. {error.message}"
        return Output(result, note=note, cursor=cursor)
    output = _better(chunks.output(not has_ended(record)), result, bool(cut), whole)
    return replace(output, cursor=END) if has_ended(record) else output


async def read_output(call: Call, record: Json, *, whole: bool, chunks_due_at: float = 0) -> Output:
    """The output, cleaned and masked."""
    output = await _read(call, record, whole, chunks_due_at, call.held)
    return replace(output, text=await call.cleaner.large_text(output.text))


def _better(chunks: Output, result: str, cut: bool, whole: bool) -> Output:
    if not cut:
        return chunks if len(chunks.text) >= len(result) else Output(result, cursor=chunks.cursor)
    if not chunks.text:
        return Output(result, note="Alpacon kept only the start and end of this output.")
    ending = CUT_BY_AGENT.split(result)[-1][-100:].strip()
    if ending in chunks.text[-200:]:
        return chunks
    # The last chunks are late or lost, and only `result` has the true end.
    note = "The end of the output has not reached Alpacon's chunks; the default view has it."
    return Output(chunks.text, note=note) if whole else Output(result)
