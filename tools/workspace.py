"""Workspaces, who the caller is in them, and their settings."""

import zoneinfo
from typing import Annotated, Literal, Unpack
from urllib.parse import urlsplit

from annotated_types import Ge, Le, MinLen
from pydantic import AfterValidator
from typing_extensions import TypedDict

from utils.client.whoami import who_am_i
from utils.handler import DESTRUCTIVE, READ, Api, Json, Session, mcp_tool_handler
from utils.handler.params import Region, must

SETTINGS = "workspace-settings/%s/{region}/{workspace}"


def _is_zone(name: str) -> bool:
    return name in zoneinfo.available_timezones()


def _distinct(days: list[int]) -> list[int]:
    if len(set(days)) < len(days):
        raise ValueError("must not repeat a day")
    return days


class RolloutWindow(TypedDict, total=False):
    days: Annotated[
        list[Annotated[int, Ge(0), Le(6)]], MinLen(1), AfterValidator(_distinct), "Monday is 0"
    ]
    start_hour: Annotated[int, Ge(0), Le(23)]
    length_hours: Annotated[int, Ge(1), Le(24)]
    timezone: Annotated[str, must(_is_zone, "must be an IANA zone, such as Asia/Seoul")]


class RolloutPolicy(TypedDict, total=False):
    mode: Literal["latest", "n_minus_1", "manual"]
    window: RolloutWindow


class Preferences(TypedDict, total=False):
    front_url: Annotated[str, "The console's URL"]
    country: str
    language: str
    timezone: Annotated[str, "IANA name; also the billing clock"]
    invite_ttl: Annotated[int, "Seconds"]
    enabled_extensions: Annotated[list[str], "Replaces the whole list"]
    websh_session_timeout: Annotated[int, "Seconds"]
    package_proxy: Annotated[str, "URL"]
    billing_email: str


@mcp_tool_handler(READ, credential="none", uri=["workspaces", "workspaces/{region}"], everyday=True)
async def list_workspaces(session: Session, region: Region | None = None) -> Json:
    """The workspaces and regions that the gateway can act in. It does not call Alpacon."""
    identity = session.identity
    rows = [
        {
            "workspace": target.workspace,
            "region": target.region,
            "domain": urlsplit(target.url).netloc,
        }
        for target in identity.targets
        if region in (None, target.region)
    ]
    return {"workspaces": rows, "unusable_entries": identity.describe().get("unusable_entries")}


@mcp_tool_handler(READ, everyday=True)
async def whoami(api: Api) -> object:
    """Who the credential is, a person or an application, and which scopes it has."""
    return await who_am_i(api)


@mcp_tool_handler(READ, uri="current-user/{region}/{workspace}")
async def get_current_user(api: Api) -> object:
    """Your user profile and id. A service token has none: use whoami."""
    return await api.get("iam/users/-/")


@mcp_tool_handler(READ, uri=SETTINGS % "access-control")
async def get_workspace_access_control(api: Api) -> object:
    """The workspace's rules for sudo, root, tunnels and the length of work sessions."""
    return await api.get("workspaces/access-control/-/")


@mcp_tool_handler(READ, credential="jwt", uri=SETTINGS % "security")
async def get_workspace_security(api: Api) -> object:
    """Whether MFA is required, for which actions, and how long it lasts. Not for API tokens."""
    return await api.get("workspaces/security/-/")


@mcp_tool_handler(READ, credential="jwt", uri=SETTINGS % "mfa-methods")
async def list_workspace_mfa_methods(api: Api) -> object:
    """The MFA methods that the workspace allows. Not for API tokens."""
    return await api.get("workspaces/security/-/mfa-methods/")


@mcp_tool_handler(READ, uri=SETTINGS % "preferences")
async def get_workspace_preferences(api: Api) -> object:
    """The workspace's locale, timeouts, extensions, package proxy and agent rollout policy."""
    return await api.get("workspaces/preferences/-/")


@mcp_tool_handler(DESTRUCTIVE)
async def update_workspace_preferences(
    api: Api, agent_rollout_policy: RolloutPolicy | None = None, **changes: Unpack[Preferences]
) -> object:
    """Change the given workspace preferences; the others stay."""
    return await api.patch(
        "workspaces/preferences/-/", agent_rollout_policy=agent_rollout_policy or None, **changes
    )
