"""Downloads: saved locally, or as a link in remote mode."""

import asyncio
import posixpath
import zipfile
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Literal, Unpack

from annotated_types import MaxLen, MinLen

from tools.alpacon import webftp
from tools.alpacon.files.contents import is_empty
from tools.alpacon.files.shell import site_of
from tools.alpacon.params import ServerId
from tools.alpacon.paths import RemotePath
from utils.client.api import accepted
from utils.errors import InvalidArgument, TransferFailed
from utils.handler import DESTRUCTIVE, Call, Json, Result, mcp_tool_handler
from utils.handler.params import ActingAs, Id
from utils.transfers.local import Landing, confinement_of

Resume = Annotated[Id, "From a running result, to finish that download"]
_RESUME = "Make the same call again with this file_id to finish the download."


async def _download(
    call: Call, file_id: str | None, request: Callable[[], Awaitable[Json]]
) -> Json:
    if file_id is None:
        return await request()
    return await call.api.record(f"webftp/downloads/{file_id}/") | {"id": file_id}


async def _save(
    call: Call,
    local_file_path: str,
    name: str,
    overwrite: bool,
    file_id: str | None,
    request: Callable[[], Awaitable[Json]],
    is_empty_file: Callable[[], Awaitable[bool]] | None = None,
) -> Json:
    confinement = await confinement_of(call)
    path = confinement.resolve(local_file_path, "local_file_path")
    if path.is_dir() or local_file_path.strip().strip('"').endswith(("/", "\\")):
        path = confinement.check(path / name)
    landing = Landing(call, path, overwrite)
    async with landing.receiving() as receive:
        try:
            await webftp.fetch(call, await _download(call, file_id, request), _RESUME, receive)
        except TransferFailed as refusal:
            # The agent cannot hand over an empty file, so a command confirms one.
            if not (refusal.code == "empty_or_refused" and is_empty_file and await is_empty_file()):
                raise
    return {"local_file_path": str(landing.path), "file_size": landing.size}


@mcp_tool_handler(DESTRUCTIVE, mfa="webftp", waits=True, reveals=["download_url"])
async def webftp_download_file(
    call: Call,
    server_id: ServerId,
    remote_file_path: RemotePath,
    local_file_path: Annotated[str, "A file or folder. Unused in remote mode"] | None = None,
    resource_type: Annotated[Literal["file", "folder"], "A folder arrives as a zip"] = "file",
    allow_overwrite: bool = False,
    file_id: Resume | None = None,
    **who: Unpack[ActingAs],
) -> Json:
    """Save a server's file or folder locally; in remote mode, get a link to it. To look at text,
    use read_remote_file.
    """

    site = site_of(call, server_id, who)

    def request() -> Awaitable[Json]:
        return webftp.request_download(call, remote_file_path, resource_type, **site.body)

    if call.session.view.remote:
        download = await _download(call, file_id, request)
        url = await webftp.staged_url(call, download, _RESUME)
        return {"download_url": url, "expires_at": download.get("expires_at")}
    if local_file_path is None:
        raise InvalidArgument("local_file_path", "is required")
    name = webftp.download_name(remote_file_path, resource_type)
    is_empty_file = partial(is_empty, site, remote_file_path) if resource_type == "file" else None
    saved = await _save(
        call, local_file_path, name, allow_overwrite, file_id, request, is_empty_file
    )
    entries = await asyncio.to_thread(_entries, saved["local_file_path"]) if is_empty_file else None
    if entries and all(entry.startswith(f"{name}/") for entry in entries):
        call.notes["note"] = "The path names a folder, so what was saved is a zip of it."
    return saved


@mcp_tool_handler(DESTRUCTIVE, mfa="webftp", waits=True, local_files=True)
async def webftp_bulk_download(
    call: Call,
    server_id: ServerId,
    remote_paths: Annotated[list[RemotePath], MinLen(1), MaxLen(1000), "All in one folder"],
    local_file_path: str,
    allow_overwrite: bool = False,
    file_id: Resume | None = None,
    **who: Unpack[ActingAs],
) -> Result:
    """Save several files of a server as one local zip, and list what it holds."""
    parent, *others = {posixpath.dirname(path.rstrip("/")) for path in remote_paths}
    if others:
        raise InvalidArgument("remote_paths", "must all be in one folder")

    async def request() -> Json:
        body = {"path": remote_paths, **site_of(call, server_id, who).body}
        return accepted(await call.api.post("webftp/downloads/bulk/", **body))

    name = webftp.download_name(parent, "folder")
    try:
        saved = await _save(call, local_file_path, name, allow_overwrite, file_id, request)
    except TransferFailed as refusal:
        if refusal.code == "transfer_failed":
            refusal.next_action = "One such file fails them all, so none was saved. Leave it out."
        raise
    files = await asyncio.to_thread(_contents, saved["local_file_path"], parent, remote_paths)
    missing = [file["file"] for file in files or () if file["status"] == "missing"]
    if missing:
        message = f"The zip was saved, but it lacks {len(missing)} of the files."
        return Result(
            saved | {"files": files}, status="error", error_code="files_missing", message=message
        )
    return Result(saved | {"files": files})


def _entries(archive: str) -> list[str] | None:
    """The names in a zip; None if it cannot be read as one."""
    try:
        with zipfile.ZipFile(archive) as packed:
            return [name.removeprefix("./").lstrip("/") for name in packed.namelist()]
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return None


def _contents(archive: str, parent: str, remote_paths: list[str]) -> list[Json] | None:
    """Which of the files asked for are in the zip."""
    if (entries := _entries(archive)) is None:
        return None
    names = [webftp.file_name(path) for path in remote_paths]
    tops = {entry.partition("/")[0] for entry in entries}
    if tops.isdisjoint(names):  # the agent may have kept the folder's path in the zip
        inside = (entry.removeprefix(f"{parent.strip('/')}/") for entry in entries)
        tops = {entry.partition("/")[0] for entry in inside}
    return [{"file": name, "status": "success" if name in tops else "missing"} for name in names]
