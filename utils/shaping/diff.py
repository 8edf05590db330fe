"""Unified diffs that are safe to show."""

import difflib
from collections.abc import Callable, Iterator, Sequence

from utils.shaping.fit import CUT
from utils.shaping.line_endings import lines_of, shared_ends

MAX_DIFF_LINES = 20_000
_LONG_LINE = 400
_MOST_REPEATS = 2_000_000

Change = tuple[str, int, int, int, int]


def masked_diff(before: str, after: str, mask: Callable[[str], str], context: int = 3) -> str:
    """The real texts decide which lines differ, and the masked ones are shown.

    So a changed secret shows as a change, and a hunk inside a private key reveals none of it.
    """
    old, new = lines_of(before), lines_of(after)
    # difflib is quadratic at worst, so it sees only the part that differs, with its context.
    head, tail = shared_ends(old, new)
    head, tail = max(head - context, 0), max(tail - context, 0)
    old_part, new_part = old[head : len(old) - tail], new[head : len(new) - tail]
    if old_part == new_part:
        return ""
    if max(len(old_part), len(new_part)) > MAX_DIFF_LINES or _is_slow(old_part, new_part):
        sizes = f"{len(old_part)} lines become {len(new_part)}"
        return f"Too large for a diff: from line {head + 1}, {sizes}."
    shown_old, shown_new = (_masked_lines(text, mask)[head:] for text in (before, after))
    hunks = difflib.SequenceMatcher(None, old_part, new_part).get_grouped_opcodes(context)
    return "".join(line for hunk in hunks for line in _hunk(hunk, shown_old, shown_new, head))


def _is_slow(old: Sequence[str], new: Sequence[str]) -> bool:
    """difflib scans the rest again after each change."""
    return len(set(old) ^ set(new)) * len(set(old) & set(new)) > _MOST_REPEATS


def _masked_lines(text: str, mask: Callable[[str], str]) -> list[str]:
    # A last line that masking leaves empty is still a line.
    return [*lines_of(mask(text)), ""]


def _range(start: int, end: int) -> str:
    if end - start == 1:
        return str(start + 1)
    return f"{start + 1 if end > start else start},{end - start}"


def _hunk(
    changes: Sequence[Change], old: Sequence[str], new: Sequence[str], head: int
) -> Iterator[str]:
    first, last = changes[0], changes[-1]
    old_range = _range(head + first[1], head + last[2])
    yield f"@@ -{old_range} +{_range(head + first[3], head + last[4])} @@\n"
    for kind, old_start, old_end, new_start, new_end in changes:
        gone, come = old[old_start:old_end], new[new_start:new_end]
        if kind == "equal":
            yield from (_printed(" ", line, "") for line in gone)
            continue
        for mark, lines, others in (("-", gone, come), ("+", come, gone)):
            for at, line in enumerate(lines):
                yield _printed(mark, line, others[at] if at < len(others) else "")


def _printed(mark: str, line: str, counterpart: str) -> str:
    """A long line is clipped around the place where it parts from its counterpart."""
    text = line.removesuffix("\n")
    if len(text) > _LONG_LINE:
        start = max(shared_ends(line, counterpart)[0] - _LONG_LINE // 4, 0)
        cut = f"[... {CUT} ...]"
        end = cut if start + _LONG_LINE < len(text) else ""
        text = f"{cut if start else ''}{text[start : start + _LONG_LINE]}{end}"
    ending = "\n" if line.endswith("\n") else "\n\\ No newline at end of file\n"
    return f"{mark}{text}{ending}"
