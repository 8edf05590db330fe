"""People, groups and applications in the workspace."""

import re
from typing import Annotated, Literal, Unpack

from annotated_types import MinLen
from typing_extensions import TypedDict

from tools.alpacon.names import Group
from tools.alpacon.params import PLACE
from utils.handler import DESTRUCTIVE, READ, WHOLE_ROWS, WRITE, Api, Confirm, mcp_tool_handler
from utils.handler.params import Paging, Uuid, must

USERS, GROUPS, MEMBERSHIPS, APPS = (
    f"iam/{kind}/" for kind in ("users", "groups", "memberships", "applications")
)

GroupName = Annotated[
    str,
    must(re.compile(r"[a-z0-9_-]+").fullmatch, "must be lower-case letters, digits, - and _"),
    "a-z, 0-9, - and _; cannot be changed later",
]
SystemUsers = Annotated[list[Uuid], MinLen(1), "From list_system_users"]


class PersonName(TypedDict, total=False):
    first_name: str
    last_name: str


class GroupText(TypedDict, total=False):
    display_name: str
    description: str


@mcp_tool_handler(
    READ,
    rows="id username first_name last_name email is_active is_staff is_superuser",
    uri="iam/users" + PLACE,
)
async def list_iam_users(api: Api, username: str | None = None, **paging: Unpack[Paging]) -> object:
    """The people in the workspace, and their roles."""
    return await api.get(USERS, username=username, **paging)


@mcp_tool_handler(READ, uri="iam/users" + PLACE + "/{user_id}")
async def get_iam_user(api: Api, user_id: Uuid) -> object:
    """One user's profile and roles."""
    return await api.get(f"{USERS}{user_id}/")


@mcp_tool_handler(WRITE)
async def create_iam_user(
    api: Api, username: str, email: str, is_active: bool = True, **name: Unpack[PersonName]
) -> object:
    """Create a user. To have them sign up by email instead, use invite_workspace_user."""
    return await api.post(USERS, username=username, email=email, is_active=is_active, **name)


@mcp_tool_handler(DESTRUCTIVE)
async def update_iam_user(
    api: Api,
    user_id: Uuid,
    email: str | None = None,
    is_active: bool | None = None,
    **name: Unpack[PersonName],
) -> object:
    """Change a user's email or name, or deactivate them."""
    return await api.patch(f"{USERS}{user_id}/", email=email, is_active=is_active, **name)


@mcp_tool_handler(
    DESTRUCTIVE, confirm=Confirm("Delete the user", USERS + "{user_id}/", "username", retype=True)
)
async def delete_iam_user(api: Api, user_id: Uuid) -> object:
    """Delete a user for good. Deactivating with update_iam_user can be undone."""
    return await api.delete(f"{USERS}{user_id}/")


@mcp_tool_handler(WRITE)
async def invite_workspace_user(api: Api, email: str) -> object:
    """Email someone an invitation to the workspace."""
    return await api.post("workspaces/users/invite/", email=email)


@mcp_tool_handler(READ, rows="id name display_name num_members", uri="iam/groups" + PLACE)
async def list_iam_groups(api: Api, name: str | None = None, **paging: Unpack[Paging]) -> object:
    """The workspace's groups."""
    return await api.get(GROUPS, name=name, **paging)


@mcp_tool_handler(READ, uri="iam/groups" + PLACE + "/{group_id}")
async def get_iam_group(api: Api, group_id: Uuid) -> object:
    """One group, with its members and servers."""
    return await api.get(f"{GROUPS}{group_id}/")


@mcp_tool_handler(WRITE)
async def create_iam_group(api: Api, name: GroupName, **text: Unpack[GroupText]) -> object:
    """Create a group."""
    return await api.post(GROUPS, name=name, **text)


@mcp_tool_handler(DESTRUCTIVE)
async def update_iam_group(api: Api, group_id: Uuid, **text: Unpack[GroupText]) -> object:
    """Change a group's display name or description."""
    return await api.patch(f"{GROUPS}{group_id}/", **text)


@mcp_tool_handler(DESTRUCTIVE, confirm=Confirm("Delete the group", GROUPS + "{group_id}/"))
async def delete_iam_group(api: Api, group_id: Uuid) -> object:
    """Delete a group. Its members lose the access that it gave."""
    return await api.delete(f"{GROUPS}{group_id}/")


@mcp_tool_handler(READ, rows="id group_name user.id user.name role", uri="iam/memberships" + PLACE)
async def list_iam_memberships(
    api: Api, group_id: Group | None = None, **paging: Unpack[Paging]
) -> object:
    """Who is in which group, with the membership ids that remove_iam_member takes."""
    return await api.get(MEMBERSHIPS, group=group_id, **paging)


@mcp_tool_handler(WRITE)
async def add_iam_member(
    api: Api, group_id: Uuid, user_id: Uuid, role: Literal["member", "manager", "owner"] = "member"
) -> object:
    """Add a user to a group."""
    return await api.post(MEMBERSHIPS, group=group_id, user=user_id, role=role)


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm("End the membership", MEMBERSHIPS + "{membership_id}/", "user.name group_name"),
)
async def remove_iam_member(api: Api, membership_id: Uuid) -> object:
    """Take a user out of a group."""
    return await api.delete(f"{MEMBERSHIPS}{membership_id}/")


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri="iam/applications" + PLACE)
async def list_iam_applications(api: Api, **paging: Unpack[Paging]) -> object:
    """Applications: the machine identities that hold service tokens."""
    return await api.get(APPS, **paging)


@mcp_tool_handler(READ, uri="iam/applications" + PLACE + "/{app_id}")
async def get_iam_application(api: Api, app_id: Uuid) -> object:
    """One application."""
    return await api.get(f"{APPS}{app_id}/")


@mcp_tool_handler(WRITE)
async def create_iam_application(
    api: Api,
    name: str,
    description: str | None = None,
    service_type: Literal["ci_cd", "monitoring", "automation", "integration"] | None = None,
) -> object:
    """Create an application, a machine identity."""
    return await api.post(APPS, name=name, description=description, service_type=service_type)


@mcp_tool_handler(DESTRUCTIVE)
async def update_iam_application(
    api: Api, app_id: Uuid, name: str | None = None, description: str | None = None
) -> object:
    """Rename or describe an application."""
    return await api.patch(f"{APPS}{app_id}/", name=name, description=description)


@mcp_tool_handler(DESTRUCTIVE, confirm=Confirm("Delete the application", APPS + "{app_id}/"))
async def delete_iam_application(api: Api, app_id: Uuid) -> object:
    """Delete an application."""
    return await api.delete(f"{APPS}{app_id}/")


@mcp_tool_handler(WRITE)
async def assign_application_system_users(
    api: Api, app_id: Uuid, system_user_ids: SystemUsers
) -> object:
    """Bind OS accounts to an application."""
    return await api.post(f"{APPS}{app_id}/system-users/", system_user_ids=system_user_ids)


@mcp_tool_handler(WRITE)
async def unassign_application_system_users(
    api: Api, app_id: Uuid, system_user_ids: SystemUsers
) -> object:
    """Unbind OS accounts from an application. The accounts stay."""
    return await api.post(f"{APPS}{app_id}/system-users/unassign/", system_user_ids=system_user_ids)
