"""What the finders share: the mask, spans, and what only stands in for a secret."""

import re
from collections.abc import Iterable
from functools import cache

MASK = "[masked by gateway]"

Span = tuple[int, int]

_LINE_CONTENT = re.compile(r"[^\r\n]+")
_STAND_IN = r"""(?x)
    \$[{(] | \{[{%] | %[({] | \#\{ | <% | `[^`]++`        # a template or a substitution
  | \$(?:[A-Z_][A-Z0-9_]*+|[a-z_]++|\d)(?![\w$!@\#%^&*+]) # a variable
  | (?:%\w+%?|@\w+@|\{\w*\}|<[\w\ .|/-]*>)\W{0,3}$        # a slot to fill in
  | \[(?:masked\ by|[A-Za-z\ ]*+(?:\]\W{0,3}(?:\s|$)|$)|\.\.\.)    # a mask, ours too, whole or cut
  | (?:\*++|[xX]{3,}+|\.{3,}+)\W{0,3}$
"""


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Repeat a group inside an atomic one: Python 3.11.2 misplaces a possessive group's end."""
    return re.compile(pattern, re.ASCII)


def is_stand_in(value: str) -> bool:
    return compiled(_STAND_IN).match(value) is not None


def merged(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with those that touch joined."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        elif start < end:
            joined.append((start, end))
    return joined


def masked(text: str, spans: Iterable[Span], start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` with a mask on each line of each span. The spans are merged ones."""
    pieces = []
    for first, last in spans:
        pieces += [text[start:first], _LINE_CONTENT.sub(MASK, text[first:last])]
        start = last
    return "".join([*pieces, text[start:end]])
