"""Searching files on many servers."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Unpack

from annotated_types import Ge, Le, MinLen

from tools.alpacon.files import scripts
from tools.alpacon.files.contents import (
    check_read,
    is_missing,
    whole_file,
)
from tools.alpacon.files.host_lines import HostLines
from tools.alpacon.files.line_filter import line_filter
from tools.alpacon.files.shell import NoCommands, Said, Site, ask, require_posix
from tools.alpacon.files.sweep import NO_FILE, TRANSFERS_AT_ONCE, sweep, sweep_report
from tools.alpacon.hosts import Host
from tools.alpacon.params import Hosts
from tools.alpacon.paths import FileOrGlob, is_glob
from tools.alpacon.runs.groups import KEPT_OUTPUT_CHARS
from tools.alpacon.runs.job import Outcome
from tools.alpacon.runs.params import Pattern
from tools.webftp.host_excerpt import MAX_HOST_OUTPUT
from utils.errors import Held, TransferFailed
from utils.handler import READ, Call, Result, mcp_tool_handler
from utils.handler.params import ActingAs
from utils.shaping.excerpt import MAX_TEXT_BYTES
from utils.shaping.excerpt import grep as matching_lines
from utils.transfers import text as texts

_SWEEP_OUTPUT_BYTES = 32 * 2**20
_LEAST_HOST_OUTPUT = 64_000


def _output_limit(hosts: Sequence[Host]) -> int:
    return min(max(_SWEEP_OUTPUT_BYTES // len(hosts), _LEAST_HOST_OUTPUT), MAX_HOST_OUTPUT)


@mcp_tool_handler(READ, mfa="webftp", host_text=True, waits=True, everyday=True, fans_out=True)
async def search_remote_files(
    call: Call,
    hosts: Hosts,
    path: FileOrGlob,
    grep: Annotated[Pattern, MinLen(1), "RE2 regex; (?i) ignores case"],
    context: Annotated[int, Ge(0), Le(100)] = 0,
    **who: Unpack[ActingAs],
) -> Result:
    """Find lines in files on many hosts, live and compressed logs too. No match is a success."""
    script = scripts.search(path, line_filter(grep, context), _output_limit(hosts))
    transfers = asyncio.Semaphore(TRANSFERS_AT_ONCE)

    async def search_on(host: Host, site: Site) -> Outcome:
        try:
            require_posix(path)
            said = await ask(site, script)
        except (NoCommands, Held) as hindrance:
            if is_glob(path) or path.endswith("/"):
                hindrance.next_action = "Name one exact file, which a transfer can read."
                raise
            async with transfers:
                return await _search_by_transfer(site, path, grep, context)
        check_read(said)
        return await _matches_in(call, said, grep, context)

    outcomes = await sweep(call, hosts, call.acting_as(who), search_on)
    if all(outcome == NO_FILE for outcome in outcomes.values()):
        raise TransferFailed(f"No file matches {path} on any of the hosts.", code="file_missing")
    return sweep_report(call, outcomes)


class _Matches:
    """One host's matching lines, as far as a report can show them."""

    def __init__(self, pattern: str, context: int) -> None:
        self._pattern, self._context = pattern, context
        self._lines: list[str] = []
        self._room = KEPT_OUTPUT_CHARS - 500
        self.has_more = False

    def add(self, name: str, text: str, numbers: Sequence[int]) -> None:
        for at, line in enumerate(matching_lines(text, self._pattern, numbers, self._context)):
            piece = line if at else f"{name}:\n{line}"
            self._room -= len(piece)
            if self._room < 0 and self._lines:
                self.has_more = True
                return
            self._lines.append(piece)

    def outcome(self, unread: Sequence[str] = (), skipped: Sequence[str] = ()) -> Outcome:
        notes = []
        if self.has_more:
            notes.append("Only the first part was searched or shown: narrow the pattern or path.")
        if skipped:
            notes.append(f"Binary, so not searched: {', '.join(skipped[:10])}.")
        if unread:
            notes.append(f"Could not be read or unpacked: {', '.join(unread[:10])}.")
        if not (self._lines or self.has_more or unread):
            notes.insert(0, "No line matches.")
        found = Outcome(
            "success", message=" ".join(notes) or None, output="".join(self._lines), is_exact=True
        )
        if unread or (self.has_more and not self._lines):  # "no match" would not be known
            return replace(found, status="error", error_code="search_incomplete")
        return found


def _files_in(said: Said) -> list[tuple[str, bytes, HostLines]]:
    files: list[tuple[str, bytes, HostLines]] = []
    for line in said.printed_after("began"):
        if line.startswith(f"{scripts.MARK}file "):
            _, _, start, name = line.split(" ", 3)
            files.append((name, bytes.fromhex(start), HostLines()))
        elif files:
            files[-1][2].add(line)
    return files


async def _matches_in(call: Call, said: Said, pattern: str, context: int) -> Outcome:
    files, unread, skipped = _files_in(said), said.after("unreadable"), []
    if not (files or unread):
        return NO_FILE
    matches = _Matches(pattern, context)
    is_cut = not said.after("searched")
    for name, start, found in files:
        if texts.looks_binary(start, found.text):
            skipped.append(name)
            continue
        text = await call.cleaner.large_text(found.text)
        if len(text) > _LEAST_HOST_OUTPUT:
            await asyncio.to_thread(matches.add, name, text, found.numbers)
        else:
            matches.add(name, text, found.numbers)
        if found.total is None and not (found is files[-1][2] and is_cut):
            unread.append(name)
    matches.has_more |= is_cut
    return matches.outcome(unread, skipped)


async def _search_by_transfer(site: Site, path: str, pattern: str, context: int) -> Outcome:
    matches = _Matches(pattern, context)
    try:
        async with whole_file(
            site, path, MAX_TEXT_BYTES, "Searching it takes a command."
        ) as stored:
            text = await asyncio.to_thread(lambda: texts.readable(texts.unpacked(stored)))
            text = await site.call.cleaner.large_text(text)
            await asyncio.to_thread(matches.add, path, text, range(1, len(text) + 2))
    except TransferFailed as refusal:
        if is_missing(refusal):
            return NO_FILE
        raise
    return matches.outcome()
