"""Bytes on their way to a host."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Source:
    """Bytes to upload. `chunks` starts from the beginning each time."""

    name: str
    size: int
    chunks: Callable[[], AsyncIterator[bytes]]

    @classmethod
    def of_bytes(cls, name: str, content: bytes) -> Self:
        async def chunks() -> AsyncIterator[bytes]:
            yield content

        return cls(name, len(content), chunks)
