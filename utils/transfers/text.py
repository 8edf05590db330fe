"""A file's bytes as text: unpacked, decoded, and encoded again without loss."""

import codecs
import io
import re
import sys
from dataclasses import dataclass
from importlib import import_module
from typing import Self

from utils.errors import Refused, TooLarge
from utils.shaping.excerpt import MAX_TEXT_BYTES
from utils.shaping.pieces import decoded, slices

_PACKED = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[0-9]1A)|(?P<xz>\xfd7zX)|(?P<zstd>\x28\xb5\x2f\xfd)"
)
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_LIBRARIES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma", "zstd": _ZSTD}
_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def packing_of(start: bytes) -> str | None:
    found = _PACKED.match(start)
    return found.lastgroup if found else None


def unpacked(stored: bytes) -> bytes:
    if not (packing := packing_of(stored)):
        return stored
    library = import_module(_LIBRARIES[packing])
    try:
        with library.open(io.BytesIO(stored)) as file:
            plain: bytes = file.read(MAX_TEXT_BYTES + 1)
    except Exception:  # each library has errors of its own, under no common base
        message = f"The {packing} file is damaged or cut short."
        raise Refused(message, code=f"bad_{packing}") from None
    if len(plain) > MAX_TEXT_BYTES:
        raise TooLarge("Unpacked, it is over the limit of 64 MiB.", next_action="Use tail or grep.")
    return plain


def _bom_of(start: bytes) -> bytes:
    return next((bom for bom in _BOMS if start.startswith(bom)), b"")


def is_plain_utf8(start: bytes) -> bool:
    """Whether a file that starts so is read as it is stored."""
    return not packing_of(start) and _BOMS.get(_bom_of(start), "utf-8") == "utf-8"


def looks_binary(start: bytes, text: str) -> bool:
    """`start` is the file's first bytes. A log that was rotated by truncation begins with NULs."""
    sample = text[:8000]
    if sample.count("\ufffd") > len(sample) * 0.3:
        return True
    return is_plain_utf8(start) and b"\0" in start.lstrip(b"\0")


def binary_file() -> Refused:
    return Refused(
        "The file is binary, or text in another encoding than UTF-8 or UTF-16 with a BOM.",
        code="binary_file",
        next_action="Use webftp_download_file, or execute_command with file or iconv.",
    )


@dataclass(frozen=True)
class Encoding:
    name: str = "utf-8"
    bom: bytes = b""

    @classmethod
    def of(cls, content: bytes) -> Self:
        bom = _bom_of(content)
        return cls(_BOMS.get(bom, "utf-8"), bom)

    @property
    def _lossless(self) -> str:
        return "surrogateescape" if self.name == "utf-8" else "surrogatepass"

    def decode(self, content: bytes) -> str:
        """Text that `encode` turns into the same bytes, even if some are not valid."""
        try:
            return content[len(self.bom) :].decode(self.name, self._lossless)
        except UnicodeDecodeError:
            raise binary_file() from None

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.name, self._lossless)

    def restores(self, text: str, content: bytes) -> bool:
        """Whether `encode(text) == content`, found out in short steps."""
        position = len(self.bom)
        for piece in slices(text):
            encoded = piece.encode(self.name, self._lossless)
            if not content.startswith(encoded, position):
                return False
            position += len(encoded)
        return position == len(content)


def readable(content: bytes) -> str:
    """The text to show, without its BOM. Bytes that are not valid become U+FFFD."""
    encoding = Encoding.of(content)
    text = decoded(content, encoding.name, "replace", len(encoding.bom)).lstrip("\0")
    if "\0" in text[:8000] or looks_binary(b"", text):
        raise binary_file()
    return text
