"""A host's whole file. A transfer brings it, since a command's output is kept in the history."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from tools.alpacon import webftp
from tools.alpacon.files import scripts
from tools.alpacon.files.shell import NoCommands, Said, Site, ask
from tools.alpacon.paths import is_windows
from utils.errors import BadReply, GatewayError, TransferFailed, Unfinished

MAX_EDIT_BYTES = 4 * 2**20
_TRIES_WHILE_IT_GROWS = 3
_UNREADABLE = {
    "not_a_file": "The path names a folder or a device.",
    "unreadable": "Permission denied to this account.",
}


def check_read(said: Said) -> None:
    """Return only if a reading script ran to its end, and all of its output came."""
    if said.last in ("unreachable", *_UNREADABLE):
        raise TransferFailed(
            f"The host refused: {_UNREADABLE.get(said.last) or said.complaints.lower()}",
            next_action="Check the path, and that the account (username) may use it.",
        )
    if not said.is_whole:
        raise BadReply(
            "The host's answer did not arrive whole.",
            code="output_incomplete",
            next_action="Nothing was changed. Make the same call again.",
        )


@dataclass(frozen=True)
class Digest:
    sha256: str
    size: int
    mode: str
    owner: str


def digest_in(said: Said) -> Digest:
    check_read(said)
    match said.after("file")[0].split():
        case [size, mode, owner, checksum, *_] if size.isdecimal():
            return Digest(checksum, int(size), mode, owner)
    raise NoCommands(f"The host could not take a checksum: {said.complaints}")


async def is_empty(site: Site, path: str) -> bool:
    with contextlib.suppress(NoCommands, Unfinished):
        return not is_windows(path) and digest_in(await ask(site, scripts.digest(path))).size == 0
    return False


@contextlib.asynccontextmanager
async def whole_file(
    site: Site, path: str, limit: int, advice: str, tries: int = _TRIES_WHILE_IT_GROWS
) -> AsyncIterator[bytes]:
    """The file's bytes. The agent cannot hand over an empty file, so a command confirms one."""
    async with contextlib.AsyncExitStack() as held:
        for tries_left in reversed(range(tries)):
            try:
                download = webftp.downloaded(site.call, path, limit, advice, **site.body)
                content = await held.enter_async_context(download)
                break
            except TransferFailed as refusal:
                site.call.operation.forget()
                if refusal.code == "empty_or_refused" and await is_empty(site, path):
                    content = b""
                    break
                if refusal.code != "file_growing" or not tries_left:
                    raise
        yield content


def is_missing(error: GatewayError) -> bool:
    return isinstance(error, TransferFailed) and webftp.says_missing(error)


async def current_bytes(site: Site, path: str) -> bytes | None:
    """A file that is to be edited or compared. None if there is none."""
    try:
        async with whole_file(site, path, MAX_EDIT_BYTES, "Transfer the file instead.") as content:
            return content
    except TransferFailed as refusal:
        if is_missing(refusal):
            return None
        raise
