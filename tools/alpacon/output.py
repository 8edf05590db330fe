"""A command's output: its `result`, or its chunks where that is empty, cut or still growing."""

import asyncio
import re
from dataclasses import dataclass

from tools.alpacon.verdicts import has_ended
from utils.client.concurrency import map_concurrently
from utils.client.pages import FULL_PAGE, page_count
from utils.errors import ApiError, TooLarge, UpstreamError
from utils.handler import Call, Json
from utils.shaping.excerpt import MAX_TEXT_BYTES
from utils.shaping.rows import dig, rows_of

LATE_CHUNK_WAIT_S = 0.15
_MAX_CHUNK_PAGES = 1000
_CUT_BY_AGENT = re.compile(r"\.\.\. \[(\d{1,15}) bytes truncated\] \.\.\.")


@dataclass(frozen=True)
class Output:
    text: str
    unread: int = 0
    """About how many characters of the middle were not fetched."""
    note: str | None = None


class _Chunks:
    def __init__(self, call: Call, command_id: str) -> None:
        self._api, self._path = call.api, f"events/commands/{command_id}/chunks/"
        self.by_seq: dict[int, str] = {}
        self.size = 0
        self.unread_pages = range(0)

    async def _page(self, number: int | None, since: int | None = None) -> Json:
        query = {"seq__gte": since, "ordering": "seq", "page_size": FULL_PAGE, "page": number}
        reply = await self._api.get(self._path, **query)
        for row in rows_of(reply):
            seq, content = row.get("seq"), row.get("content")
            if isinstance(seq, int) and isinstance(content, str) and seq not in self.by_seq:
                self.by_seq[seq] = content
                self.size += len(content)
        if self.size > MAX_TEXT_BYTES:
            raise _too_large()
        return {"count": dig(reply, "count"), "next": dig(reply, "next"), "results": rows_of(reply)}

    async def read(self, enough: int | None) -> None:
        """Fetch every page, or just `enough` characters from each end."""
        left = range(2, page_count(await self._page(None)) + 1)
        if enough is None:
            if len(left) > _MAX_CHUNK_PAGES:
                raise _too_large()

            async def load(number: int) -> None:
                await self._page(number)

            await map_concurrently(load, left)
            return
        while left and self.size < enough:
            await self._page(left[0])
            left = left[1:]
        head = self.size
        while left and self.size - head < enough:
            await self._page(left[-1])
            left = left[:-1]
        self.unread_pages = left

    async def catch_up(self) -> None:
        """Chunks can arrive after the finish, and nothing marks the last one."""
        await asyncio.sleep(LATE_CHUNK_WAIT_S)
        newest = max(self.by_seq, default=-1)
        recent = range(max(newest - FULL_PAGE // 2, 0), newest + 2)
        await self._page(None, next(seq for seq in recent if seq not in self.by_seq))

    def output(self) -> Output:
        parts, expected = [], 0
        unread = len(self.unread_pages) * FULL_PAGE
        for seq in sorted(self.by_seq):
            if seq > expected and not (unread and seq - expected >= unread):
                parts.append(f"\n[... {seq - expected} chunk(s) never reached Alpacon ...]\n")
            parts.append(self.by_seq[seq])
            expected = seq + 1
        return Output("".join(parts), unread * self.size // max(len(self.by_seq), 1))


def _too_large() -> TooLarge:
    return TooLarge(
        "The output is over the limit of 64 MiB for searching.",
        next_action="Without grep or a range, get_command still gives its head and tail.",
    )


async def read_output(call: Call, record: Json, *, whole: bool, just_ended: bool) -> Output:
    """The cleaned output. Unless `whole`, the middle of a long one is not fetched."""
    result = record["result"] if isinstance(record.get("result"), str) else ""
    cut = _CUT_BY_AGENT.search(result)
    output = Output(result)
    if cut or not result or not has_ended(record):
        chunks = _Chunks(call, record["id"])
        try:
            await chunks.read(None if whole else call.max_chars)
            if just_ended and not result:
                await chunks.catch_up()
        except UpstreamError as error:
            if not (isinstance(error, ApiError) and error.status == 404):
                note = f"Output may be missing; get_command reads it again. {error.message}"
                output = Output(result, note=note)
        else:
            output = _better(chunks.output(), result, bool(cut), whole)
    return Output(call.cleaner.text(output.text), output.unread, output.note)


def _better(chunks: Output, result: str, cut: bool, whole: bool) -> Output:
    if not cut:
        return chunks if len(chunks.text) >= len(result) else Output(result)
    if not chunks.text:
        return Output(result, note="Alpacon kept only the start and end of this output.")
    ending = _CUT_BY_AGENT.split(result)[-1][-100:].strip()
    if ending in chunks.text[-200:]:
        return chunks
    # The last chunks are late or lost, and only `result` has the true end.
    note = "The end of the output has not reached Alpacon's chunks; the default view has it."
    return Output(chunks.text, note=note) if whole else Output(result)
