"""Reading a server's text file: whole by a transfer, or in part by a command."""

import asyncio
import codecs
from typing import Unpack

from tools.alpacon.files.contents import whole_file
from tools.alpacon.files.replace import sha256
from tools.alpacon.files.shell import NoCommands, Site, site_of
from tools.alpacon.params import ServerId
from tools.alpacon.paths import RemotePath, is_windows
from tools.webftp.host_excerpt import ALTERED, Part, read_part
from utils.errors import (
    AuthError,
    BadReply,
    GatewayError,
    Held,
    OutcomeUnknown,
    TooLarge,
    TransferFailed,
)
from utils.handler import READ, Call, Json, mcp_tool_handler
from utils.handler.budget import large_text
from utils.handler.params import ActingAs
from utils.shaping.clean import Exposure
from utils.shaping.excerpt import MAX_TEXT_BYTES, Selection, check_selection, excerpt
from utils.transfers import text as texts

_TAIL_OF_A_LOG = 200


class ReadOptions(Selection, ActingAs, total=False):
    pass


@mcp_tool_handler(READ, host_text=True, mfa="webftp", waits=True, everyday=True)
async def read_remote_file(
    call: Call, server_id: ServerId, path: RemotePath, **options: Unpack[ReadOptions]
) -> Json:
    """Read a text file or a live, huge or compressed log: whole, by line range, tail or grep. A
    whole read gives the sha256 that write_remote_file takes.
    """
    site = site_of(call, server_id, options)
    selection = options.copy()
    selection.pop("username", None)
    selection.pop("work_session_id", None)
    check_selection(selection)
    if is_windows(path):
        return await _by_transfer(site, path, selection)
    is_part = selection.get("grep") or selection.keys() & {"tail", "start_line", "max_lines"}
    if is_part and call.exposure is not Exposure.VERBATIM:
        return await _command_first(site, path, selection)
    return await _transfer_first(site, path, selection)


async def _command_first(site: Site, path: str, selection: Selection) -> Json:
    """It takes two round trips, moves no file, and works on one that is growing."""
    part: Part | None = None
    hindrance: GatewayError | None = None
    try:
        part = await read_part(site, path, selection)
        if not part.transfer_is_better:
            return part.view
    except (NoCommands, Held, BadReply, OutcomeUnknown, AuthError) as error:
        hindrance = error
    try:
        view = await _by_transfer(site, path, selection)
    except (TooLarge, TransferFailed) as refusal:
        if part:
            return part.view
        assert hindrance
        raise _neither_way(refusal, hindrance) from None
    if isinstance(hindrance, Held):
        site.call.notes["held_command"] = (
            f"Command {hindrance.details['command_id']} awaits approval and is no longer needed: "
            "a transfer read the file."
        )
    return view


async def _transfer_first(site: Site, path: str, selection: Selection) -> Json:
    try:
        return await _by_transfer(site, path, selection)
    except (TooLarge, TransferFailed) as refusal:
        if not _needs_a_command(refusal):
            raise
        try:
            view = (await read_part(site, path, selection or {"tail": _TAIL_OF_A_LOG})).view
        except (NoCommands, Held) as hindrance:
            raise _neither_way(refusal, hindrance) from None
        if not selection:
            view["truncated"] = f"{refusal.message} This is its end; use grep or start_line."
        if site.call.exposure is Exposure.VERBATIM:
            view["altered"] = "A command read it, so NULs and bytes that are not UTF-8 are lost."
        return view


def _needs_a_command(refusal: GatewayError) -> bool:
    return refusal.code in ("too_large", "file_growing")


def _neither_way(refusal: GatewayError, hindrance: GatewayError) -> GatewayError:
    if not _needs_a_command(refusal):
        return refusal
    if isinstance(hindrance, Held):
        hindrance.next_action = "Once it is approved, get_command shows the lines."
    if isinstance(hindrance, Held | AuthError):
        return hindrance
    refusal.message += f" Reading a part of it takes a command. {hindrance.message}"
    refusal.next_action = "Try again, read a rotated copy, or use webftp_download_file."
    return refusal


async def _by_transfer(site: Site, path: str, selection: Selection) -> Json:
    call = site.call
    async with whole_file(site, path, MAX_TEXT_BYTES, "Use tail or grep.") as stored:
        growth = min(len(stored) * 20, MAX_TEXT_BYTES) if texts.packing_of(stored) else 0
        async with large_text(call, growth):
            return await _view_of_file(call, stored, selection)


def _decoded(stored: bytes) -> tuple[str, bool]:
    """The text, and whether it holds every byte of the unpacked file but a BOM."""
    plain = texts.unpacked(stored)
    text = texts.readable(plain)
    return text, texts.Encoding.of(plain).restores(text, plain)


async def _view_of_file(call: Call, stored: bytes, selection: Selection) -> Json:
    text, is_lossless = await asyncio.to_thread(_decoded, stored)
    if call.exposure is Exposure.VERBATIM and stored.startswith(codecs.BOM_UTF8):
        text = f"\ufeff{text}"
    clean = await call.cleaner.large_text(text)
    content, facts = await asyncio.to_thread(excerpt, clean, selection, call.budget)
    altered = None if is_lossless and clean == text else ALTERED
    if call.exposure is Exposure.VERBATIM and not texts.is_plain_utf8(stored):
        altered = "It was unpacked or converted to UTF-8."
    # Only a reader who has seen every byte may write the file anew.
    saw_it_all = content == text and is_lossless and not texts.packing_of(stored)
    return {
        "size": len(stored),
        "sha256": sha256(stored) if saw_it_all else None,
        **facts,
        "altered": altered,
        "content": content,
    }
