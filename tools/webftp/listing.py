"""Listing files on many servers."""

import re
from typing import Unpack

from tools.alpacon.files import scripts
from tools.alpacon.files.contents import (
    check_read,
)
from tools.alpacon.files.shell import Site, ask, require_posix
from tools.alpacon.files.sweep import NO_FILE, sweep, sweep_report
from tools.alpacon.hosts import Host
from tools.alpacon.params import Hosts
from tools.alpacon.paths import FileOrGlob
from tools.alpacon.runs.groups import KEPT_OUTPUT_CHARS
from tools.alpacon.runs.job import Outcome
from tools.alpacon.runs.opening import when
from utils.errors import TransferFailed
from utils.handler import READ, Call, Result, mcp_tool_handler
from utils.handler.params import ActingAs

_MOST_BYTES = 64_000
_LISTED = re.compile(r"(\S{10}) (\S+) (\S+) (\d+) (-?\d{1,11}) (/.*)")


@mcp_tool_handler(READ, mfa="webftp", waits=True, fans_out=True)
async def list_remote_files(
    call: Call, hosts: Hosts, path: FileOrGlob, **who: Unpack[ActingAs]
) -> Result:
    """List files on one host or many: mode, owner, group, bytes, time of change and name."""
    require_posix(path)
    script = scripts.listing(path, _MOST_BYTES)

    async def list_on(host: Host, site: Site) -> Outcome:
        said = await ask(site, script)
        check_read(said)
        rows = [found for line in said.printed_after("began") if (found := _LISTED.fullmatch(line))]
        if not rows and said.complaints:
            raise TransferFailed(f"The host could not list it: {said.complaints}")
        folder = f"{path.rstrip('/')}/"
        lines, room = [], KEPT_OUTPUT_CHARS - 500
        for mode, owner, group, size, changed, name in (row.groups() for row in rows):
            line = (
                f"{mode} {owner}:{group} {size} {when(int(changed))} {name.removeprefix(folder)}\n"
            )
            if (room := room - len(line)) >= 0:
                lines.append(line)
        count = f"{len(rows):,}{' or more' if len(said.text) > _MOST_BYTES // 2 else ''}"
        note = f"The first {len(lines)} of {count}: narrow it with a glob." if room < 0 else None
        output = call.cleaner.text("".join(lines))
        return Outcome("success", message=note, output=output, is_exact=True) if rows else NO_FILE

    return sweep_report(call, await sweep(call, hosts, call.acting_as(who), list_on))
