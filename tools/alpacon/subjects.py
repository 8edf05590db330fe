"""Whom and what a report is about."""

from typing import Annotated

from typing_extensions import TypedDict

from tools.alpacon.hosts import Host, host_named
from tools.alpacon.names import User
from tools.alpacon.params import Hosts
from utils.errors import InvalidArgument
from utils.handler import Call
from utils.handler.params import Text
from utils.handler.schema import Lookup


async def _host_named(call: Call, name: str, argument: str) -> Host:
    return await host_named(call.api, name, argument)


class Subjects(TypedDict, total=False):
    host: Annotated[Host, Lookup(_host_named, takes=Text)]
    hosts: Hosts
    user: User


def hosts_in(subjects: Subjects) -> list[Host]:
    if "host" in subjects and "hosts" in subjects:
        raise InvalidArgument("host", "cannot be combined with hosts")
    return [subjects["host"]] if "host" in subjects else subjects.get("hosts", [])
