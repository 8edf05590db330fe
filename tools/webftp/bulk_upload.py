"""Several local files into one folder, each with an outcome of its own."""

import contextlib
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Unpack

from annotated_types import MaxLen, MinLen

from tools.alpacon import webftp
from tools.alpacon.files.archives import unpack_safely
from tools.alpacon.files.replace import CHEAP_TO_SEND_TWICE, UnsafeWrites, cannot_be_safe
from tools.alpacon.files.shell import NoCommands, Site, site_of
from tools.alpacon.params import ServerId
from tools.alpacon.paths import RemotePath
from tools.webftp.uploads import ASKS, confirm_secret_files, own_name
from utils.client.api import accepted
from utils.client.concurrency import map_concurrently
from utils.errors import BadReply, GatewayError, Held, InvalidArgument, Unfinished, UpstreamError
from utils.handler import DESTRUCTIVE, Call, Json, Result, mcp_tool_handler
from utils.handler.params import ActingAs
from utils.handler.waiting import wait_until
from utils.shaping.result import Status
from utils.shaping.rows import rows_of
from utils.transfers.folders import check_name, holds_secrets
from utils.transfers.local import confinement_of, file_source
from utils.transfers.source import Source

MAX_BULK_FILES = 100
_WORST_FIRST: Sequence[Status] = ("error", "pending_approval", "running", "success")


@dataclass
class _File:
    path: Path
    source: Source
    status: Status = "running"
    file_id: str | None = None
    failure: GatewayError | None = None

    def fail(self, failure: GatewayError) -> None:
        self.status, self.failure = "error", failure

    @property
    def exists_on_host(self) -> bool:
        return self.failure is not None and self.failure.code == "file_exists"

    def row(self) -> Json:
        return {
            "file": self.source.name,
            "status": self.status,
            "file_id": self.file_id,
            "size": self.source.size,
            "message": str(self.failure) if self.failure else None,
        }


@mcp_tool_handler(
    DESTRUCTIVE, mfa="webftp", writes_file=True, asks=ASKS, waits=True, local_files=True
)
async def webftp_bulk_upload(
    call: Call,
    server_id: ServerId,
    local_file_paths: Annotated[list[str], MinLen(1), MaxLen(MAX_BULK_FILES)],
    remote_directory: RemotePath,
    allow_overwrite: bool = False,
    unsafe_writes: UnsafeWrites = False,
    **who: Unpack[ActingAs],
) -> Result:
    """Upload several local files into one folder of a server, and report on each."""
    confinement, files = await confinement_of(call), []
    for text in local_file_paths:
        path = confinement.resolve(text, "local_file_paths")
        name = check_name(own_name(text), "local_file_paths")
        files.append(_File(path, file_source(path, name, "local_file_paths")))
    name, times = Counter(file.source.name for file in files).most_common(1)[0]
    if times > 1:
        raise InvalidArgument("local_file_paths", f"has two files named {name}: one would be lost")
    site = site_of(call, server_id, who)
    secret = [str(file.path) for file in files if holds_secrets(file.path, file.source.name)]
    await confirm_secret_files(site, secret, remote_directory)

    if allow_overwrite and not unsafe_writes:
        await _create_or_replace(site, remote_directory, files)
    else:
        await _upload(site, remote_directory, files, allow_overwrite)
    counts = Counter(file.status for file in files)
    return Result(
        [file.row() for file in files],
        status=next(status for status in _WORST_FIRST if counts[status]),
        total_files=len(files),
        successful_count=counts["success"],
        failed_count=counts["error"],
        **(call.operation.fields() if counts["running"] or counts["pending_approval"] else {}),
    )


async def _create_or_replace(site: Site, folder: str, files: list[_File]) -> None:
    # Creating a file takes no command, so that is tried first where it costs little.
    create_first = sum(file.source.size for file in files) <= CHEAP_TO_SEND_TWICE
    if create_first:
        await _upload(site, folder, files, overwrite=False)
        files = [file for file in files if file.exists_on_host]
    try:
        if files:
            await _replace(site, folder, files)
    except NoCommands as reason:
        if not create_first:
            await _upload(site, folder, files, overwrite=False)
        for file in files:
            if file.exists_on_host:
                file.fail(cannot_be_safe(reason))


async def _replace(site: Site, folder: str, files: list[_File]) -> None:
    entries = {file.source.name: file.path for file in files}
    try:
        said = await unpack_safely(site, folder.rstrip("/"), entries, overwrite=True, whole=False)
    except NoCommands:
        raise
    except GatewayError as error:
        waiting: Status = "pending_approval" if isinstance(error, Held) else "running"
        for file in files:
            file.file_id, file.failure = None, error
            file.status = waiting if isinstance(error, Held | Unfinished) else "error"
        return
    for file in files:
        file.status, file.file_id, file.failure = "success", None, None
        if file.source.name in said.after("refused"):
            file.fail(
                GatewayError(f"The host could not write it; it is as it was. {said.complaints}")
            )


async def _upload(site: Site, folder: str, files: list[_File], overwrite: bool) -> None:
    call = site.call
    reply = await call.api.post(
        "webftp/uploads/bulk/",
        path=posixpath.join(folder, ""),
        names=[file.source.name for file in files],
        allow_overwrite=overwrite,
        **site.body,
    )
    slots = [accepted(row) for row in rows_of(reply)]
    if len(slots) != len(files):
        raise BadReply("Alpacon did not give one upload for each file, so none was sent.")
    sizes = [file.source.size for file in files]

    async def store(index: int) -> None:
        file, slot = files[index], slots[index]
        file.file_id = slot["id"]
        try:
            url = slot.get("upload_url")
            await webftp.store(call, file.source, url, sum(sizes[:index]), sum(sizes))
        except GatewayError as error:
            file.fail(error)

    await map_concurrently(store, range(len(files)), 4)
    if stored := {str(file.file_id): file for file in files if not file.failure}:
        trigger = call.api.post("webftp/uploads/bulk-upload/", ids=[*stored])
        await webftp.trigger_delivery(call, [*stored], trigger)
        await _await_host(call, stored)


async def _await_host(call: Call, files: dict[str, _File]) -> None:
    waiting = {file_id: webftp.Delivery(call, file_id) for file_id in files}

    async def poll(file_id: str) -> None:
        status = await waiting[file_id].poll()
        if status["success"] is not None:
            del waiting[file_id]
            files[file_id].status = "success"
        if status["success"] is False:
            files[file_id].fail(webftp.host_refusal(status.get("message")))

    async def sweep() -> int:
        await map_concurrently(poll, [*waiting])
        return len(waiting)

    with contextlib.suppress(UpstreamError):
        await wait_until(
            call,
            sweep,
            lambda left: not left,
            lambda left: f"Waiting for {left} files",
            known=len(files),
        )
    for delivery in waiting.values():
        delivery.check_still_known()
