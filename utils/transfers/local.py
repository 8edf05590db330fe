"""Streaming local files out, and landing downloads whole or not at all."""

import asyncio
import contextlib
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import IO

from utils.client.storage import Receiver
from utils.errors import InvalidArgument, Refused, TransferFailed
from utils.handler.call import Call
from utils.transfers.confinement import Confinement
from utils.transfers.source import Source

CHUNK_BYTES = 2**20


async def confinement_of(call: Call) -> Confinement:
    return Confinement.of(call.session.runtime.settings, await call.caller.roots())


def printable(path: str | Path) -> str:
    """A name for a message. Bytes that are not UTF-8 show as escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")


@contextlib.contextmanager
def as_transfer_failure(path: Path) -> Iterator[None]:
    """A local fault must not pass for a network one, which would be retried."""
    try:
        yield
    except OSError as error:
        where = printable(error.filename2 or error.filename or path)
        raise TransferFailed(f"{where}: {error.strerror}.", code="local_file_error") from None


def file_source(path: Path, name: str, argument: str) -> Source:
    with as_transfer_failure(path):
        if not path.is_file():
            problem = "is not a regular file" if path.exists() else "does not exist"
            raise InvalidArgument(argument, f"{path} {problem}")
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size

    async def chunks() -> AsyncIterator[bytes]:
        with as_transfer_failure(path), path.open("rb") as file:
            left = size
            while left:
                chunk = await asyncio.to_thread(file.read, min(CHUNK_BYTES, left))
                if not chunk:
                    raise TransferFailed(f"{path} shrank while it was read. Nothing was delivered.")
                left -= len(chunk)
                yield chunk

    return Source(name, size, chunks)


class Landing:
    """A download's destination. Bytes go to a temporary file, which is renamed once complete."""

    def __init__(self, call: Call, path: Path, overwrite: bool) -> None:
        self.call, self.path, self.overwrite, self.size = call, path, overwrite, 0
        with as_transfer_failure(path):
            if path.exists() and not path.is_file():
                raise InvalidArgument("local_file_path", f"{path} is not a regular file")
            if path.exists() and not overwrite:
                raise self._exists()

    def _exists(self) -> Refused:
        step = "Pass allow_overwrite=true to replace it, or choose another path."
        return Refused(f"{self.path} already exists.", code="file_exists", next_action=step)

    @contextlib.asynccontextmanager
    async def receiving(self) -> AsyncIterator[Receiver]:
        with as_transfer_failure(self.path):
            beside = next(folder for folder in self.path.parents if folder.exists())
            descriptor, name = tempfile.mkstemp(dir=beside, prefix=".alpacon-", suffix=".part")
        try:
            # Unbuffered, so that closing cannot fail a second time on a full disk.
            with os.fdopen(descriptor, "wb", buffering=0) as file:
                yield lambda chunks, size: self._write(file, chunks, size)
                with as_transfer_failure(self.path):
                    await asyncio.to_thread(os.fsync, descriptor)
            with as_transfer_failure(self.path):
                self._rename(Path(name))
        finally:
            Path(name).unlink(missing_ok=True)

    async def _write(self, file: IO[bytes], chunks: AsyncIterator[bytes], size: int | None) -> None:
        self.size = file.truncate(file.seek(0))
        async for chunk in chunks:
            self.size += len(chunk)
            with as_transfer_failure(self.path):
                while chunk:
                    chunk = chunk[file.write(chunk) :]
            await self.call.progress(f"Downloading {self.path.name}", self.size, size)

    def _rename(self, complete: Path) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            # Claiming the name first keeps a file that appeared during the download.
            self.path.touch(mode=0o600, exist_ok=False)
        except FileExistsError:
            if not self.overwrite:
                raise self._exists() from None
            shutil.copymode(self.path, complete)
        complete.replace(self.path)
