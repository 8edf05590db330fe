"""Alpacon's WebFTP steps. Success means that the host has confirmed."""

import asyncio
import contextlib
import posixpath
import re
from collections.abc import AsyncIterator, Awaitable
from typing import Any, Literal

from tools.alpacon.verdicts import has_ended, verdict_on
from utils.client.api import Api, accepted
from utils.client.storage import Receiver, get_object, put_object, storage_url
from utils.errors import (
    ApiError,
    OutcomeUnknown,
    TooLarge,
    TransferFailed,
    Unfinished,
    Unreachable,
    UpstreamError,
)
from utils.handler.budget import large_text
from utils.handler.call import Call
from utils.handler.operation import Handle
from utils.handler.waiting import wait_until
from utils.shaping.rows import dig
from utils.shaping.values import Json
from utils.transfers.source import Source

Direction = Literal["upload", "download"]

_MISSING = re.compile(r"no such file|cannot find|not found", re.IGNORECASE)
_GREW = re.compile(r"ContentLength=\d+ with Body length")
_STORAGE_REFUSED = "permission to read on the directory"
_SMALL_BYTES = 2**20


def file_name(remote_path: str) -> str:
    return posixpath.basename(remote_path.rstrip("/")) or "root"


def download_name(remote_path: str, kind: str) -> str:
    return f"{file_name(remote_path)}.zip" if kind == "folder" else file_name(remote_path)


def host_refusal(said: Any, switch: str = "allow_overwrite") -> TransferFailed:
    reason = str(said or "no reason was given").strip()[:500]
    if "already exists" in reason:
        step = f"The file on the host is unchanged. Pass {switch}=true to replace it."
        return TransferFailed(f"The host refused: {reason}", code="file_exists", next_action=step)
    if _GREW.search(reason):
        return TransferFailed(
            "The file changed size while the host was handing it over.",
            code="file_growing",
            next_action="Try again, or use read_remote_file with tail or grep.",
        )
    if _STORAGE_REFUSED in reason:  # the agent says this of every refusal by storage
        return TransferFailed(
            "Storage refused the host's copy. That always happens with an empty file, and does "
            "not mean that the file is missing.",
            code="empty_or_refused",
            next_action="list_remote_files gives its size.",
        )
    step = "Check the path, and that the account (username) may use it."
    return TransferFailed(f"The host refused: {reason}", next_action=step)


def says_missing(refusal: TransferFailed) -> bool:
    return refusal.code == "transfer_failed" and bool(_MISSING.search(refusal.message))


async def transfer_status(api: Api, direction: Direction, transfer_id: str) -> Json:
    """`success` is None while the transfer runs."""
    try:
        status = await api.record(f"webftp/{direction}s/{transfer_id}/status/")
    except ApiError as error:
        if error.code != "webftp_transfer_in_progress":
            raise
        status = {}
    return status | {"success": status["success"] if type(status.get("success")) is bool else None}


async def _await_download(call: Call, transfer_id: str) -> Json:
    return await wait_until(
        call,
        lambda: transfer_status(call.api, "download", transfer_id),
        lambda status: status["success"] is not None,
        lambda status: "Waiting for the host to confirm the download",
    )


async def store(call: Call, source: Source, url: Any, before: int = 0, total: int = 0) -> None:
    async def reported() -> AsyncIterator[bytes]:
        sent = before
        async for chunk in source.chunks():
            yield chunk
            sent += len(chunk)
            await call.progress(f"Uploading {source.name}", sent, total or source.size)

    await put_object(call.api, url, source.size, reported)


async def trigger_delivery(call: Call, ids: str | list[str], trigger: Awaitable[Any]) -> None:
    resume = "Do not upload again: ask webftp_check_status(file_id, transfer_type='upload')."
    call.operation.accept(Handle("file_id" if isinstance(ids, str) else "file_ids", ids, resume))
    try:
        await trigger
    except (ApiError, Unreachable) as refusal:
        # The host was never told, so the transfer would show as running for ever.
        call.operation.forget()
        refusal.message += " Nothing reached the host, so the upload may be made again."
        raise


class Delivery:
    """Asks after an upload that the host has been told to fetch."""

    def __init__(self, call: Call, transfer_id: str) -> None:
        self._call, self._id = call, transfer_id
        self.status: Json = {"success": None}
        self._failure: UpstreamError | None = None

    async def poll(self) -> Json:
        try:
            self.status = await transfer_status(self._call.api, "upload", self._id)
        except UpstreamError as failure:
            self._failure = failure
            raise
        self._failure = None
        return self.status

    def check_still_known(self) -> None:
        """A failed poll must not say "nothing was sent": the upload was."""
        if self.status["success"] is None and self._failure:
            raise OutcomeUnknown(
                "The host was told to fetch the upload, and then Alpacon could not be asked how "
                f"it ended ({self._failure.code})."
            )


