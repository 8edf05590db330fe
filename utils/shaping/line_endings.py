"""Giving edited text the line endings of its file. A model writes LF, whatever it read."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def lines_of(text: str) -> list[str]:
    """Split at LF alone, as the host's tools do, and keep the endings."""
    return _LINE.findall(text)


def shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many lines the two share at their start, and how many more at their end."""
    most = min(len(old), len(new))
    head = next((at for at in range(most) if old[at] != new[at]), most)
    tail = next((at for at in range(most - head) if old[-1 - at] != new[-1 - at]), most - head)
    return head, tail


def usual_ending(text: str) -> str:
    return "\r\n" if 0 < text.count("\n") <= 2 * text.count("\r\n") else "\n"


def _with_lf(line: str) -> str:
    return line[:-2] + "\n" if line.endswith("\r\n") else line


def with_endings_of(before: str, after: str, usual: str) -> str:
    """`after`, where lines of `before` keep their endings and new LF lines get the `usual` one."""
    if usual == "\n" and "\r\n" not in before:
        return after
    old, new = lines_of(before), lines_of(after)
    head, tail = shared_ends([*map(_with_lf, old)], [*map(_with_lf, new)])
    earlier: dict[str, deque[str]] = defaultdict(deque)
    for line in old[head : len(old) - tail]:
        earlier[_with_lf(line)].append(line)

    def ended(at: int, line: str) -> str:
        if not line.endswith("\n") or line.endswith("\r\n"):
            return line
        if at < head or at >= len(new) - tail:
            return old[at if at < head else at - len(new)]
        return earlier[line].popleft() if earlier[line] else line[:-1] + usual

    return "".join(ended(at, line) for at, line in enumerate(new))
