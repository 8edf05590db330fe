"""The `hosts` argument: terms joined by commas, as in `web-*,&is:online,!web-[01-03]`."""

import asyncio
import fnmatch
import re

from tools.alpacon.host_names import is_plain, natural_order, terms_of, unfold
from tools.alpacon.hosts import SERVERS, Host, NameIndex, host_named, ignores_filter, listed_hosts
from tools.alpacon.names import GROUPS
from tools.alpacon.runs.job import STATUSES
from tools.alpacon.runs.opening import load_run
from utils.client.concurrency import map_concurrently, together
from utils.errors import InvalidArgument
from utils.handler.call import Call
from utils.shaping.rows import dig

MAX_HOSTS = 5000
MAX_PATTERNS = 200
"""Terms that take a pass over the fleet, or requests of their own."""


async def select_hosts(call: Call, selector: str, argument: str = "hosts") -> list[Host]:
    """In natural name order. As in Ansible, `&` and `!` apply last, wherever they stand."""
    terms = list(dict.fromkeys(terms_of(selector)))
    if not terms:
        raise InvalidArgument(argument, "is blank. Name the hosts, or give `all`")
    if all(term[0] in "!&" for term in terms):
        raise InvalidArgument(argument, "only narrows. Begin with the hosts to add, such as `all`")
    if len(terms) == 1 and is_plain(terms[0]):
        return [await host_named(call.api, terms[0], argument)]

    matcher = _Matcher(call, argument)
    matches = await map_concurrently(lambda term: matcher.match(term.lstrip("!&").strip()), terms)
    chosen: dict[str, Host] = {}
    for term, hosts in zip(terms, matches, strict=True):
        if term[0] not in "!&":
            chosen |= {host.id: host for host in hosts}
    kept = set(chosen)
    for term, hosts in zip(terms, matches, strict=True):
        if term[0] == "&":
            kept &= {host.id for host in hosts}
        elif term[0] == "!":
            kept -= {host.id for host in hosts}
    if not kept:
        raise InvalidArgument(argument, "leaves no host")
    if len(kept) > MAX_HOSTS:
        raise InvalidArgument(argument, f"has {len(kept):,} hosts, over the limit of {MAX_HOSTS:,}")
    return sorted((chosen[key] for key in kept), key=lambda h: (natural_order(h.name), h.name))


class _Matcher:
    def __init__(self, call: Call, argument: str) -> None:
        self._call, self._api, self._argument = call, call.api, argument
        self._loading = asyncio.Lock()
        self._fleet: tuple[list[Host], NameIndex] | None = None
        self._patterns = 0

    async def _everyone(self) -> tuple[list[Host], NameIndex]:
        async with self._loading:
            if self._fleet is None:
                hosts = await listed_hosts(self._api)
                self._fleet = hosts, NameIndex(hosts)
        return self._fleet

    def _invalid(self, term: str, problem: str) -> InvalidArgument:
        return InvalidArgument(self._argument, f"has {term[:100]!r}, which {problem}")

    def _count_pattern(self) -> None:
        self._patterns += 1
        if self._patterns > MAX_PATTERNS:
            raise InvalidArgument(self._argument, f"is over the limit of {MAX_PATTERNS} patterns")

    async def match(self, term: str) -> list[Host]:
        kind, colon, value = term.partition(":")
        kind, value = kind.lower(), value.strip()
        by_attribute = {"tag": self._tagged, "group": self._in_group, "os": self._with_os}
        if not colon or kind not in (*by_attribute, "is", "run"):
            return await self._named(term)
        self._count_pattern()
        if not value:
            raise self._invalid(term, "lacks its value")
        # A state that no host is in is a fact; any other term without a match is a typo.
        if kind == "is":
            return await self._in_state(value)
        if kind == "run":
            return await self._of_run(value)
        if not (hosts := await by_attribute[kind](value)):
            raise self._invalid(term, "matches no server")
        return hosts

    async def _named(self, term: str) -> list[Host]:
        everyone, index = await self._everyone()
        if term.lower() == "all":
            return everyone
        try:
            names = unfold(term)
        except ValueError as error:
            raise self._invalid(term, str(error)) from None
        found: list[Host] = []
        for name in names:
            if "*" in name or "?" in name:
                self._count_pattern()
                fits = re.compile(fnmatch.translate(name), re.IGNORECASE).match
                found += [host for host in everyone if fits(str(host.row.get("name")))]
            elif host := index.find(name, self._argument):
                found.append(host)
        if not found:
            raise index.no_match(term, self._argument)
        return found

    async def _filtered(self, name: str, value: str) -> list[Host]:
        hosts, ignored = await together(
            listed_hosts(self._api, **{name: value}),
            ignores_filter(self._api, SERVERS, name, value),
        )
        if ignored:
            problem = f"cannot be used: this Alpacon ignores the {name} filter. Select by name"
            raise self._invalid(f"{name}:{value}", problem)
        return list(hosts)

    async def _tagged(self, tag: str) -> list[Host]:
        return await self._filtered("tag", tag)

    async def _in_group(self, name: str) -> list[Host]:
        group_id, (everyone, _) = await together(
            GROUPS.id_of(self._call, name, self._argument), self._everyone()
        )
        if not all(isinstance(host.row.get("groups"), list) for host in everyone):
            return await self._filtered("groups", group_id)
        return [
            host
            for host in everyone
            if any((dig(group, "id") or group) == group_id for group in host.row["groups"])
        ]

    async def _with_os(self, wanted: str) -> list[Host]:
        def fits(host: Host) -> bool:
            system = f"{host.row.get('os_name')} {host.row.get('os_version')}"
            return wanted.casefold() in system.casefold()

        return list(filter(fits, (await self._everyone())[0]))

    async def _in_state(self, state: str) -> list[Host]:
        if state.lower() not in ("online", "offline"):
            raise self._invalid(f"is:{state}", "must be is:online or is:offline")
        everyone, _ = await self._everyone()
        return [host for host in everyone if host.is_offline == (state.lower() == "offline")]

    async def _of_run(self, value: str) -> list[Host]:
        run_id, _, status = value.partition(":")
        if status.lower() not in ("", *STATUSES):
            raise self._invalid(f"run:{value}", f"must end in one of {', '.join(STATUSES)}")
        run, (everyone, _) = await together(load_run(self._call, run_id), self._everyone())
        results = await run.look()
        wanted = {
            h.id for h, digest in results.items() if status.lower() in ("", digest.outcome.status)
        }
        return [host for host in everyone if host.id in wanted]
