"""A file's next bytes, from a caller's text. Every byte that the caller did not change stays."""

import re
from collections.abc import Callable

from utils.errors import Refused
from utils.shaping.diff import masked_diff
from utils.shaping.line_endings import usual_ending, with_endings_of
from utils.shaping.visible import visible
from utils.transfers.text import Encoding, binary_file, packing_of, readable


def _text_of(content: bytes) -> tuple[Encoding, str]:
    if packing_of(content):
        raise binary_file()
    readable(content)
    encoding = Encoding.of(content)
    return encoding, encoding.decode(content)


def rewritten(before: bytes, content: str) -> bytes:
    """`content` in the encoding, BOM and line endings of the file that it replaces."""
    encoding, text = _text_of(before)
    if readable(before) != text or visible(text) != text:
        raise Refused(
            "The file holds control characters or is not UTF-8: as text, it would lose bytes.",
            code="binary_file",
            next_action="Use edit_remote_file, which keeps every other byte.",
        )
    if encoding.bom:
        content = content.removeprefix("\ufeff")
    return encoding.encode(with_endings_of(text, content, usual_ending(text)))


def edited(before: bytes, old: str, new: str, replace_all: bool) -> bytes:
    """A line break in `old` matches LF and CRLF alike."""
    encoding, text = _text_of(before)
    if not new.isascii() and readable(before) != text.lstrip("\0"):
        message = "The file is not UTF-8, so only ASCII can be put in it. Nothing was written."
        raise Refused(message, code="unknown_encoding")
    pattern = _pattern(old)
    if not (first := pattern.search(text)):
        hint = " `new` is there already." if new and _pattern(new).search(text) else ""
        raise Refused(
            f"`old` is not in the file.{hint} Nothing was written.",
            code="no_match",
            next_action="Copy it exactly, with its spaces, from read_remote_file.",
        )
    # Occurrences may overlap, but a CRLF is not found again as its LF.
    after_its_start = first.start() + (2 if first[0].startswith("\r\n") else 1)
    if not replace_all and pattern.search(text, after_its_start):
        raise Refused(
            "`old` is in the file more than once. Nothing was written.",
            code="ambiguous_match",
            next_action="Add the text around it, or pass replace_all=true.",
        )
    ending = usual_ending(text)
    after = pattern.sub(lambda found: with_endings_of(found[0], new, ending), text)
    if after == text:
        raise Refused("`old` and `new` differ only in line endings.", code="no_change")
    return encoding.encode(after)


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", text))))


def file_diff(before: bytes, after: bytes, mask: Callable[[str], str], context: int = 3) -> str:
    try:
        texts = readable(before), readable(after)
    except Refused:
        return f"Binary files differ: {len(before):,} and {len(after):,} bytes."
    if before != after and texts[0] == texts[1]:
        return "Only the encoding, the BOM or bytes that are not text differ."
    if before != after and len({text.replace("\r\n", "\n") for text in texts}) == 1:
        counts = [text.count("\r\n") for text in texts]
        return f"Only line endings differ: {counts[0]:,} CRLF lines become {counts[1]:,}."
    return masked_diff(*texts, mask, context)
