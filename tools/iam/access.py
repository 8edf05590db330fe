"""Who can do what, joined from the lists that each hold a part of the answer."""

from collections import defaultdict
from typing import Any, Unpack

from tools.alpacon.entries import clipped
from tools.alpacon.history import Found, Scope, ids_in, open_terminals, open_work_sessions, person
from tools.alpacon.host_names import fold
from tools.alpacon.hosts import listed_hosts
from tools.alpacon.names import GROUPS, USERS, own_user_id
from tools.alpacon.subjects import Subjects, hosts_in
from tools.alpacon.times import stamp
from utils.client.concurrency import gather_named, is_failure
from utils.client.pages import FULL_PAGE, all_rows
from utils.handler import READ, Call, Json, Result, mcp_tool_handler
from utils.shaping.rows import pick, rows_of

_LISTS = {
    "users": USERS.path,
    "groups": GROUPS.path,
    "memberships": "iam/memberships/",
    "sudo_policies": "sudo/policies/",
    "server_acls": "security/server-acl/",
    "command_acls": "security/command-acl/",
    "file_acls": "security/file-acl/",
}
_NEEDS = {
    "user": ["users"],
    "administrators": ["users"],
    "groups": ["groups", "memberships"],
    "sudo_policies": ["sudo_policies"],
    "work_sessions": ["work_sessions"],
    "terminals": ["terminals"],
    "tokens": ["server_acls", "command_acls", "file_acls"],
}
"""A part whose list could not be read is left out, since an empty one would say "none"."""
_HOLDER = ("token", "api_token", "service_token")
_SERVERS = ("server", "servers")
_RULES = {"command_acls": ("command",), "file_acls": ("action", "path")}
_UNSTATED = "(none named)"


