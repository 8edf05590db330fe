"""Parts of a long text: a line range, the tail, matches of a pattern, or head and tail."""

import time
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from annotated_types import Ge, Le, MaxLen
from typing_extensions import TypedDict

from utils.errors import InvalidArgument
from utils.shaping.fit import CUT, head_and_tail, prefix_within
from utils.shaping.pieces import as_lines_of_utf8, slices

MAX_TEXT_BYTES = 64 * 2**20
GREP_SECONDS = 5
_MAX_PATTERN_PROGRAM = 3000
_BLOCK = 2**16
_WHOLE_LINE_BYTES = 2000
_AROUND_A_MATCH = 200
_CLIPS_A_LINE = 5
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
    total = sum(piece.count("\n") for piece in slices(text))
    if text and not text.endswith("\n"):
        total += 1
    first = max(total - selection["tail"], 0) + 1 if "tail" in selection else 1
    first = selection.get("start_line", first)
    start = _after_lines(text, 0, first - 1)
    end = _after_lines(text, start, selection["max_lines"]) if "max_lines" in selection else None
    numbers = range(first, max(total, first) + 1)
    shown, facts = view_of_lines(text[start:end], numbers, selection, budget)
    return shown, {"total_lines": total, **facts}


def view_of_lines(
    chosen: str, numbers: Sequence[int], selection: Selection, budget: int
) -> tuple[str, dict[str, Any]]:
    """As `excerpt`, for lines whose range is chosen already. `numbers` gives each its number."""
    facts: dict[str, Any] = {}
    offset = selection.get("offset", 0)
    if pattern := selection.get("grep"):
        lines = grep(chosen, pattern, numbers, selection.get("context", 0))
        chosen, finished = _take(lines, offset + budget + 1)
        if finished and not chosen:
            facts["note"] = "No line matches."
    elif chosen and numbers[0] > 1:
        facts["start_line"] = numbers[0]
    if not selection or ("tail" in selection and not selection.keys() & {"offset", "grep"}):
        shown = head_and_tail(chosen, budget)
        if shown != chosen:
            facts["note"] = "The middle was cut. Use grep, start_line or offset to see it."
        return shown, facts
    shown = prefix_within(chosen[offset : offset + budget], budget)
    if offset + len(shown) < len(chosen):
        shown = _to_a_clean_end(shown)
        facts["next_offset"] = offset + len(shown)
    return shown, facts


def _to_a_clean_end(page: str) -> str:
    """A page is cleaned again on its way out, where half a line could be read as something else."""
    whole_lines = page.rfind("\n") + 1
    return page[:whole_lines] if whole_lines > len(page) // 2 else page.removesuffix("\r")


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


def _clipped(line: bytes, pattern: Any) -> str:
    """A long line as the text around its first matches, or as its start if it has none."""
    if len(line) <= _WHOLE_LINE_BYTES:
        return line.decode()
    spans: list[tuple[int, int]] = []
    position = 0
    while len(spans) < _CLIPS_A_LINE and position < len(line):
        if not (match := pattern.search(line, position)):
            break
        start = max(match.start() - _AROUND_A_MATCH, position)
        position = min(match.end(), match.start() + _WHOLE_LINE_BYTES) + _AROUND_A_MATCH
        spans.append((start, position))
    pieces, position = [], 0
    for start, end in [*(spans or [(0, 2 * _AROUND_A_MATCH)]), (len(line), len(line))]:
        if start > position:
            pieces.append(f"[... {start - position:,} bytes {CUT} ...]")
        pieces.append(line[start:end].decode(errors="ignore"))  # an edge may halve a character
        position = end
    return "".join(pieces)


def grep(text: str, pattern: str, numbers: Sequence[int], context: int) -> Iterator[str]:
    """Lines as grep -n prints them: `12:match`, `13-context`."""
    data, compiled = as_lines_of_utf8(text), compile_pattern(pattern)
    position, index = 0, 0  # of the next line not yet printed
    owed = 0  # the context still due

    def line(mark: str) -> str:
        nonlocal position, index
        end = data.find(b"\n", position) + 1 or len(data)
        shown = _clipped(data[position:end].removesuffix(b"\n"), compiled)
        position, index = end, index + 1
        return f"{numbers[index - 1]}{mark}{shown}\n"

    for match in _matching_lines(data, compiled):
        while owed and position < match:
            owed -= 1
            yield line("-")
        lead = match
        for _ in range(context):
            if lead > position:
                lead = data.rfind(b"\n", 0, lead - 1) + 1
        index += data.count(b"\n", position, lead)
        position = lead
        while position < match:
            yield line("-")
        yield line(":")
        owed = context
    while owed and position < len(data):
        owed -= 1
        yield line("-")
