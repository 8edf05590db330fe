"""Comparing one file across servers."""

import asyncio
from collections import Counter
from dataclasses import replace
from typing import Unpack

from tools.alpacon.files import scripts
from tools.alpacon.files.contents import (
    current_bytes,
    digest_in,
    is_missing,
)
from tools.alpacon.files.edits import file_diff
from tools.alpacon.files.replace import sha256
from tools.alpacon.files.shell import NoCommands, Site, ask, require_posix
from tools.alpacon.files.sweep import NO_FILE, TRANSFERS_AT_ONCE, sweep, sweep_report
from tools.alpacon.hosts import Host
from tools.alpacon.params import Hosts
from tools.alpacon.paths import RemoteFile
from tools.alpacon.runs.job import Outcome
from utils.client.concurrency import map_concurrently
from utils.errors import AuthError, GatewayError, Held, TransferFailed
from utils.handler import READ, Call, Result, mcp_tool_handler
from utils.handler.params import ActingAs

_MOST_DIFFS = 20


@mcp_tool_handler(READ, mfa="webftp", host_text=True, waits=True, fans_out=True)
async def compare_remote_file(
    call: Call, hosts: Hosts, path: RemoteFile, **who: Unpack[ActingAs]
) -> Result:
    """Group hosts by a file's content, mode and owner, with each minority's diff from the most
    common content.
    """
    comparison = _Comparison(call, path)
    outcomes = await sweep(call, hosts, call.acting_as(who), comparison.look_at)
    if outcomes and all(outcome == NO_FILE for outcome in outcomes.values()):
        raise TransferFailed(f"{path} exists on none of the hosts.", code="file_missing")
    diffs = await comparison.diffs()
    call.operation.forget()
    for host, checksum in comparison.checksums.items():
        outcomes[host] = replace(outcomes[host], output=diffs[checksum])
    contents = len(diffs) + (NO_FILE in outcomes.values())
    is_known = contents > 1 or all(found.status == "success" for found in outcomes.values())
    return sweep_report(call, outcomes, same_content=contents == 1 if is_known else None)


class _Comparison:
    """A command gives each host's checksum, so one transfer serves all that have it."""

    def __init__(self, call: Call, path: str) -> None:
        self._call, self._path = call, path
        self._transfers = asyncio.Semaphore(TRANSFERS_AT_ONCE)
        self.checksums: dict[Host, str] = {}
        self._sites: dict[str, Site] = {}
        self._contents: dict[str, bytes] = {}

    async def look_at(self, host: Host, site: Site) -> Outcome:
        try:
            require_posix(self._path)
            found = digest_in(await ask(site, scripts.digest(self._path)))
            checksum, about = found.sha256, f"{found.size:,} bytes, {found.mode} {found.owner}"
        except TransferFailed as refusal:
            if is_missing(refusal):
                return NO_FILE
            raise
        except (NoCommands, Held):
            async with self._transfers:
                content = await current_bytes(site, self._path)
            if content is None:
                return NO_FILE
            checksum, about = sha256(content), f"{len(content):,} bytes"
            if len(self._contents) <= _MOST_DIFFS:
                self._contents[checksum] = content
        self.checksums[host] = checksum
        self._sites.setdefault(checksum, site)
        return Outcome("success", message=f"{about}, sha256 {checksum[:12]}", is_exact=True)

    async def _content(self, checksum: str) -> bytes | str:
        """The bytes, or why they could not be had."""
        if checksum in self._contents:
            return self._contents[checksum]
        try:
            async with asyncio.timeout(min(self._call.left_with(1), 1e7)):
                content = await current_bytes(self._sites[checksum], self._path)
        except AuthError:
            raise
        except (GatewayError, TimeoutError) as error:
            return f"No diff: {str(error) or 'the wait ended.'}"
        if content is None or sha256(content) != checksum:
            return "No diff: the file changed while it was being compared."
        return content

    async def diffs(self) -> dict[str, str]:
        counts = Counter(self.checksums.values())
        ranked = sorted(counts, key=lambda checksum: (-counts[checksum], checksum))
        if len(ranked) < 2:
            return dict.fromkeys(ranked, "")
        diffs = dict.fromkeys(ranked, f"No diff: there are over {_MOST_DIFFS} versions.")
        diffs[ranked[0]] = "The diffs are from this content."
        usual, *others = await map_concurrently(self._content, ranked[: _MOST_DIFFS + 1])
        for checksum, other in zip(ranked[1:], others, strict=False):
            if isinstance(usual, str) or isinstance(other, str):
                diffs[checksum] = usual if isinstance(usual, str) else str(other)
            else:
                mask = self._call.cleaner.text
                diffs[checksum] = await asyncio.to_thread(file_diff, usual, other, mask, 1)
        return diffs
