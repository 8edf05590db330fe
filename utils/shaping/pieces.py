"""Work on a large text in steps of about a millisecond.

One call of `decode`, `join` or `count` on 60 MiB holds the GIL for 50 ms, in a thread too, and
every other user's call waits for it.
"""

import codecs
from collections.abc import Iterable, Iterator
from typing import AnyStr

_STEP = 2**19


def slices(whole: AnyStr, start: int = 0) -> Iterator[AnyStr]:
    return (whole[at : at + _STEP] for at in range(start, len(whole), _STEP))


def joined(pieces: Iterable[str]) -> str:
    text = ""
    for batch in _batches(pieces):
        text += batch  # in a loop, CPython grows a string in place while nothing else holds it
    return text


def _batches(pieces: Iterable[str]) -> Iterator[str]:
    pending, pending_size = [], 0
    for piece in pieces:
        pending.append(piece)
        pending_size += len(piece)
        if pending_size >= _STEP // 2:
            yield "".join(pending)
            pending, pending_size = [], 0
    yield "".join(pending)


def decoded(content: bytes, encoding: str, errors: str, start: int = 0) -> str:
    return joined(codecs.iterdecode(slices(content, start), encoding, errors))


def as_lines_of_utf8(text: str) -> bytes:
    """With each CRLF as LF."""
    encoded, carried = [], ""
    for piece in slices(text):
        piece = carried + piece
        carried = "\r" if piece.endswith("\r") else ""
        encoded.append(piece.removesuffix(carried).replace("\r\n", "\n").encode())
    return b"".join([*encoded, carried.encode()])  # a large join of bytes lets go of the GIL
