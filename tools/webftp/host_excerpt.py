"""Part of a file, read by a command: the host picks the lines, and the gateway masks them."""

import asyncio
import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Self

from tools.alpacon.files import scripts
from tools.alpacon.files.contents import check_read
from tools.alpacon.files.host_lines import HostLines
from tools.alpacon.files.line_filter import line_filter
from tools.alpacon.files.replace import sha256
from tools.alpacon.files.shell import NoCommands, Said, Site, ask
from utils.handler import Json
from utils.shaping.excerpt import MAX_TEXT_BYTES, Selection, view_of_lines
from utils.shaping.line_endings import lines_of
from utils.transfers import text as texts

MAX_HOST_OUTPUT = 900_000  # the agent cuts a result at 1 MiB
_LEAD_BYTES = 64_000
_CHEAP_TO_MOVE = 8 * 2**20
ALTERED = "Secrets, control characters or bytes that are not UTF-8 were replaced."


@dataclass(frozen=True)
class Part:
    view: Json
    transfer_is_better: bool


async def read_part(site: Site, path: str, selection: Selection) -> Part:
    pattern = selection.get("grep")
    shows_the_end = "tail" in selection and not pattern and "offset" not in selection
    needed = _LEAD_BYTES + 4 * (selection.get("offset", 0) + site.call.budget)
    script = scripts.excerpt(
        path,
        line_filter(pattern, selection.get("context", 0)) if pattern else scripts.LineFilter(),
        first=selection.get("start_line", 1),
        count=selection.get("max_lines", 0),
        tail=selection.get("tail", 0),
        most=MAX_HOST_OUTPUT if pattern else min(needed, MAX_HOST_OUTPUT),
        keep="tail" if shows_the_end else "head",
    )
    said = await ask(site, script)
    check_read(said)
    header = _Header.of(said)
    found = _lines_in(said, header, shows_the_end)
    is_complete = found.total is not None or bool(said.after("end")) or header.starts_past_the_end
    if not is_complete and not found.lines:
        raise NoCommands("The host could not unpack the file, or its lines are too long.")
    total = header.total if found.total is None else found.total
    chosen = _chosen(found.numbers, total, selection)
    numbers, as_stored = found.numbers[chosen], "".join(found.lines[chosen])
    clean = "".join(lines_of(await site.call.cleaner.large_text(found.text))[chosen])

    budget = site.call.budget
    lacks_its_start = shows_the_end and found.numbers[:1] > [header.skipped + 1]
    lacks_its_start &= not chosen.start
    if lacks_its_start:  # what opens a secret may be in the part that was cut
        content, facts = _only_the_end(clean, numbers, budget)
    else:
        content, facts = await asyncio.to_thread(view_of_lines, clean, numbers, selection, budget)
    if not is_complete and "next_offset" not in facts:
        facts["truncated"] = f"Only lines up to {found.numbers[-1]} were read. Use start_line."
        facts.pop("note", None)
    if not header.counts_from_the_start:
        total = facts["start_line"] = None
    is_garbled = "\ufffd" in as_stored  # perhaps only on the way, where a chunk ended
    view = {
        "size": header.size,
        "sha256": sha256(b"") if header.size == 0 == total else None,
        "total_lines": total,
        **facts,
        "altered": ALTERED if is_garbled or clean != as_stored else None,
        "content": content,
    }
    if "truncated" in facts and not (lacks_its_start and content):
        return Part(view, transfer_is_better=header.size <= MAX_TEXT_BYTES)
    return Part(view, transfer_is_better=is_garbled and header.size <= _CHEAP_TO_MOVE)


@dataclass(frozen=True)
class _Header:
    """What the script says of the file before it prints any line."""

    size: int
    skipped: int
    total: int | None
    start: bytes
    counts_from_the_start: bool

    @classmethod
    def of(cls, said: Said) -> Self:
        *counts, start_in_hex = said.after("file")[0].split(" ")
        if not all(count.removeprefix("-").isdecimal() for count in counts):
            raise NoCommands(f"The host's utilities could not read it: {said.complaints}")
        size, skipped, total, skipped_bytes = map(int, counts)
        start = bytes.fromhex(start_in_hex)
        has_jumped = skipped_bytes > 0 and texts.is_plain_utf8(start)
        return cls(size, skipped, total if total >= 0 else None, start, not has_jumped)

    @property
    def starts_past_the_end(self) -> bool:
        return self.total is not None and 0 < self.total <= self.skipped


def _lines_in(said: Said, header: _Header, shows_the_end: bool) -> HostLines:
    printed = said.printed_after("file")
    if shows_the_end and printed:
        numbers = [line.partition(":")[0] for line in printed[:2]]
        if numbers != ["1", "2"][: len(numbers)]:
            del printed[0]  # `tail -c` may have halved it
    found = HostLines(header.skipped)
    for line in printed:
        found.add(line)
    if texts.looks_binary(header.start, found.text):
        raise texts.binary_file()
    return found


def _chosen(numbers: list[int], total: int | None, selection: Selection) -> slice:
    """The lines that were asked for, among those that came."""
    first = selection.get("start_line", 1)
    if "tail" in selection:
        first = max((total or 0) - selection["tail"], 0) + 1
    last = first + selection.get("max_lines", math.inf) - 1
    return slice(bisect_left(numbers, first), bisect_right(numbers, last))


def _only_the_end(text: str, numbers: list[int], budget: int) -> tuple[str, Json]:
    lines, room = lines_of(text), budget * 3 // 4
    start = len(lines)
    while start and (room := room - len(lines[start - 1])) >= 0:
        start -= 1
    content, facts = view_of_lines("".join(lines[start:]), numbers[start:], {}, budget)
    facts["truncated"] = "Only the last lines fit. Use start_line for more."
    return content, facts
