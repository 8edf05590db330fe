"""Text as a reader should see it: no terminal escapes, invisible characters or redrawn frames."""

import re
from collections.abc import Iterator
from itertools import groupby

OVERWRITTEN = " [overwritten by] "
"""Stands for a carriage return after which later text would hide this text on a terminal."""

_ESCAPES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])"
)
# Joiners (U+200C, U+200D) and U+FE0F stay: several scripts and many emoji need them.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e"
    "\u2060-\u206f\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e01ef]+"
)
_PLAIN_ASCII = bytes([*range(32, 127), *b"\t\n\r"])
# A return that ends the text stays: it may be the first half of a CRLF that a page's end cut.
_LONE_RETURN = re.compile(r"\r[^\n]")
_WORD = re.compile(r"[^\W\d_]{4,}")  # shorter ones are units, which change as a meter runs
_PROGRESS = re.compile(r"\d ?%|[#=█━]{3}|\d/\d|/s\b|\d:\d\d:\d\d|^\s*[|/\\⠀-⣿-](?:\s|$)")
_MOST_METERS_IN_A_LINE = 10
_FEWEST_COUNTER_FRAMES = 5


def visible(text: str) -> str:
    """The lines stay as many as they were, so that their numbers are the host's."""
    if text.isascii() and text.isprintable():
        return text
    if not text.isascii() or text.encode().translate(None, _PLAIN_ASCII):
        text = _INVISIBLE.sub("", _ESCAPES.sub("", text))
    if "\r" in text and _LONE_RETURN.search(text):
        return "\n".join(map(_redrawn, text.split("\n")))
    return text


def visible_pieces(text: str, size: int) -> Iterator[str]:
    """`visible(text)`, worked out about `size` characters at a time."""
    start, last_frame = 0, ""
    while start < len(text):
        end = _piece_end(text, start, start + size)
        shown, last_frame = visible(last_frame + text[start:end]), ""
        if shown.endswith("\r") and end < len(text):  # the next piece may redraw it
            shown, mark, last_frame = shown.rpartition(OVERWRITTEN)
            shown += mark
        yield shown
        start = end


def _piece_end(text: str, start: int, limit: int) -> int:
    if limit >= len(text):
        return len(text)
    after_break = text.rfind("\n", start, limit) + 1 or text.rfind("\r", start, limit) + 1
    before_escape = text.rfind("\x1b", start + 1, limit)
    return after_break or (before_escape if before_escape > 0 else limit)


def _redrawn(line: str) -> str:
    """One line, with each meter's last frame and whatever else was drawn on it."""
    if "\r" not in line[:-1]:
        return line
    frames = [frame for frame in line.split("\r") if frame.strip()]
    kept = [frame for _, alike in groupby(frames, _WORD.findall) for frame in _last(list(alike))]
    meters = [at for at, frame in enumerate(kept) if _PROGRESS.search(frame)]
    if len(meters) > _MOST_METERS_IN_A_LINE:  # one meter whose words change, as with file names
        dropped = set(meters[1:-1])
        kept[meters[0]] = _left_out(len(meters) - 1)
        kept = [frame for at, frame in enumerate(kept) if at not in dropped]
    return OVERWRITTEN.join(kept) + ("\r" if line.endswith("\r") else "")


def _last(alike: list[str]) -> list[str]:
    """What is worth keeping of frames that differ only in their numbers and bars."""
    if _PROGRESS.search(alike[-1]):
        return alike[-1:]
    if len(alike) >= _FEWEST_COUNTER_FRAMES:
        return [_left_out(len(alike) - 1), alike[-1]]
    return alike


def _left_out(count: int) -> str:
    return f"[{count:,} earlier frames]"