class _Report:
    def __init__(self, call: Call, scope: Scope, lists: Json) -> None:
        self._call, self._scope = call, scope
        self._lists = {name: rows for name, rows in lists.items() if not is_failure(rows)}
        self._hosts = self._lists.get("servers", scope.hosts)
        self._host_names = {host.id: host.name for host in self._hosts}
        self._usernames = {
            str(row.get("id")): str(row.get("username")) for row in self._lists.get("users", [])
        }

    def sections(self) -> Json:
        return {
            part: getattr(self, part)()
            for part, needs in _NEEDS.items()
            if all(name in self._lists for name in needs)
        }

    def _has_user(self, user_ids: set[str]) -> bool:
        return not self._scope.user_id or self._scope.user_id in user_ids

    def _has_host(self, server_ids: set[str]) -> bool:
        return not self._scope.hosts or not self._scope.server_ids.isdisjoint(server_ids)

    def _named_hosts(self, server_ids: set[str]) -> str:
        asked = server_ids & self._scope.server_ids if self._scope.hosts else server_ids
        return fold(self._host_names.get(key, key) for key in asked) or _UNSTATED

    def _named_users(self, row: Json, *fields: str) -> str:
        names = sorted(self._usernames.get(key, key) for key in ids_in(row, *fields))
        return ", ".join(names) or _UNSTATED

    def _who(self, row: Json, field: str) -> str | None:
        return self._usernames.get(min(ids_in(row, field), default="")) or person(row.get(field))

    def user(self) -> Any:
        fields = ("id", "username", "email", "is_active", "is_staff", "is_superuser")
        rows = (row for row in self._lists["users"] if row.get("id") == self._scope.user_id)
        return pick(next(rows, None), fields)

    def administrators(self) -> Json | None:
        if self._scope.user_id:
            return None
        active = [row for row in self._lists["users"] if row.get("is_active") is not False]
        return {
            role: [row.get("username") for row in active if row.get(f"is_{role}")]
            for role in ("superuser", "staff")
        }

    def groups(self) -> list[Json]:
        servers, members = defaultdict[str, set[str]](set), defaultdict[str, list[Json]](list)
        for host in self._hosts:
            for group_id in ids_in(host.row, "groups"):
                servers[group_id].add(host.id)
        for row in self._lists["memberships"]:
            if self._has_user(ids_in(row, "user")):
                members[min(ids_in(row, "group"), default="")].append(row)
        shown = []
        for group in self._lists["groups"]:
            group_id = str(group.get("id")).lower()
            reach, rows = servers[group_id] | ids_in(group, "servers"), members[group_id]
            if not self._has_host(reach) or (self._scope.user_id and not rows):
                continue
            entry: Json = {"name": group.get("name"), "hosts": self._named_hosts(reach)}
            if self._scope.user_id:
                entry |= {"role": rows[0].get("role"), "membership_id": rows[0].get("id")}
            else:
                for row in rows:
                    entry.setdefault(f"{row.get('role')}s", []).append(self._who(row, "user"))
            shown.append(entry)
        return shown

    def sudo_policies(self) -> list[Json]:
        """One that names no user, or no host, may hold for all, so it is always shown."""
        shown = []
        for row in self._lists["sudo_policies"]:
            users, servers = ids_in(row, "user", "users"), ids_in(row, *_SERVERS)
            if (not users or self._has_user(users)) and (not servers or self._has_host(servers)):
                rest = {k: v for k, v in row.items() if k not in ("user", "users", *_SERVERS)}
                who = self._named_users(row, "user", "users")
                shown.append({"users": who, "hosts": self._named_hosts(servers), **rest})
        return shown

    def work_sessions(self) -> list[Json]:
        return [
            pick(row, ("id", "status", "scopes", "expires_at"))
            | {
                "user": self._who(row, "assigned_user"),
                "for": clipped(self._call, row.get("title") or row.get("description")),
                "hosts": self._named_hosts(ids_in(row, "servers")),
                "sudo": [rule.get("commands") for rule in rows_of(row.get("sudo_policies"))]
                or None,
            }
            for row in self._lists["work_sessions"].rows
        ]

    def terminals(self) -> list[Json]:
        return [
            pick(row, ("id", "username", "remote_ip", "added_at"))
            | {"user": self._who(row, "user"), "hosts": self._named_hosts(ids_in(row, "server"))}
            for row in self._lists["terminals"].rows
        ]

    def tokens(self) -> list[Json] | None:
        if self._scope.user_id and "own_tokens" not in self._lists:
            return None
        reach, names = defaultdict[str, set[str]](set), {}
        for row in self._lists["server_acls"]:
            holder = min(ids_in(row, *_HOLDER), default=str(row.get("token_name")))
            reach[holder] |= ids_in(row, "server")
            names[holder] = row.get("token_name")
        if self._scope.user_id:
            names = {str(row.get("id")): row.get("name") for row in self._lists["own_tokens"]}
        rules = {kind: self._rules_by_holder(kind) for kind in _RULES}
        return [
            {"id": holder, "name": name, "hosts": self._named_hosts(reach[holder])}
            | {kind: by[holder] or by[str(name)] for kind, by in rules.items()}
            for holder, name in names.items()
            if self._has_host(reach[holder])
        ]

    def _rules_by_holder(self, kind: str) -> dict[str, list[str]]:
        """By the token's id, or by its name where a rule gives no id."""
        rules = defaultdict(list)
        for row in self._lists[kind]:
            rule = " ".join(str(row.get(name)) for name in _RULES[kind])
            holder = min(ids_in(row, *_HOLDER), default=str(row.get("token_name")))
            rules[holder].append(f"{rule} (as {row['username']})" if row.get("username") else rule)
        return rules


async def _own_tokens(call: Call, user_id: str) -> list[Json] | Json:
    if await own_user_id(call.api) != user_id:
        return {"error": "Alpacon lists a person's API tokens only to them. See the console."}
    return await all_rows(call.api, "auth/tokens/", page_size=FULL_PAGE)


@mcp_tool_handler(READ, fans_out=True)
async def access_report(call: Call, **subjects: Unpack[Subjects]) -> Result:
    """What a user can reach, or who can reach a host: groups, sudo policies, open work sessions
    and terminals, and token ACLs, with the ids that remove each.
    """
    scope = Scope(subjects.get("user"), hosts_in(subjects))
    reads: Json = {
        name: all_rows(call.api, path, page_size=FULL_PAGE) for name, path in _LISTS.items()
    }
    reads["work_sessions"] = open_work_sessions(call, scope)
    reads["terminals"] = open_terminals(call, scope)
    if not scope.hosts:
        reads["servers"] = listed_hosts(call.api)
    if scope.user_id:
        reads["own_tokens"] = _own_tokens(call, scope.user_id)
    lists = await gather_named(**reads)
    not_read = {}
    for name, rows in lists.items():
        if is_failure(rows):
            not_read[name.removeprefix("own_")] = rows["error"]
        elif isinstance(rows, Found) and rows.stopped_at:
            not_read[name] = f"Those from before {stamp(rows.stopped_at)}."
    return Result(_Report(call, scope, lists).sections(), not_read=not_read or None)