async def upload(call: Call, source: Source, switch: str = "allow_overwrite", **body: Any) -> str:
    """Put one file on a host and return the transfer's id. `switch` names the way to overwrite.

    A failed upload deletes its target: to replace a file, use tools.alpacon.files.replace.
    """
    await call.session.identity.require_mfa(call.api.target, "webftp")
    created = accepted(await call.api.post("webftp/uploads/", name=source.name, **body))
    file_id = str(created["id"])
    call.operation.accept(Handle("file_id", file_id))
    await store(call, source, created.get("upload_url"))
    await trigger_delivery(call, file_id, call.api.trigger(f"webftp/uploads/{file_id}/upload/"))
    delivery = Delivery(call, file_id)
    with contextlib.suppress(UpstreamError):
        await wait_until(
            call,
            delivery.poll,
            lambda status: status["success"] is not None,
            lambda status: "Waiting for the host to confirm the upload",
        )
    delivery.check_still_known()
    if delivery.status["success"] is None:
        raise Unfinished("The host has not confirmed the upload yet.")
    call.operation.settle()
    if not delivery.status["success"]:
        raise host_refusal(delivery.status.get("message"), switch)
    return file_id


async def request_download(call: Call, remote_path: str, kind: str = "file", **body: Any) -> Json:
    await call.session.identity.require_mfa(call.api.target, "webftp")
    name = download_name(remote_path, kind)
    body |= {"path": remote_path, "name": name, "resource_type": kind}
    try:
        return accepted(await call.api.post("webftp/downloads/", **body))
    except Unreachable:  # it changes nothing, and one lost answer should not stop a whole run
        return accepted(await call.api.post("webftp/downloads/", **body))


async def staged_url(call: Call, download: Json, resume: str) -> str:
    """Wait until the host has put the file in storage: the URL exists before the object."""
    call.operation.accept(Handle("file_id", download["id"], resume))
    url = download.get("download_url")
    command = await _await_staging(call, download)
    if command is None or (has_ended(command) and not url):
        status = await _await_download(call, download["id"])
        url, succeeded = url or status.get("download_url"), status["success"]
        reason = status.get("message")
    else:
        verdict = verdict_on(command)
        succeeded = verdict.status == "success" if has_ended(command) else None
        reason = command.get("result") or verdict.next_action
    if succeeded is None:
        raise Unfinished("The host has not staged the file yet.")
    if not succeeded:
        call.operation.settle()
        raise host_refusal(reason)
    return storage_url(url)


async def _await_staging(call: Call, download: Json) -> Json | None:
    """The host's staging command, or None where it cannot be read."""
    command_id = dig(download, "command", "id") or download.get("command")
    if not isinstance(command_id, str):
        return None
    try:
        return await wait_until(
            call,
            lambda: call.api.record(f"events/commands/{command_id}/"),
            has_ended,
            lambda command: "Waiting for the host to stage the file",
            known={},
        )
    except ApiError as error:
        if error.status not in (403, 404):  # a token may have file scopes alone
            raise
        return None


async def fetch(call: Call, download: Json, resume: str, receive: Receiver) -> None:
    url = await staged_url(call, download, resume)
    # The host has usually reported by now, so asking alongside saves a round trip.
    asking = asyncio.ensure_future(transfer_status(call.api, "download", download["id"]))
    try:
        await get_object(call.api, url, receive)
        status = await asking
    finally:
        if not asking.cancel() and not asking.cancelled():
            asking.exception()  # the failure of the transfer itself says more
    if status["success"] is None:
        status = await _await_download(call, download["id"])
    call.operation.forget()
    if status["success"] is False:
        raise host_refusal(status.get("message"))


@contextlib.asynccontextmanager
async def downloaded(
    call: Call, remote_path: str, limit: int, advice: str, **body: Any
) -> AsyncIterator[bytes]:
    """A host's file in memory, within the budget for large texts while the block lasts.

    `advice` says what to do about one over `limit` bytes.
    """
    pieces: list[bytes] = []
    too_large = TooLarge(f"The file is over the limit of {limit:,} bytes.", next_action=advice)
    has_room = False

    async def receive(chunks: AsyncIterator[bytes], size: int | None) -> None:
        nonlocal has_room
        pieces.clear()
        received = 0
        async for chunk in chunks:
            received += len(chunk)
            if max(received, size or 0) > limit:
                call.operation.forget()
                raise too_large
            if max(received, size or 0) > _SMALL_BYTES and not has_room:
                await claims.enter_async_context(large_text(call, size or limit))
                has_room = True
            pieces.append(chunk)

    async with contextlib.AsyncExitStack() as claims:
        download = await request_download(call, remote_path, **body)
        resume = "Nothing was changed or run. Make the same call again."
        await fetch(call, download, resume, receive)
        content = await asyncio.to_thread(b"".join, pieces) if has_room else b"".join(pieces)
        pieces.clear()
        yield content
