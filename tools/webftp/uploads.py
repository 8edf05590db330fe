"""Uploads: a local file or folder, given bytes, or several files at once."""

import asyncio
import base64
import posixpath
import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Unpack

from annotated_types import MaxLen, MinLen

from tools.alpacon import webftp
from tools.alpacon.params import ServerId
from tools.alpacon.paths import RemotePath
from utils.client.api import accepted
from utils.client.concurrency import map_concurrently
from utils.errors import BadReply, GatewayError, InvalidArgument
from utils.handler import DESTRUCTIVE, Call, Json, Result, mcp_tool_handler
from utils.handler.params import ActingAs
from utils.handler.waiting import wait_until
from utils.shaping.result import Status
from utils.shaping.rows import rows_of
from utils.transfers.local import confinement_of, file_source, zip_folder
from utils.transfers.source import Source

MAX_BULK_FILES = 100


async def _deliver(call: Call, source: Source, path: str, **body: Any) -> Json:
    file_id = await webftp.upload(call, source, path=path, **body)
    full_path = path + source.name * path.endswith("/")
    return {"file_id": file_id, "remote_file_path": full_path, "file_size": source.size}


@mcp_tool_handler(
    DESTRUCTIVE,
    mfa="webftp",
    writes_file=True,
    waits=True,
    local_files=True,
    everyday=True,
    keywords="copy send put scp push directory",
)
async def webftp_upload_file(
    call: Call,
    server_id: ServerId,
    local_file_path: Annotated[str, "A file or a folder"],
    remote_file_path: Annotated[RemotePath, "Full new path; ending in / keeps the local name"],
    allow_overwrite: bool = False,
    **who: Unpack[ActingAs],
) -> Json:
    """Upload a local file or folder to a server. Success means that the host has confirmed it."""
    confinement = await confinement_of(call)
    local = confinement.resolve(local_file_path, "local_file_path")
    name = posixpath.basename(remote_file_path) or local.name
    body = {"server": server_id, "allow_overwrite": allow_overwrite, **call.acting_as(who)}
    if not local.is_dir():
        source = file_source(local, name, "local_file_path")
        return await _deliver(call, source, remote_file_path, **body)

    parent = posixpath.join(posixpath.dirname(remote_file_path), "")
    with tempfile.TemporaryDirectory(prefix="alpacon-") as scratch:
        archive = Path(scratch, "folder.zip").resolve()
        left_out = await asyncio.to_thread(zip_folder, local, name, archive, confinement)
        # The host deletes the archive afterwards, so its name must not be one that is in use.
        source = file_source(archive, f"{Path(scratch).name}.zip", "local_file_path")
        delivered = await _deliver(call, source, parent, allow_unzip=True, **body)
    return delivered | {"remote_file_path": parent + name, "left_out": left_out or None}


@mcp_tool_handler(
    DESTRUCTIVE, mfa="webftp", writes_file=True, waits=True, keywords="binary base64 send"
)
async def webftp_upload_content(
    call: Call,
    server_id: ServerId,
    file_content: Annotated[str, "Base64; over HTTP, about 3 MiB at most"],
    remote_file_path: RemotePath,
    file_name: Annotated[str, "Default: the path's last part"] = "",
    allow_overwrite: bool = False,
    **who: Unpack[ActingAs],
) -> Json:
    """Upload the given bytes as a file on a server. For text, prefer write_remote_file."""
    try:
        content = base64.b64decode("".join(file_content.split()), validate=True)
    except ValueError:
        raise InvalidArgument("file_content", "is not base64") from None
    name = file_name or posixpath.basename(remote_file_path)
    if name in ("", ".", "..") or set(name) & set("/\\\0"):
        raise InvalidArgument("file_name", "must be a plain name, or the path must end in one")
    body = {"server": server_id, "allow_overwrite": allow_overwrite, **call.acting_as(who)}
    return await _deliver(call, Source.of_bytes(name, content), remote_file_path, **body)


@mcp_tool_handler(
    DESTRUCTIVE, mfa="webftp", writes_file=True, waits=True, local_files=True, keywords="copy many"
)
async def webftp_bulk_upload(
    call: Call,
    server_id: ServerId,
    local_file_paths: Annotated[list[str], MinLen(1), MaxLen(MAX_BULK_FILES)],
    remote_directory: RemotePath,
    allow_overwrite: bool = False,
    **who: Unpack[ActingAs],
) -> Result:
    """Upload several local files into one folder of a server, and report on each."""
    confinement = await confinement_of(call)
    paths = [confinement.resolve(path, "local_file_paths") for path in local_file_paths]
    # A link keeps its own name, not its target's.
    names = [Path(text.strip(' "').replace("\\", "/")).name for text in local_file_paths]
    sources = [file_source(*pair, "local_file_paths") for pair in zip(paths, names, strict=True)]
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise InvalidArgument("local_file_paths", f"has two files named {name}: one would be lost")

    reply = await call.api.post(
        "webftp/uploads/bulk/",
        server=server_id,
        path=posixpath.join(remote_directory, ""),
        names=names,
        allow_overwrite=allow_overwrite,
        **call.acting_as(who),
    )
    slots = [accepted(row) for row in rows_of(reply)]
    if len(slots) != len(sources):
        raise BadReply("Alpacon did not give one upload for each file, so none was sent.")
    files = [
        {"file": source.name, "status": "running", "file_id": slot["id"], "size": source.size}
        for source, slot in zip(sources, slots, strict=True)
    ]

    async def put(index: int) -> None:
        before, total = (sum(s.size for s in part) for part in (sources[:index], sources))
        try:
            await webftp.store(call, sources[index], slots[index].get("upload_url"), before, total)
        except GatewayError as error:
            files[index] |= {"status": "error", "message": str(error)}

    await map_concurrently(put, range(len(files)), 4)
    if stored := _running(files):
        ids = [file["file_id"] for file in stored]
        webftp.expect_delivery(call, ids)
        await call.api.post("webftp/uploads/bulk-upload/", ids=ids)
        await _await_host(call, files)
    counts = Counter(file["status"] for file in files)
    status: Status = "error" if counts["error"] else "running" if counts["running"] else "success"
    return Result(
        files,
        status=status,
        total_files=len(files),
        successful_count=counts["success"],
        failed_count=counts["error"],
        resume=call.operation.fields()["resume"] if counts["running"] else None,
    )


def _running(files: list[Json]) -> list[Json]:
    return [file for file in files if file["status"] == "running"]


async def _await_host(call: Call, files: list[Json]) -> None:
    async def poll(file: Json) -> None:
        status = await webftp.transfer_status(call.api, "upload", file["file_id"])
        if status["success"]:
            file["status"] = "success"
        elif status["success"] is False:
            file |= {"status": "error", "message": str(webftp.host_refusal(status.get("message")))}

    async def sweep() -> int:
        await map_concurrently(poll, _running(files))
        return len(_running(files))

    await wait_until(
        call,
        sweep,
        lambda left: not left,
        lambda left: f"Waiting for {left} files",
        known=len(files),
    )
