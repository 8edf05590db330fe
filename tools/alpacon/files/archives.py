"""Many files in one upload. The agent's own unpacking replaces whatever is there, as root."""

import asyncio
import contextlib
import posixpath
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path

from tools.alpacon import webftp
from tools.alpacon.files import scripts
from tools.alpacon.files.direct import DirectShell, StageHeld
from tools.alpacon.files.replace import cannot_be_safe, check_outcome, through_stage, turn_at
from tools.alpacon.files.shell import NoCommands, Said, Site
from utils.errors import Refused, TransferFailed
from utils.transfers.folders import pack_tar, pack_zip
from utils.transfers.local import file_source
from utils.transfers.source import Source

Entries = Mapping[str, Path]
MOST_NAMED = 50


def some_of(names: Sequence[str]) -> list[str] | None:
    more = [f"and {len(names) - MOST_NAMED:,} more"] if len(names) > MOST_NAMED else []
    return [*names[:MOST_NAMED], *more] or None


@contextlib.asynccontextmanager
async def _packed(pack: Callable[[Entries, Path], None], entries: Entries) -> AsyncIterator[Source]:
    with tempfile.TemporaryDirectory(prefix="alpacon-") as scratch:
        archive = Path(scratch, "archive")
        await asyncio.to_thread(pack, entries, archive)
        # The agent deletes a zip afterwards, so its name must not be one that is in use.
        yield file_source(archive, f"{Path(scratch).name}.zip", "local_file_path")


async def unpack_safely(
    site: Site, folder: str, entries: Entries, *, overwrite: bool, whole: bool
) -> Said:
    """Each file ends as new or as it was. The result's `refused` reports name the latter."""

    def script_for(stage: str, wanted: str) -> scripts.Script:
        return scripts.unpack(folder, stage, wanted, overwrite=overwrite, whole=whole)

    async with _packed(pack_tar, entries) as source, turn_at(site, folder):
        said = await through_stage(site, DirectShell(site), folder, source, script_for)
    if said.last == "taken":
        raise Refused(
            f"{folder} already has some of these files. Nothing was written.",
            code="file_exists",
            next_action="Pass allow_overwrite=true to replace them.",
            existing=some_of(sorted(said.after("exists"))),
        )
    if said.last == "done" and not said.is_whole:  # a refusal may be among what was lost
        said = Said(said.text.partition(f"{scripts.MARK}done")[0])
    check_outcome(said)
    return said


async def _unzip(site: Site, folder: str, local: Path, entries: Entries, overwrite: bool) -> str:
    parent, name = posixpath.split(folder)
    inside = {name: local} | {f"{name}/{entry}": path for entry, path in entries.items()}
    async with _packed(pack_zip, inside) as source:
        body = {"path": posixpath.join(parent, ""), "allow_overwrite": overwrite, **site.body}
        return await webftp.upload(site.call, source, allow_unzip=True, **body)


async def _is_absent(site: Site, folder: str) -> bool:
    """Without commands, only a download can tell. Its bytes are not fetched."""
    call, handle = site.call, site.call.operation.handle
    try:
        download = await webftp.request_download(call, folder, "folder", **site.body)
        await webftp.staged_url(call, download, "Nothing was written. Make the same call again.")
    except TransferFailed as refusal:
        return webftp.says_missing(refusal)
    finally:
        call.operation.handle = handle
    return False


async def put_folder(
    site: Site, folder: str, local: Path, entries: Entries, *, overwrite: bool, unsafe: bool
) -> str | None:
    """Returns the transfer's id, if the agent unpacked it."""
    if unsafe and overwrite:
        return await _unzip(site, folder, local, entries, overwrite)
    try:
        said = await unpack_safely(site, folder, entries, overwrite=overwrite, whole=True)
    except (NoCommands, StageHeld) as reason:
        if await _is_absent(site, folder):
            return await _unzip(site, folder, local, entries, False)
        if isinstance(reason, StageHeld):
            raise
        if overwrite:
            raise cannot_be_safe(reason) from None
        raise Refused(
            f"{folder} may exist, and only a command can spare its files. {reason.message}",
            code="file_exists",
            next_action="Choose a new folder, or pass allow_overwrite and unsafe_writes.",
        ) from None
    if refused := said.after("refused"):
        raise TransferFailed(
            f"The host could not write {len(refused)} of the files, which are as they were. The "
            f"others were written. {said.complaints}",
            code="files_refused",
            not_written=some_of(refused),
        )
    return None
