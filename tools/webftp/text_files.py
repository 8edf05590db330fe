"""Reading and writing a server's text files without saving anything locally."""

import asyncio
import difflib
import gzip
import hashlib
import io
import re
import zlib
from typing import Annotated, Unpack

from tools.alpacon.params import ServerId
from tools.alpacon.paths import RemotePath
from tools.alpacon.webftp import file_name, read_bytes, upload
from utils.errors import InvalidArgument, Refused, TooLarge, TransferFailed
from utils.handler import DESTRUCTIVE, READ, Call, Json, mcp_tool_handler
from utils.handler.params import ActingAs, must
from utils.shaping.clean import visible
from utils.shaping.excerpt import MAX_TEXT_BYTES, Selection, check_selection, excerpt
from utils.shaping.fit import head_and_tail
from utils.transfers.source import Source

MAX_WRITE_BYTES = 2**20
MAX_DIFF_LINES = 3000
_USE_COMMAND = "Use execute_command with tail, grep or zgrep, or webftp_download_file."
_MISSING = re.compile(r"no such file|not exist|not found|cannot find", re.IGNORECASE)
_BOM = "\ufeff"

Sha256 = Annotated[str, must(re.compile(r"[0-9a-fA-F]{64}").fullmatch, "must be 64 hex digits")]


class ReadOptions(Selection, ActingAs, total=False):
    pass


@mcp_tool_handler(
    READ,
    host_text=True,
    mfa="webftp",
    waits=True,
    everyday=True,
    keywords="cat view show tail grep log config search contents nginx syslog",
)
async def read_remote_file(
    call: Call, server_id: ServerId, path: RemotePath, **options: Unpack[ReadOptions]
) -> Json:
    """Read a text file on a server (up to 64 MiB; .gz is unpacked): whole, by line range, tail or
    grep. Gives the sha256 that write_remote_file takes.
    """
    body = {"server": server_id, **call.acting_as(options)}
    selection = options.copy()
    selection.pop("username", None)
    selection.pop("work_session_id", None)
    check_selection(selection)
    stored = await read_bytes(call, path, MAX_TEXT_BYTES, _USE_COMMAND, **body)

    def view() -> Json:
        text = _as_text(_unpacked(stored)).removeprefix(_BOM)
        clean = call.cleaner.text(text)
        content, facts = excerpt(clean, selection, call.budget)
        altered = clean != text or "\ufffd" in text
        return {
            "size": len(stored),
            "sha256": hashlib.sha256(stored).hexdigest(),
            **facts,
            "altered": "Secrets, control characters or bytes that are not UTF-8 were replaced."
            if altered
            else None,
            "content": content,
        }

    return await asyncio.to_thread(view)


def _unpacked(stored: bytes) -> bytes:
    if not stored.startswith(b"\x1f\x8b"):
        return stored
    try:
        with gzip.open(io.BytesIO(stored)) as file:
            plain = file.read(MAX_TEXT_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Refused("The gzip file is damaged or cut short.", code="bad_gzip") from None
    if len(plain) > MAX_TEXT_BYTES:
        raise TooLarge("Unpacked, it is over the limit of 64 MiB.", next_action=_USE_COMMAND)
    return plain


def _as_text(content: bytes) -> str:
    text = content.decode(errors="replace")
    start = text[:8000]
    if "\0" in start or start.count("\ufffd") > len(start) * 0.3:
        raise Refused(
            "The file is binary, or text in another encoding than UTF-8, such as UTF-16.",
            code="binary_file",
            next_action="Use webftp_download_file, or execute_command with file or iconv.",
        )
    return text


@mcp_tool_handler(
    DESTRUCTIVE,
    mfa="webftp",
    writes_file=True,
    waits=True,
    everyday=True,
    keywords="edit change config save patch",
)
async def write_remote_file(
    call: Call,
    server_id: ServerId,
    path: RemotePath,
    content: Annotated[str, "The whole new text, up to 1 MiB"],
    expected_sha256: Annotated[Sha256, "From read_remote_file"] | None = None,
    dry_run: Annotated[bool, "Show the diff and write nothing"] = False,
    allow_overwrite: Annotated[bool, "Replace a file without expected_sha256"] = False,
    **who: Unpack[ActingAs],
) -> Json:
    """Create or replace a text file on a server, and show the diff. Replacing takes the sha256
    that was read, and is refused if the file has changed since. CRLF and a BOM are kept.
    """
    if path.endswith("/"):
        raise InvalidArgument("path", "must name a file")
    if len(content.encode()) > MAX_WRITE_BYTES:
        raise TooLarge("content is over the limit of 1 MiB.", next_action="Upload a file instead.")
    body = {"server": server_id, **call.acting_as(who)}
    old = await _current(call, path, body)
    _check_unchanged(old, expected_sha256, allow_overwrite or dry_run)

    before = _editable(old or b"")
    new = _in_style_of(before, content).encode()
    diff = await asyncio.to_thread(_diff, before, new.decode())
    write = not dry_run and new != old
    if write:
        source = Source.of_bytes(file_name(path), new)
        # For a new file the host itself refuses to replace one that has appeared meanwhile.
        await upload(call, source, path=path, allow_overwrite=old is not None, **body)
    now = new if write else old
    return {
        "written": write,
        "created": write and old is None,
        "sha256": None if now is None else hashlib.sha256(now).hexdigest(),
        "diff": head_and_tail(call.cleaner.text(diff), call.budget if dry_run else 4000),
    }


async def _current(call: Call, path: str, body: Json) -> bytes | None:
    try:
        return await read_bytes(call, path, 4 * MAX_WRITE_BYTES, "Upload a file instead.", **body)
    except TransferFailed as refusal:
        if refusal.code != "transfer_failed" or not _MISSING.search(refusal.message):
            raise
        call.operation.forget()
        return None


def _check_unchanged(old: bytes | None, expected: str | None, may_replace: bool) -> None:
    if expected and (old is None or hashlib.sha256(old).hexdigest() != expected.lower()):
        raise Refused(
            "The file has changed or gone since it was read. Nothing was written.",
            code="file_changed",
            next_action="Read it again, and redo the edit on what is there now.",
        )
    if old is not None and not expected and not may_replace:
        raise Refused(
            "The file exists. Nothing was written.",
            code="file_exists",
            next_action="Pass expected_sha256 from read_remote_file, or allow_overwrite=true.",
        )


def _editable(old: bytes) -> str:
    """Text that a read would have shown wrongly cannot be edited without losing bytes."""
    text = _as_text(old)
    if text.encode() != old or visible(text) != text.removeprefix(_BOM):
        raise Refused(
            "The file holds control characters or is not UTF-8: as text, it would lose bytes.",
            code="binary_file",
            next_action="Use webftp_upload_content, or edit it with execute_command.",
        )
    return text


def _in_style_of(before: str, content: str) -> str:
    if "\r" not in content and 0 < before.count("\n") == before.count("\r\n"):
        content = content.replace("\n", "\r\n")
    return _BOM + content.removeprefix(_BOM) if before.startswith(_BOM) else content


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(old), len(new)))


def _diff(before: str, after: str) -> str:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    # difflib is quadratic at worst, so it sees only the part that differs, with its context.
    head = max(_shared_start(old, new) - 3, 0)
    tail = max(_shared_start(old[head:][::-1], new[head:][::-1]) - 6, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > MAX_DIFF_LINES:
        return f"Too large for a diff: from line {head + 1}, {len(old)} lines become {len(new)}."
    lines = []
    for line in list(difflib.unified_diff(old, new))[2:]:
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + head), line)
        lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)
