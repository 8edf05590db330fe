"""ACLs: which commands, servers and files a token may use. No rule of a kind means no access."""

from typing import Annotated, Literal, Unpack

from annotated_types import MaxLen, MinLen
from typing_extensions import TypedDict

from tools.alpacon.hosts import folded, hosts_by_id
from tools.alpacon.names import ApiToken
from tools.alpacon.params import PLACE, ServerId, ServerList
from utils.client.api import NULL
from utils.errors import InvalidArgument
from utils.handler import (
    DESTRUCTIVE,
    READ,
    WHOLE_ROWS,
    WRITE,
    Api,
    Call,
    Confirm,
    Json,
    mcp_tool_handler,
)
from utils.handler.confirmation import confirm, record_at, will_ask
from utils.handler.params import Id, Paging, Text, Uuid
from utils.shaping.rows import name_from

COMMANDS, SERVERS, FILES = (f"security/{kind}-acl/" for kind in ("command", "server", "file"))
_FILTER_DOUBT = "The filter is sent as `api_token`; the vendor's CLI sends `token`."

Pattern = Annotated[Text, "* is a wildcard"]
FileAction = Literal["upload", "download", "*"]
AclUser = Annotated[str, "OS account; empty: the token's owner"]
AclGroup = Annotated[str, "Empty: any"]


class Holder(TypedDict, total=False):
    api_token_id: Id
    service_token_id: Annotated[Id, "Instead of api_token_id"]


class HolderFilter(Paging, total=False):
    api_token_id: ApiToken
    service_token_id: Annotated[Uuid, "Instead of api_token_id"]


class Account(TypedDict, total=False):
    username: AclUser
    groupname: AclGroup


def _holder(arguments: Holder, *, required: bool) -> Json:
    api_token, service_token = arguments.get("api_token_id"), arguments.get("service_token_id")
    if api_token and service_token:
        raise InvalidArgument("service_token_id", "cannot be combined with api_token_id")
    if required and not (api_token or service_token):
        raise InvalidArgument("api_token_id", "or service_token_id is required")
    return {"token": api_token, "service_token": service_token}


async def _list(api: Api, path: str, arguments: HolderFilter) -> object:
    holder = _holder(arguments, required=False)
    return await api.get(
        path,
        api_token=holder["token"],
        service_token=holder["service_token"],
        page=arguments.get("page"),
        page_size=arguments.get("page_size"),
    )


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri="acls/command" + PLACE, doubt=_FILTER_DOUBT)
async def list_command_acls(api: Api, **filters: Unpack[HolderFilter]) -> object:
    """The commands that tokens may run. A token with no rule may run none."""
    return await _list(api, COMMANDS, filters)


@mcp_tool_handler(WRITE)
async def create_command_acl(
    api: Api,
    command: Pattern,
    username: AclUser = "",
    groupname: AclGroup = "",
    **holder: Unpack[Holder],
) -> object:
    """Let one token run matching commands. Newer workspaces allow this only in the console."""
    body = {"command": command, "username": username, "groupname": groupname}
    return await api.post(COMMANDS, **body, **_holder(holder, required=True))


@mcp_tool_handler(DESTRUCTIVE)
async def update_command_acl(
    api: Api, acl_id: Id, command: Pattern | None = None, **account: Unpack[Account]
) -> object:
    """Change a command ACL rule."""
    return await api.patch(f"{COMMANDS}{acl_id}/", command=command, **account)


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm("Delete the ACL rule", COMMANDS + "{acl_id}/", "token_name command"),
)
async def delete_command_acl(api: Api, acl_id: Id) -> object:
    """Delete a command ACL rule."""
    return await api.delete(f"{COMMANDS}{acl_id}/")


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri="acls/server" + PLACE, doubt=_FILTER_DOUBT)
async def list_server_acls(api: Api, **filters: Unpack[HolderFilter]) -> object:
    """The servers that tokens may reach. A token with no rule may reach none."""
    return await _list(api, SERVERS, filters)


@mcp_tool_handler(WRITE)
async def create_server_acl(api: Api, server_id: ServerId, **holder: Unpack[Holder]) -> object:
    """Let one token reach a server."""
    return await api.post(SERVERS, server=server_id, **_holder(holder, required=True))


@mcp_tool_handler(DESTRUCTIVE)
async def update_server_acl(
    api: Api, acl_id: Id, server_id: ServerId | None = None, **holder: Unpack[Holder]
) -> object:
    """Point a server ACL rule at another server or token."""
    # A rule has one holder, so naming a new one clears the other kind.
    tokens = {k: v or NULL for k, v in _holder(holder, required=False).items()} if holder else {}
    return await api.patch(f"{SERVERS}{acl_id}/", server=server_id, **tokens)


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm("Delete the ACL rule", SERVERS + "{acl_id}/", "token_name server.name"),
)
async def delete_server_acl(api: Api, acl_id: Id) -> object:
    """Delete a server ACL rule."""
    return await api.delete(f"{SERVERS}{acl_id}/")


@mcp_tool_handler(DESTRUCTIVE, asks="always, before it removes access")
async def bulk_server_acl(
    call: Call,
    action: Literal["add", "remove"],
    server_ids: Annotated[ServerList, MinLen(1), MaxLen(100)],
    **holder: Unpack[Holder],
) -> object:
    """Give one token access to many servers, or take it away."""
    body = _holder(holder, required=True)
    if action == "add":
        return await call.api.post(f"{SERVERS}bulk/", servers=server_ids, **body)
    token, which = body["token"] or body["service_token"], ""
    if will_ask(call):
        record = body["token"] and await record_at(call, f"auth/tokens/{token}/")
        token = name_from(record, "name") or token
        which = f" ({folded(await hosts_by_id(call.api, server_ids))})"
    question = f'Revoke the access of token "{token}" to {len(server_ids)} server(s){which}'
    await confirm(call, question, always=True)
    return await call.api.post(f"{SERVERS}bulk/delete/", servers=server_ids, **body)


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri="acls/file" + PLACE, doubt=_FILTER_DOUBT)
async def list_file_acls(api: Api, **filters: Unpack[HolderFilter]) -> object:
    """The paths that tokens may upload or download. A token with no rule may move none."""
    return await _list(api, FILES, filters)


@mcp_tool_handler(WRITE)
async def create_file_acl(
    api: Api,
    path: Pattern,
    action: FileAction,
    username: AclUser = "",
    groupname: AclGroup = "",
    **holder: Unpack[Holder],
) -> object:
    """Let one token upload or download matching paths."""
    body = {"path": path, "action": action, "username": username, "groupname": groupname}
    return await api.post(FILES, **body, **_holder(holder, required=True))


@mcp_tool_handler(DESTRUCTIVE)
async def update_file_acl(
    api: Api,
    acl_id: Id,
    path: Pattern | None = None,
    action: FileAction | None = None,
    **account: Unpack[Account],
) -> object:
    """Change a file ACL rule."""
    return await api.patch(f"{FILES}{acl_id}/", path=path, action=action, **account)


@mcp_tool_handler(
    DESTRUCTIVE, confirm=Confirm("Delete the ACL rule", FILES + "{acl_id}/", "token_name path")
)
async def delete_file_acl(api: Api, acl_id: Id) -> object:
    """Delete a file ACL rule."""
    return await api.delete(f"{FILES}{acl_id}/")
