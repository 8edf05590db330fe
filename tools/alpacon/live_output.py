"""A command's output piece by piece, from a cursor on. The pieces join to the whole of it."""

import time
from contextlib import AsyncExitStack

from tools.alpacon.output import (
    CUT_BY_AGENT,
    END,
    Chunks,
    Cursor,
    await_late_chunks,
    cut_word,
    lost_chunks,
    result_in,
)
from tools.alpacon.verdicts import may_have_output
from utils.handler.call import Call
from utils.shaping.clean import MASK
from utils.shaping.values import Json

HOLE_PATIENCE_S = 2
"""A missing chunk is late or lost. After this long it is passed over."""
_CONTEXT_CHUNKS = 4
_CONTEXT_CHARS = 16_384


class LiveOutput:
    def __init__(self, call: Call, command_id: str, cursor: Cursor | None = None) -> None:
        self._call, self._chunks = call, Chunks(call, command_id)
        self.cursor = cursor or Cursor()
        self.note: str | None = None
        # What came just before. A secret can begin there, so it is masked along with what is new.
        self._context: str | None = None if self.cursor.seq else ""
        self._held = ""
        self._hole_since: float | None = None

    def offer(self, pushed: dict[int, str]) -> None:
        self._chunks.by_seq |= pushed
        pushed.clear()

    async def fetch(self) -> None:
        if (seq := self.cursor.seq) is None:
            return
        earlier = range(max(seq - _CONTEXT_CHUNKS, 0), seq) if self._context is None else None
        async with AsyncExitStack() as room:
            await self._chunks.read_all(room, earlier.start if earlier else seq)
        if earlier:
            before = "".join(self._chunks.by_seq.get(number, "") for number in earlier)
            shown = max(len(before) - self.cursor.held, 0)
            self._context, self._held = before[:shown], before[shown:]

    async def take(self) -> str:
        """What has been fetched or pushed since the last piece."""
        return await self._cleaned(self._advance(has_ended=False))

    async def rest(self, record: Json, chunks_due_at: float) -> str:
        """What remains of a command that has ended."""
        result, offset = result_in(record), self.cursor.offset
        if self.cursor == END or not may_have_output(record):
            raw = ""
        elif result and offset is not None and not CUT_BY_AGENT.search(result):
            self._context, raw = result[max(offset - _CONTEXT_CHARS, 0) : offset], result[offset:]
        else:
            await await_late_chunks(chunks_due_at)
            await self.fetch()
            raw = self._advance(has_ended=True)
            if result and not self.cursor.seq:
                raw, self.note = result, "Alpacon kept only the start and end of this output."
            elif result and not ((self._context or "") + raw).rstrip().endswith(
                result[-50:].strip()
            ):
                self.note = "The end of the output has not reached Alpacon's chunks."
        self.cursor = END
        return await self._cleaned(raw)

    def _advance(self, has_ended: bool) -> str:
        seq, offset, waiting = self.cursor.seq, self.cursor.offset, self._chunks.by_seq
        if seq is None or self._context is None:
            return ""
        pieces = []
        for number in sorted(waiting):
            if number > seq:
                self._hole_since = self._hole_since or time.monotonic()
                if not has_ended and time.monotonic() - self._hole_since < HOLE_PATIENCE_S:
                    break
                pieces.append(lost_chunks(number - seq))
                offset, self.note = None, "Part of the output never reached Alpacon."
            content = waiting.pop(number)
            if number >= seq:
                pieces.append(content)
                seq, self._hole_since = number + 1, None
        if not (pieces or has_ended):
            return ""
        raw = self._held + "".join(pieces)
        shown = len(raw) - (0 if has_ended else cut_word(pieces[-1]))
        raw, self._held = raw[:shown], raw[shown:]
        self.cursor = Cursor(seq, None if offset is None else offset + shown, len(self._held))
        return raw

    async def _cleaned(self, raw: str) -> str:
        if not raw:
            return ""
        cleaner, context = self._call.cleaner, self._context or ""
        self._context = (context + raw)[-_CONTEXT_CHARS:]
        # Cleaning keeps the number of lines, so the context's whole lines are dropped by count.
        text = (await cleaner.large_text(context + raw)).split("\n", context.count("\n"))[-1]
        shown = cleaner.text(context).rpartition("\n")[2]
        if text.startswith(shown) and not shown.endswith(MASK):
            return text[len(shown) :]
        return f"\n{text}" if shown else text  # the open line has changed, so it is given again
