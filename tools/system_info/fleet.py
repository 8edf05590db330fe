"""The same question of many servers' inventories, with the hosts grouped by their answer."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated

from tools.alpacon.hosts import Host, folded, listed_hosts
from tools.alpacon.params import Hosts
from tools.alpacon.sweep import Sweep, refuse_a_costly_sweep
from utils.client.pages import FULL_PAGE, all_rows
from utils.errors import InvalidArgument
from utils.handler import READ, Call, Json, mcp_tool_handler
from utils.handler.params import Text

_ABSENT = "not listed"
_SIMILAR_SHOWN = 10


def _grouped(answers: Mapping[Host, str], label: str) -> list[Json]:
    """Rare answers first."""
    groups = defaultdict(list)
    for host, answer in answers.items():
        groups[answer].append(host)
    return [
        {label: answer, "count": len(hosts), "hosts": folded(hosts)}
        for answer, hosts in sorted(groups.items(), key=lambda group: (len(group[1]), group[0]))
    ]


def _joined(row: Json, *fields: str) -> str:
    return " ".join(str(row[name]) for name in fields if row.get(name)) or "unknown"


async def _by_rows(
    call: Call, hosts: Sequence[Host], kind: str, name_field: str, pattern: str
) -> tuple[dict[Host, list[Json]], Json]:
    """Each host's rows whose name fits the pattern, and what else the report must say."""
    pattern, similar = pattern.strip().lower(), set[str]()
    # Alpacon's search matches any part of a name, and may be ignored, so the rows decide.
    search = max(re.split(r"[*?]|\[[^\]]*\]", pattern), key=len)
    if not search:
        raise InvalidArgument("package" if kind == "packages" else "account", "needs some letters")

    async def read(host: Host) -> list[Json]:
        query = {"server": host.id, "search": search, "page_size": FULL_PAGE}
        rows = await all_rows(call.api, f"proc/{kind}/", **query)
        named = [(str(row.get(name_field)).lower(), row) for row in rows]
        similar.update(name for name, _ in named if search in name)
        return [row for name, row in named if fnmatchcase(name, pattern)]

    sweep = Sweep(call, read)
    found = await sweep.over(hosts)
    nearest = [] if any(found.values()) else sorted(similar, key=lambda name: (len(name), name))
    return found, {"similar": nearest[:_SIMILAR_SHOWN] or None, "not_read": sweep.not_read or None}


async def _by_package(call: Call, hosts: Sequence[Host], package: str) -> Json:
    found, remarks = await _by_rows(call, hosts, "packages", "name", package)
    fields = ("name", "version") if re.search(r"[*?\[]", package) else ("version",)
    versions = {
        host: ", ".join(sorted({_joined(row, *fields) for row in rows})) or _ABSENT
        for host, rows in found.items()
    }
    return {"groups": _grouped(versions, "version"), **remarks}


async def _by_account(call: Call, hosts: Sequence[Host], account: str) -> Json:
    found, remarks = await _by_rows(call, hosts, "users", "username", account)
    accounts = {
        host: ", ".join(sorted({_joined(row, "username", "shell") for row in rows})) or _ABSENT
        for host, rows in found.items()
    }
    return {"groups": _grouped(accounts, "account"), **remarks}


@mcp_tool_handler(READ, everyday=True, fans_out=True)
async def fleet_inventory(
    call: Call,
    hosts: Hosts | None = None,
    package: Annotated[Text, "Exact name, or a glob"] | None = None,
    account: Annotated[Text, "An OS username"] | None = None,
) -> Json:
    """Hosts (default: all) grouped by a package's version, or by having an OS account. With
    neither, by OS and agent version. It runs nothing on them.
    """
    hosts = hosts or await listed_hosts(call.api)
    questions = [asked for asked in (package, account) if asked]
    await refuse_a_costly_sweep(call, len(hosts) * len(questions))
    report: Json = {"hosts": len(hosts)}
    if package:
        report["package"] = await _by_package(call, hosts, package)
    if account:
        report["account"] = await _by_account(call, hosts, account)
    if not package and not account:
        systems = {host: _joined(host.row, "os_name", "os_version") for host in hosts}
        report["os"] = _grouped(systems, "os")
        report["agent"] = _grouped(
            {host: _joined(host.row, "version") for host in hosts}, "version"
        )
    if offline := folded(host for host in hosts if host.is_offline):
        report["offline_so_as_last_reported"] = offline
    return report
