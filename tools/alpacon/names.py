"""A name where an id belongs. Alpacon answers such a filter with "none", so it is looked up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import MaxLen

from utils.client.api import Api
from utils.client.concurrency import map_concurrently
from utils.client.pages import FULL_PAGE, all_rows
from utils.client.whoami import who_am_i
from utils.errors import ApiError, InvalidArgument
from utils.handler import Call, Json
from utils.handler.arguments import did_you_mean
from utils.handler.params import UUID, Text, Uuid
from utils.handler.schema import Lookup
from utils.shaping.rows import dig


@dataclass(frozen=True)
class Directory:
    """A list whose records have names."""

    noun: str
    path: str
    list_tool: str
    name_field: str = "name"

    async def id_of(self, call: Call, name: str, argument: str) -> str:
        name = name.strip()
        if UUID.fullmatch(name):
            return name.lower()
        try:
            return str((await self._named(call.api, name, argument)).get("id"))
        except ApiError as error:
            if error.status != 403:
                raise
            problem = f"must be an id: this credential may not list {self.noun}s to find a name"
            raise InvalidArgument(argument, problem) from None

    async def ids_of(self, call: Call, names: Sequence[str], argument: str) -> list[str]:
        return await map_concurrently(lambda name: self.id_of(call, name, argument), names)

    async def _named(self, api: Api, name: str, argument: str) -> Json:
        # Alpacon may ignore the filter or match loosely, so the rows decide.
        rows = await all_rows(api, self.path, page_size=FULL_PAGE, **{self.name_field: name})
        found = [row for row in rows if row.get(self.name_field) == name]
        if not found:
            rows = await all_rows(api, self.path, page_size=FULL_PAGE)
            found = [row for row in rows if name.casefold() in self._spellings(row)]
        if len(found) == 1:
            return found[0]
        if found:
            ids = ", ".join(str(row.get("id")) for row in found[:10])
            problem = f"fits {len(found)} {self.noun}s. Give an id: {ids}"
        else:
            hint = did_you_mean(name.lower(), [str(row.get(self.name_field)) for row in rows])
            problem = f"is no {self.noun}.{hint} See {self.list_tool}"
        raise InvalidArgument(argument, f"has {name[:100]!r}, which {problem}")

    def _spellings(self, row: Json) -> set[str]:
        fields = ("id", self.name_field, "name", "display_name", "email")
        full_name = f"{row.get('first_name') or ''} {row.get('last_name') or ''}".strip()
        return {str(text).casefold() for text in (full_name, *map(row.get, fields)) if text}


async def own_user_id(api: Api) -> str | None:
    """None for a service token, which has no user behind it."""
    who = await who_am_i(api)
    if dig(who, "application"):
        return None
    return str(dig(who, "user", "id") or (await api.record(f"{USERS.path}-/")).get("id"))


class _Users(Directory):
    async def _named(self, api: Api, name: str, argument: str) -> Json:
        if name.lower() != "me":
            return await super()._named(api, name, argument)
        if user_id := await own_user_id(api):
            return {"id": user_id}
        raise InvalidArgument(argument, "is `me`, but this credential has no user behind it")


USERS = _Users("user", "iam/users/", "list_iam_users", "username")
GROUPS = Directory("group", "iam/groups/", "list_iam_groups")
_RULES = Directory("alert rule", "metrics/alert-rules/", "get_alert_rules")
_AUTHORITIES = Directory("CA", "cert/authorities/", "list_certificate_authorities")
_TOKENS = Directory("API token", "auth/tokens/", "list_api_tokens")


async def _ids_of_groups(call: Call, names: str, argument: str) -> list[str]:
    listed = [name for name in names.split(",") if name.strip()]
    if not 1 <= len(listed) <= 20:
        raise InvalidArgument(argument, "must name 1 to 20 groups")
    return list(dict.fromkeys(await GROUPS.ids_of(call, listed, argument)))


_Name = Annotated[Text, "Name or id"]
_UserName = Annotated[Text, "Username, email, id or me"]

User = Annotated[_UserName, Lookup(USERS.id_of)]
UserId = Annotated[Uuid, Lookup(USERS.id_of, takes=_UserName, alias="user")]
"""A tool with this parameter also takes `user`."""
Users = Annotated[list[Text], MaxLen(100), "Usernames or ids", Lookup(USERS.ids_of)]
Group = Annotated[_Name, Lookup(GROUPS.id_of)]
Groups = Annotated[
    list[str], Lookup(_ids_of_groups, takes=Annotated[Text, "Names or ids, comma-separated"])
]
AlertRule = Annotated[_Name, Lookup(_RULES.id_of)]
Authority = Annotated[_Name, Lookup(_AUTHORITIES.id_of)]
ApiToken = Annotated[_Name, Lookup(_TOKENS.id_of)]
