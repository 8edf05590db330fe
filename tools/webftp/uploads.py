"""Uploads: a local file or folder, or given bytes."""

import asyncio
import base64
import posixpath
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Unpack

from tools.alpacon.files.archives import put_folder, some_of
from tools.alpacon.files.replace import UnsafeWrites, put_file
from tools.alpacon.files.shell import Site, site_of
from tools.alpacon.params import ServerId
from tools.alpacon.paths import RemotePath
from utils.errors import InvalidArgument
from utils.handler import DESTRUCTIVE, Call, Json, mcp_tool_handler
from utils.handler.confirmation import confirm, marked_off
from utils.handler.params import ActingAs
from utils.transfers.confinement import Confinement
from utils.transfers.folders import check_name, contents_of, holds_secrets
from utils.transfers.local import confinement_of, file_source
from utils.transfers.source import Source

ASKS = "before it sends a file that holds secrets"


async def confirm_secret_files(site: Site, names: Collection[str], destination: str) -> None:
    if names:
        where = f"{marked_off('To', destination)} on server {site.body['server']}."
        details = f"{marked_off('Files', ', '.join(names))} {where}"
        await confirm(site.call, "Upload local files that hold secrets", details, always=True)


async def _deliver(site: Site, source: Source, path: str, overwrite: bool, unsafe: bool) -> Json:
    file_id = await put_file(
        site, path, source, overwrite=overwrite, unsafe=unsafe, switch="allow_overwrite"
    )
    full_path = path + source.name if path.endswith("/") else path
    return {"file_id": file_id, "remote_file_path": full_path, "file_size": source.size}


@mcp_tool_handler(
    DESTRUCTIVE, mfa="webftp", writes_file=True, asks=ASKS, waits=True, local_files=True
)
async def webftp_upload_file(
    call: Call,
    server_id: ServerId,
    local_file_path: Annotated[str, "A file or a folder"],
    remote_file_path: Annotated[RemotePath, "Full new path; ending in / keeps the local name"],
    allow_overwrite: bool = False,
    unsafe_writes: UnsafeWrites = False,
    include_secrets: Annotated[bool, "Send a folder's .env and keys; a person confirms"] = False,
    **who: Unpack[ActingAs],
) -> Json:
    """Upload a local file or folder to a server. Success means that the host has confirmed it."""
    confinement = await confinement_of(call)
    local = confinement.resolve(local_file_path, "local_file_path")
    name = check_name(posixpath.basename(remote_file_path) or local.name, "local_file_path")
    site = site_of(call, server_id, who)
    if not local.is_dir():
        source = file_source(local, name, "local_file_path")
        secret = [str(local)] if holds_secrets(local, own_name(local_file_path)) else []
        await confirm_secret_files(site, secret, remote_file_path)
        return await _deliver(site, source, remote_file_path, allow_overwrite, unsafe_writes)

    folder = posixpath.join(posixpath.dirname(remote_file_path), name)
    entries, notes = await _entries(site, local, folder, confinement, include_secrets)
    file_id = await put_folder(
        site, folder, local, entries, overwrite=allow_overwrite, unsafe=unsafe_writes
    )
    sizes = [path.stat().st_size for path in entries.values() if path.is_file()]
    sent = {"files": len(sizes), "file_size": sum(sizes)}
    return {"file_id": file_id, "remote_file_path": folder, **sent, **notes}


def own_name(local_path: str) -> str:
    """As the caller wrote it: a link keeps its own name, not its target's."""
    return Path(local_path.strip(' "').replace("\\", "/")).name


async def _entries(
    site: Site, local: Path, folder: str, confinement: Confinement, include_secrets: bool
) -> tuple[dict[str, Path], Json]:
    contents = await asyncio.to_thread(contents_of, local, confinement)
    notes: Json = {"left_out": some_of(contents.left_out)}
    if include_secrets:
        await confirm_secret_files(site, contents.secret, folder)
        return contents.plain | contents.secret, notes
    if contents.secret:
        notes["left_out"] = some_of([*contents.secret, *contents.left_out])
        notes["note"] = "Files that hold secrets were left out. include_secrets=true asks a person."
    return contents.plain, notes


@mcp_tool_handler(DESTRUCTIVE, mfa="webftp", writes_file=True, waits=True)
async def webftp_upload_content(
    call: Call,
    server_id: ServerId,
    file_content: Annotated[str, "Base64; over HTTP, about 3 MiB at most"],
    remote_file_path: RemotePath,
    file_name: Annotated[str, "Default: the path's last part"] = "",
    allow_overwrite: bool = False,
    unsafe_writes: UnsafeWrites = False,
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
    site = site_of(call, server_id, who)
    source = Source.of_bytes(name, content)
    return await _deliver(site, source, remote_file_path, allow_overwrite, unsafe_writes)
