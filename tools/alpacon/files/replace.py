"""The one way in which a host's file is replaced: it ends as the new bytes or the old ones.

The agent's own upload cannot promise that. It writes in place, and deletes the target when the
write fails. So new bytes arrive elsewhere, and one command checks, swaps and validates.
"""

import asyncio
import base64
import contextlib
import hashlib
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated

from tools.alpacon import webftp
from tools.alpacon.files import scripts
from tools.alpacon.files.direct import DirectShell, StageHeld
from tools.alpacon.files.scripts import Script, Splice
from tools.alpacon.files.shell import (
    STAGE,
    SWAP,
    NoCommands,
    Said,
    Shell,
    Site,
    require_posix,
)
from utils.errors import GatewayError, OutcomeUnknown, Refused, TransferFailed, Unfinished
from utils.transfers.source import Source

UnsafeWrites = Annotated[bool, "Replace by plain upload; a failure deletes the file"]

MAX_SPLICE_BYTES = 24_000
"""A change up to this size travels with the command, and needs no upload."""
CHEAP_TO_SEND_TWICE = 2**20

_UNCHANGED = "The file is unchanged."
_CHECK_ACCOUNT = "Check the path, and that the account (username) may write it."
_READ_AGAIN = "Read it again, and redo the edit on what is there now."
_STOPS = {
    "changed": ("file_changed", "The file has changed or gone since it was read.", _READ_AGAIN),
    "already": ("already_written", "The file holds these bytes already.", ""),
    "overtaken": ("file_changed", "Another write to this path came first.", _READ_AGAIN),
    "not_a_file": ("not_a_file", "The path names a folder or a device.", "Name a file."),
    "not_writable": ("not_writable", "Permission denied to this account.", _CHECK_ACCOUNT),
    "not_written": ("write_failed", "The host could not write it.", _CHECK_ACCOUNT),
    "no_room": ("write_failed", "The host's temporary folder took no copy.", "Free some space."),
    "garbled": ("write_failed", "The new bytes did not reach the host whole.", "Try again."),
    "busy": ("host_busy", "Another write of the gateway's is still at work there.", "Try again."),
}

_turns: weakref.WeakValueDictionary[tuple[str, str], asyncio.Lock] = weakref.WeakValueDictionary()


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def turn_at(site: Site, path: str) -> asyncio.Lock:
    """Uploads of this process to one path take turns. Those of others meet on the host."""
    return _turns.setdefault((site.body["server"].lower(), path), asyncio.Lock())


def file_changed() -> Refused:
    code, reason, step = _STOPS["changed"]
    return Refused(f"{reason} Nothing was written.", code=code, next_action=step)


def cannot_be_safe(reason: GatewayError) -> Refused:
    return Refused(
        f"Replacing a file safely takes a command on the host. {reason.message} {_UNCHANGED}",
        code="unsafe_write",
        next_action="With the user's consent, unsafe_writes=true on write_remote_file or an upload "
        "sends a plain upload, which deletes the file if it fails.",
        **reason.details,
    )


def check_outcome(said: Said) -> None:
    """Return only if a writing script did all that it was to do."""
    if said.last == "done":
        return
    if said.last in _STOPS:
        code, reason, step = _STOPS[said.last]
        detail = f" It said: {said.complaints}" if said.complaints else ""
        raise TransferFailed(f"{reason} Nothing was written.{detail}", code=code, next_action=step)
    if said.last == "invalid":
        message = "validate failed, so the old file was put back."
        raise TransferFailed(message, code="validation_failed", output=said.validation or None)
    if said.last == "unsupported":
        raise NoCommands(f"The host lacks {said.after('unsupported')[0]}.")
    if said.last in ("damaged", "not_restored"):
        state = "failed part of the way" if said.last == "damaged" else "did not pass validate"
        raise TransferFailed(
            f"The write {state}, and the old bytes could not be put back. {said.complaints}",
            code="not_restored",
            next_action=f"Tell the user. The old bytes are in {said.after(said.last)[0]} there.",
            output=said.validation or None,
        )
    step = "Read the file before you write it again."
    if backup := next(reversed(said.after("backup")), None):
        step += f" It was being copied in place; its old bytes are in {backup}."
    raise OutcomeUnknown(
        f"The host did not report how the write ended. {said.complaints}".strip(), next_action=step
    )


def _shared_start(old: bytes, new: bytes) -> int:
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if old[low:middle] == new[low:middle] else (low, middle - 1)
    return low


