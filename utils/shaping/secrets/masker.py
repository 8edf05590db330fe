"""Masking one text: whole, or a window at a time."""

import json
from collections.abc import Iterable, Iterator

from utils.shaping.secrets.assignments import find_assignments
from utils.shaping.secrets.cues import Cues
from utils.shaping.secrets.forms import ALPACON_TOKEN, FORM_CUES, find_forms
from utils.shaping.secrets.names import ENDINGS
from utils.shaping.secrets.private_keys import KEY_CUES, find_private_keys
from utils.shaping.secrets.spans import MASK, Span, compiled, masked, merged
from utils.shaping.visible import OVERWRITTEN

SHORTEST_SECRET = 8  # masking anything shorter would mangle ordinary words
LOOK_BEHIND = 2**14  # enough to see the BEGIN line from the end of any usual key
_LOOK_AHEAD = 2**13
_LONGEST_WINDOW = 2**20
_CUES = Cues([*FORM_CUES, *ENDINGS, *KEY_CUES])
_AS_LINE_BREAK = "\n".rjust(len(OVERWRITTEN))


def spellings(values: Iterable[str]) -> list[str]:
    """The ways in which a host may echo these values: whole, line by line, or inside JSON."""
    found: dict[str, None] = {}
    for value in values:
        found[value.strip()] = None
        if not value.isascii() or not value.isprintable() or '"' in value or "\\" in value:
            lines = map(str.strip, value.splitlines())
            found |= dict.fromkeys([json.dumps(value)[1:-1], *lines])
    return [value for value in found if len(value) >= SHORTEST_SECRET and value not in MASK]


class Masker:
    """Masks the `values` and Alpacon's tokens; with `known_forms`, every other secret too."""

    def __init__(self, values: Iterable[str], known_forms: bool) -> None:
        self.values = spellings(values)
        self._find_others = _known_forms if known_forms else _alpacon_tokens

    def find(self, text: str) -> list[Span]:
        found = self._find_others(text)
        for value in self.values:
            if value in text:
                found += _occurrences(text, value)
        return merged(found) if found else found

    def mask(self, text: str) -> str:
        spans = self.find(text)
        return masked(text, spans) if spans else text

    def mask_pieces(self, pieces: Iterable[str]) -> Iterator[str]:
        """One masked piece for each piece, and a last one. Each is judged with its neighbours."""
        look_ahead = max([_LOOK_AHEAD, *map(len, self.values)])
        window, done = "", 0
        for piece in pieces:
            window += piece
            end = len(window) - look_ahead
            spans = _between(self.find(window), done, end) if end > done else []
            runs_on = spans and spans[-1][1] == len(window) < _LONGEST_WINDOW
            if end <= done or runs_on:
                yield ""
                continue
            end = max(end, spans[-1][1]) if spans else end
            yield masked(window, spans, done, end)
            window, done = window[max(end - LOOK_BEHIND, 0) :], min(end, LOOK_BEHIND)
        yield masked(window, _between(self.find(window), done, len(window)), done)


def _known_forms(text: str) -> list[Span]:
    # Both copies keep every position: "İ" alone grows in lower case.
    text = text.replace(OVERWRITTEN, _AS_LINE_BREAK)
    lowered = text.replace("İ", "I").lower()
    if not (cues := _CUES.found_in(lowered)):
        return []
    return [
        *find_forms(text, lowered, cues),
        *find_assignments(text, lowered, cues),
        *find_private_keys(text, cues),
    ]


def _alpacon_tokens(text: str) -> list[Span]:
    return [match.span() for match in compiled(ALPACON_TOKEN).finditer(text)]


def _occurrences(text: str, value: str) -> Iterator[Span]:
    at = text.find(value)
    while at >= 0:
        yield at, at + len(value)
        at = text.find(value, at + len(value))


def _between(spans: list[Span], start: int, end: int) -> list[Span]:
    return [(max(first, start), last) for first, last in spans if last > start and first < end]
