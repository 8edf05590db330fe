"""Alpacon's WebFTP steps. Success means that the host has confirmed."""

import posixpath
from collections.abc import AsyncIterator
from typing import Any, Literal

from tools.alpacon.verdicts import has_ended, verdict_on
from utils.client.api import Api, accepted
from utils.client.concurrency import together
from utils.client.storage import Receiver, get_object, put_object, storage_url
from utils.errors import ApiError, TooLarge, TransferFailed, Unfinished
from utils.handler.call import Call
from utils.handler.operation import Handle
from utils.handler.waiting import wait_until
from utils.shaping.rows import dig
from utils.shaping.values import Json
from utils.transfers.source import Source

Direction = Literal["upload", "download"]


def file_name(remote_path: str) -> str:
    return posixpath.basename(remote_path.rstrip("/")) or "root"


def host_refusal(said: Any, switch: str = "allow_overwrite") -> TransferFailed:
    reason = str(said or "no reason was given").strip()[:500]
    if "already exists" in reason:
        step = f"The file on the host is unchanged. Pass {switch}=true to replace it."
        return TransferFailed(f"The host refused: {reason}", code="file_exists", next_action=step)
    step = "Check the path, and that the account (username) may use it."
    return TransferFailed(f"The host refused: {reason}", next_action=step)


async def transfer_status(api: Api, direction: Direction, transfer_id: str) -> Json:
    """`success` is None while the transfer runs."""
    try:
        status = await api.record(f"webftp/{direction}s/{transfer_id}/status/")
    except ApiError as error:
        if error.code != "webftp_transfer_in_progress":
            raise
        status = {}
    return status | {"success": status["success"] if type(status.get("success")) is bool else None}


async def _await_status(call: Call, direction: Direction, transfer_id: str) -> Json:
    return await wait_until(
        call,
        lambda: transfer_status(call.api, direction, transfer_id),
        lambda status: status["success"] is not None,
        lambda status: f"Waiting for the host to confirm the {direction}",
    )


async def store(call: Call, source: Source, url: Any, before: int = 0, total: int = 0) -> None:
    async def reported() -> AsyncIterator[bytes]:
        sent = before
        async for chunk in source.chunks():
            yield chunk
            sent += len(chunk)
            await call.progress(f"Uploading {source.name}", sent, total or source.size)

    await put_object(call.api, url, source.size, reported)


def expect_delivery(call: Call, ids: str | list[str]) -> None:
    resume = "Do not upload again: ask webftp_check_status(file_id, transfer_type='upload')."
    call.operation.accept(Handle("file_id" if isinstance(ids, str) else "file_ids", ids, resume))


async def upload(call: Call, source: Source, switch: str = "allow_overwrite", **body: Any) -> str:
    """Put one file on a host and return the transfer's id. `switch` names the way to overwrite."""
    await call.session.identity.require_mfa(call.api.target, "webftp")
    created = accepted(await call.api.post("webftp/uploads/", name=source.name, **body))
    call.operation.accept(Handle("file_id", created["id"]))
    await store(call, source, created.get("upload_url"))
    expect_delivery(call, created["id"])
    await call.api.trigger(f"webftp/uploads/{created['id']}/upload/")
    status = await _await_status(call, "upload", created["id"])
    if status["success"] is None:
        raise Unfinished("The host has not confirmed the upload yet.")
    call.operation.settle()
    if not status["success"]:
        raise host_refusal(status.get("message"), switch)
    return str(created["id"])


async def request_download(call: Call, remote_path: str, kind: str = "file", **body: Any) -> Json:
    await call.session.identity.require_mfa(call.api.target, "webftp")
    name = file_name(remote_path) + ".zip" * (kind == "folder")
    return accepted(
        await call.api.post(
            "webftp/downloads/", path=remote_path, name=name, resource_type=kind, **body
        )
    )


async def staged_url(call: Call, download: Json, resume: str) -> str:
    """Wait until the host has put the file in storage: the URL exists before the object."""
    call.operation.accept(Handle("file_id", download["id"], resume))
    url = download.get("download_url")
    command = await _await_staging(call, download)
    if command is None or (has_ended(command) and not url):
        status = await _await_status(call, "download", download["id"])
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
    _, status = await together(
        get_object(call.api, url, receive), transfer_status(call.api, "download", download["id"])
    )
    if status["success"] is None:
        status = await _await_status(call, "download", download["id"])
    call.operation.forget()
    if status["success"] is False:
        raise host_refusal(status.get("message"))


async def read_bytes(call: Call, remote_path: str, limit: int, advice: str, **body: Any) -> bytes:
    """A host's file in memory. `advice` says what to do about one over `limit` bytes."""
    parts: list[bytes] = []
    too_large = TooLarge(f"The file is over the limit of {limit:,} bytes.", next_action=advice)

    async def receive(chunks: AsyncIterator[bytes], size: int | None) -> None:
        parts.clear()
        received = 0
        async for chunk in chunks:
            received += len(chunk)
            if max(received, size or 0) > limit:
                call.operation.forget()
                raise too_large
            parts.append(chunk)

    download = await request_download(call, remote_path, **body)
    await fetch(call, download, "Nothing was changed or run. Make the same call again.", receive)
    return b"".join(parts)
