"""The keys under which the journal keeps what a caller wrote."""

import contextlib
import hashlib
import hmac
import os
import secrets
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from utils.errors import JournalUnavailable

KEY_BYTES = 32
_NONCE_BYTES = 12


class Keys:
    """One owner's keys. The first seals; the others remain from before a rotation."""

    def __init__(self, masters: Sequence[bytes], owner: str) -> None:
        def derived(purpose: str) -> list[bytes]:
            return [hmac.digest(key, f"{purpose}\0{owner}".encode(), "sha256") for key in masters]

        self._ciphers = [AESGCM(key) for key in derived("seal")]
        self._signers = derived("fingerprint")

    def seal(self, plain: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._ciphers[0].encrypt(nonce, zlib.compress(plain, 1), None)

    def open(self, sealed: bytes) -> bytes:
        for cipher in self._ciphers:
            try:
                packed = cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
            except InvalidTag:
                continue
            return zlib.decompress(packed)
        raise JournalUnavailable(
            "The journal's entry was written under a key that this gateway no longer has.",
            code="journal_key_missing",
            next_action="Put the earlier key back, or look with list_commands.",
        )

    def fingerprints(self, plain: bytes) -> list[str]:
        """Under each key. They are keyed so that nobody can test guesses at a command line."""
        digest = hashlib.sha256(plain).digest()
        return [hmac.digest(key, digest, "sha256").hex()[:32] for key in self._signers]


def key_from_file(path: Path) -> bytes:
    """The key in a private file, which the first process to need it makes."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".key-") as draft:
            draft.write(secrets.token_hex(KEY_BYTES) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                path.hardlink_to(draft.name)  # it appears whole, and replaces no other's
    try:
        key = bytes.fromhex(path.read_text("utf-8-sig"))
    except ValueError:
        key = b""
    if len(key) != KEY_BYTES:
        raise JournalUnavailable(
            f"The journal's key in {path} is not 64 hex digits.",
            next_action="Nothing was sent. Restore the file, or remove it to start a new journal.",
        )
    return key
