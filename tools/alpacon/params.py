"""Parameter types that name things in Alpacon. The handler looks them up before the tool runs."""

import contextlib
import re
from typing import Annotated

from annotated_types import MaxLen, MinLen
from pydantic import BeforeValidator, Field

from tools.alpacon.hosts import Host, host_named
from tools.alpacon.selector import MAX_HOSTS, select_hosts
from utils.client.bounded_json import parse
from utils.handler.call import Call
from utils.handler.params import UUID, Text, must
from utils.handler.schema import Lookup

PLACE = "/{region}/{workspace}"
"""The part of a resource's URI that names the workspace."""


def _as_selector(value: object) -> object:
    """Models often give hosts as an array, and some clients send that as JSON text."""
    if isinstance(value, str) and re.match(r'\s*\[\s*"', value):
        with contextlib.suppress(ValueError):
            value = parse(value.encode())
    if isinstance(value, list) and all(isinstance(term, str) for term in value):
        return ",".join(value)
    return value


HostName = Annotated[Text, Field(max_length=255), "Name, instead of server_id"]
Selector = Annotated[
    str,
    Field(max_length=250_000),
    BeforeValidator(_as_selector),
    "Such as web-*,!web-03 or tag:role:db",
]


async def _id_of_host(call: Call, name: str, argument: str) -> str:
    if UUID.fullmatch(name.strip()):
        return name.strip()
    host = await host_named(call.api, name, argument)
    call.found[host.id] = host
    return host.id


async def _ids_of_hosts(call: Call, selector: str, argument: str) -> list[str]:
    return [host.id for host in await select_hosts(call, selector, argument)]


ServerUuid = Annotated[
    str,
    must(UUID.fullmatch, "must be a UUID, not a name. Give names in `host` or `hosts` instead"),
]
ServerId = Annotated[ServerUuid, Lookup(_id_of_host, takes=HostName, alias="host")]
"""A tool with this parameter also takes `host`."""
ServerList = Annotated[list[ServerUuid], Lookup(_ids_of_hosts, takes=Selector, alias="hosts")]
"""A tool with this parameter also takes `hosts`."""
ServerIds = Annotated[list[ServerUuid], MinLen(1), MaxLen(MAX_HOSTS)]
Hosts = Annotated[list[Host], Lookup(select_hosts, takes=Selector)]
"""The caller gives a selector, and the tool receives the hosts."""