def _splice(old: bytes, new: bytes) -> Splice | None:
    first = _shared_start(old, new)
    last = _shared_start(old[first:][::-1], new[first:][::-1])
    between = new[first : len(new) - last]
    if len(between) > MAX_SPLICE_BYTES:
        return None
    return Splice(first, base64.b64encode(between).decode(), last)


def left_behind(stage: str) -> str:
    return f"{stage} may be left on the host until the next write to this path."


@contextlib.contextmanager
def _naming_what_is_left(stage: str) -> Iterator[None]:
    try:
        yield
    except GatewayError as error:
        error.message += f" {left_behind(stage)}"
        raise


async def _sha256_of(source: Source) -> str:
    digest = hashlib.sha256()
    async for chunk in source.chunks():
        digest.update(chunk)
    return digest.hexdigest()


async def _make_stage(shell: Shell, path: str) -> str:
    said = await shell.run(STAGE, scripts.stage(path))
    stage = next(iter(said.after("stage")), "")
    if not stage.startswith("/"):
        raise TransferFailed(
            f"The host made no temporary folder. Nothing was written. {said.complaints}",
            code="write_failed",
        )
    return stage


async def _fill_stage(site: Site, stage: str, source: Source) -> None:
    call = site.call
    try:
        staged = replace(source, name="new")
        await webftp.upload(call, staged, path=f"{stage}/new", allow_overwrite=True, **site.body)
    except (Unfinished, OutcomeUnknown) as late:
        call.operation.forget()
        message = f"The new bytes did not reach the host in time. {_UNCHANGED} {late.message}"
        step = "Make the same call again, with a longer timeout."
        raise TransferFailed(message, code="not_staged", next_action=step) from None
    except TransferFailed as refusal:
        if webftp.says_missing(refusal):  # the stage is gone, as the next write removes it
            raise file_changed() from None
        raise TransferFailed(f"{refusal.message} {_UNCHANGED}", code=refusal.code) from None


async def through_stage(
    site: Site, shell: Shell, path: str, source: Source, script_for: Callable[[str, str], Script]
) -> Said:
    """Upload into a private folder, then run the script made for that folder and the sha256."""
    require_posix(path)
    stage = await _make_stage(shell, path)
    with _naming_what_is_left(stage):
        await shell.once("upload", lambda: _fill_stage(site, stage, source))
        return await shell.run(SWAP, script_for(stage, await _sha256_of(source)))


async def replace_file(
    site: Site,
    shell: Shell,
    path: str,
    new: bytes | Source,
    old: bytes | None = None,
    validate: str = "",
) -> None:
    """With `old`, the file must still hold those bytes. May raise NoCommands."""
    require_posix(path)
    expected = "any" if old is None else sha256(old)
    if isinstance(new, Source) and new.size <= MAX_SPLICE_BYTES:
        new = b"".join([chunk async for chunk in new.chunks()])
    if isinstance(new, bytes) and (splice := _splice(old or b"", new)):
        script = scripts.replace(path, expected, sha256(new), splice, validate)
        check_outcome(await shell.run(SWAP, script))
        return

    def script_for(stage: str, wanted: str) -> Script:
        return scripts.replace(path, expected, wanted, stage, validate)

    source = Source.of_bytes("new", new) if isinstance(new, bytes) else new
    check_outcome(await through_stage(site, shell, path, source, script_for))


async def put_file(
    site: Site, path: str, source: Source, *, overwrite: bool, unsafe: bool, switch: str
) -> str | None:
    """Upload a file, whether or not one is there. Returns the transfer's id, if one delivered it.

    `path` may end in `/`, before the source's name. `switch` is the tool's name for `overwrite`.
    """
    call = site.call
    full_path = path + source.name if path.endswith("/") else path

    async def plain(may_replace: bool) -> str:
        body = site.body | {"path": path, "allow_overwrite": may_replace}
        return await webftp.upload(call, source, switch, **body)

    async def created() -> str | None:
        try:
            return await plain(False)
        except TransferFailed as refusal:
            if refusal.code != "file_exists":
                raise
            call.operation.forget()
            return None

    async with turn_at(site, full_path):
        if unsafe or not overwrite:
            return await plain(overwrite)
        # Creating a file takes no command, so that is tried first where it costs little.
        create_first = source.size <= CHEAP_TO_SEND_TWICE
        if create_first and (file_id := await created()):
            return file_id
        try:
            await replace_file(site, DirectShell(site), full_path, source)
        except (NoCommands, StageHeld) as reason:
            waiting = call.operation.handle
            if not create_first and (file_id := await created()):
                return file_id
            call.operation.handle = waiting
            raise reason if isinstance(reason, StageHeld) else cannot_be_safe(reason) from None
        return None
