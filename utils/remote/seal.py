"""Seals: state that clients carry for us, encrypted, expiring and bound to one purpose.

Format 1 is `g1.<key id>.<base64url(salt, ciphertext)>`: zlib-packed JSON under AES-256-GCM, with
key and nonce from HKDF-SHA256(master, salt, purpose and issuer), and the prefix as associated data.
"""

import base64
import hashlib
import json
import os
import time
import zlib
from collections.abc import Sequence
from typing import Any, Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

Purpose = Literal["consent", "state", "code", "access", "refresh"]
Claims = dict[str, Any]

_SALT_BYTES = 16


def b64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def unb64(text: str) -> bytes:
    """Strict: no second spelling of the same bytes is accepted."""
    data = base64.urlsafe_b64decode(text + "==")
    if b64(data) != text:
        raise ValueError("not canonical base64url")
    return data


def digest(text: str) -> str:
    """SHA-256 in base64url, which is also PKCE's S256."""
    return b64(hashlib.sha256(text.encode()).digest())


class Sealer:
    def __init__(self, masters: Sequence[bytes], issuer: str) -> None:
        self._issuer = issuer
        self._masters = {f"g1.{self._derive(key, b'', 'key id', 4).hex()}.": key for key in masters}

    def _derive(self, master: bytes, salt: bytes, purpose: str, length: int) -> bytes:
        return HKDF(SHA256(), length, salt, f"{purpose}\0{self._issuer}".encode()).derive(master)

    def _cipher(self, master: bytes, salt: bytes, purpose: str) -> tuple[AESGCM, bytes]:
        material = self._derive(master, salt, purpose, 44)
        return AESGCM(material[:32]), material[32:]

    def subkeys(self, purpose: str) -> list[bytes]:
        """Keys for a library's own seals, rotating with ours."""
        return [self._derive(master, b"", purpose, 32) for master in self._masters.values()]

    def seal(self, purpose: Purpose, claims: Claims, life_s: float) -> str:
        prefix, master = next(iter(self._masters.items()))
        salt = os.urandom(_SALT_BYTES)
        cipher, nonce = self._cipher(master, salt, purpose)
        # Packing undoes the base64 of a JWT inside, so the header stays under proxies' limits.
        plain = zlib.compress(json.dumps(claims | {"exp": int(time.time() + life_s)}).encode())
        return prefix + b64(salt + cipher.encrypt(nonce, plain, prefix.encode()))

    def open(self, purpose: Purpose, token: str) -> Claims | None:
        """The claims, or None. Every failure looks alike."""
        head, _, body = token.rpartition(".")
        prefix = f"{head}."
        try:
            sealed = unb64(body)
            cipher, nonce = self._cipher(self._masters[prefix], sealed[:_SALT_BYTES], purpose)
            plain = cipher.decrypt(nonce, sealed[_SALT_BYTES:], prefix.encode())
        except (KeyError, ValueError, InvalidTag):
            return None
        claims: Claims = json.loads(zlib.decompress(plain))
        return claims if claims["exp"] > time.time() else None
