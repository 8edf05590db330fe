"""Downloads: saved locally, or as a link in remote mode."""

import posixpath
import zipfile
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal, Unpack

from annotated_types import MaxLen, MinLen

from tools.alpacon import webftp
from tools.alpacon.params import ServerId
from tools.alpacon.paths import RemotePath
from utils.client.api import accepted
from utils.errors import InvalidArgument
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
    overwrite: bool,
    file_id: str | None,
    request: Callable[[], Awaitable[Json]],
) -> Json:
    confinement = await confinement_of(call)
    landing = Landing(call, confinement.resolve(local_file_path, "local_file_path"), overwrite)
    async with landing.receiving() as receive:
        await webftp.fetch(call, await _download(call, file_id, request), _RESUME, receive)
    return {"local_file_path": str(landing.path), "file_size": landing.size}


@mcp_tool_handler(
    DESTRUCTIVE,
    mfa="webftp",
    waits=True,
    reveals=["download_url"],
    everyday=True,
    keywords="copy fetch scp pull save directory backup",
)
async def webftp_download_file(
    call: Call,
    server_id: ServerId,
    remote_file_path: RemotePath,
    local_file_path: Annotated[str, "Where to save it. Unused in remote mode"] | None = None,
    resource_type: Annotated[Literal["file", "folder"], "A folder arrives as a zip"] = "file",
    allow_overwrite: bool = False,
    file_id: Resume | None = None,
    **who: Unpack[ActingAs],
) -> Json:
    """Save a server's file or folder locally; in remote mode, get a link to it. To look at text,
    use read_remote_file.
    """

    def request() -> Awaitable[Json]:
        body = {"server": server_id, **call.acting_as(who)}
        return webftp.request_download(call, remote_file_path, resource_type, **body)

    if call.session.view.remote:
        download = await _download(call, file_id, request)
        url = await webftp.staged_url(call, download, _RESUME)
        return {"download_url": url, "expires_at": download.get("expires_at")}
    if local_file_path is None:
        raise InvalidArgument("local_file_path", "is required")
    return await _save(call, local_file_path, allow_overwrite, file_id, request)


@mcp_tool_handler(DESTRUCTIVE, mfa="webftp", waits=True, local_files=True, keywords="copy many")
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
    if len({posixpath.dirname(path.rstrip("/")) for path in remote_paths}) > 1:
        raise InvalidArgument("remote_paths", "must all be in one folder")

    async def request() -> Json:
        body = {"server": server_id, "path": remote_paths, **call.acting_as(who)}
        return accepted(await call.api.post("webftp/downloads/bulk/", **body))

    saved = await _save(call, local_file_path, allow_overwrite, file_id, request)
    files = _contents(saved["local_file_path"], remote_paths)
    missing = [file["file"] for file in files or () if file["status"] == "missing"]
    if missing:
        message = f"The zip was saved, but it lacks {len(missing)} of the files."
        return Result(
            saved | {"files": files}, status="error", error_code="files_missing", message=message
        )
    return Result(saved | {"files": files})


def _contents(archive: str, remote_paths: list[str]) -> list[Json] | None:
    """Which of the files asked for are in the zip; None if it cannot be read as one."""
    try:
        with zipfile.ZipFile(archive) as packed:
            parts = {part for name in packed.namelist() for part in name.split("/")}
    except (zipfile.BadZipFile, OSError):
        return None
    names = map(webftp.file_name, remote_paths)
    return [{"file": name, "status": "success" if name in parts else "missing"} for name in names]
