"""Parts of a long text: a line range, the tail, matches of a pattern, or head and tail."""

import time
from collections.abc import Iterator
from typing import Annotated, Any

from annotated_types import Ge, Le, MaxLen
from typing_extensions import TypedDict

from utils.errors import InvalidArgument
from utils.shaping.fit import head_and_tail, prefix_within

MAX_TEXT_BYTES = 64 * 2**20
GREP_SECONDS = 5
_MAX_PATTERN_PROGRAM = 3000
_BLOCK = 2**16
_LONGEST_LINE = 2**18  # longer lines are searched in pieces, so that the clock is checked


class Selection(TypedDict, total=False):
    grep: Annotated[str, MaxLen(1000), "RE2 regex, (?i) ignores case. Gives numbered lines"]
    context: Annotated[int, Ge(0), Le(100), "Lines around each match"]
    start_line: Annotated[int, Ge(1)]
    max_lines: Annotated[int, Ge(1)]
    tail: Annotated[int, Ge(1), "Only the last N lines; applies before grep"]
    offset: Annotated[int, Ge(0), "Character to read on from: 0, then next_offset"]


def compile_pattern(pattern: str) -> Any:
    """RE2 runs in linear time and releases the GIL, so no pattern can stall the server."""
    import re2

    options = re2.Options()
    options.log_errors, options.never_nl, options.never_capture = False, True, True
    try:
        compiled = re2.compile(f"(?m){pattern}".encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").partition(":")[0]
        raise InvalidArgument(
            "grep", f"is not a valid RE2 pattern ({reason}); lookaround and \\1 are not supported"
        ) from None
    if compiled.programsize > _MAX_PATTERN_PROGRAM:
        raise InvalidArgument("grep", "is too complex. Use smaller repeat counts")
    return compiled


def check_selection(selection: Selection) -> None:
    """Refuse a bad selection before anything is fetched."""
    if "tail" in selection and selection.keys() & {"start_line", "max_lines"}:
        raise InvalidArgument("tail", "cannot be combined with start_line or max_lines")
    if pattern := selection.get("grep"):
        compile_pattern(pattern)


def excerpt(text: str, selection: Selection, budget: int) -> tuple[str, dict[str, Any]]:
    """The selected text within `budget`, and facts about it for the result."""
    total = text.count("\n") + (not text.endswith("\n") and bool(text))
    facts: dict[str, Any] = {"total_lines": total}
    first = max(total - selection["tail"], 0) + 1 if "tail" in selection else 1
    first = selection.get("start_line", first)
    start = _after_lines(text, 0, first - 1)
    end = _after_lines(text, start, selection["max_lines"]) if "max_lines" in selection else None
    chosen = text[start:end]
    offset = selection.get("offset", 0)

    if pattern := selection.get("grep"):
        lines = _grep(chosen, pattern, first, selection.get("context", 0))
        chosen, finished = _take(lines, offset + budget + 1)
        if finished and not chosen:
            facts["note"] = "No line matches."
    elif first > 1:
        facts["start_line"] = first
    if not selection or ("tail" in selection and not selection.keys() & {"offset", "grep"}):
        shown = head_and_tail(chosen, budget)
        if shown != chosen:
            facts["note"] = "The middle was cut. Use grep, start_line or offset to see it."
        return shown, facts
    shown = prefix_within(chosen[offset : offset + budget], budget)
    if offset + len(shown) < len(chosen):
        facts["next_offset"] = offset + len(shown)
    return shown, facts


def _after_lines(text: str, position: int, lines: int) -> int:
    while position < len(text) and (found := text.count("\n", position, position + _BLOCK)) < lines:
        position, lines = position + _BLOCK, lines - found
    while lines and position < len(text):
        position, lines = text.find("\n", position) + 1 or len(text), lines - 1
    return position


def _take(lines: Iterator[str], characters: int) -> tuple[str, bool]:
    taken = []
    for line in lines:
        taken.append(line)
        characters -= len(line)
        if characters <= 0:
            return "".join(taken), False
    return "".join(taken), True


def _matching_lines(data: bytes, pattern: Any) -> Iterator[int]:
    """Where each matching line starts."""
    give_up = time.monotonic() + GREP_SECONDS
    position = 0
    while position < len(data):
        if time.monotonic() > give_up:
            raise InvalidArgument(
                "grep", f"took over {GREP_SECONDS} s. Simplify it, or search fewer lines"
            )
        line_end = data.find(b"\n", position + _BLOCK, position + _LONGEST_LINE)
        end = min(line_end if line_end >= 0 else position + _LONGEST_LINE, len(data))
        match = pattern.search(data, position, end)
        if match and match.start() < len(data):
            yield data.rfind(b"\n", 0, match.start()) + 1
            position = data.find(b"\n", match.start()) + 1 or len(data)
        else:
            # Pieces of one line overlap, so that a match across the seam is found.
            position = end + 1 if line_end >= 0 or end == len(data) else end - 4096


def _grep(text: str, pattern: str, number: int, context: int) -> Iterator[str]:
    """Lines as grep -n prints them: `12:match`, `13-context`."""
    data = text.replace("\r\n", "\n").encode()
    position, owed = 0, 0  # the next line not yet printed, and the context still due

    def line(mark: str) -> str:
        nonlocal position, number
        end = data.find(b"\n", position) + 1 or len(data)
        printed = f"{number}{mark}{data[position:end].decode().removesuffix(chr(10))}\n"
        position, number = end, number + 1
        return printed

    for match in _matching_lines(data, compile_pattern(pattern)):
        while owed and position < match:
            owed -= 1
            yield line("-")
        lead = match
        for _ in range(context):
            if lead > position:
                lead = data.rfind(b"\n", 0, lead - 1) + 1
        number += data.count(b"\n", position, lead)
        position = lead
        while position < match:
            yield line("-")
        yield line(":")
        owed = context
    while owed and position < len(data):
        owed -= 1
        yield line("-")
