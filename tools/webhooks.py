"""Webhooks and event subscriptions. A webhook's URL is a secret, so results show only its host."""

from typing import Annotated, Literal, Unpack

from utils.handler import DESTRUCTIVE, READ, WHOLE_ROWS, WRITE, Api, Confirm, mcp_tool_handler
from utils.handler.params import Id, Paging, Uuid

HOOKS, SUBSCRIPTIONS = "notifications/webhooks/", "events/subscriptions/"
Provider = Literal["slack", "discord", "teams", "telegram", "custom"]


@mcp_tool_handler(
    READ,
    rows="id name url provider enabled ssl_verify owner.name",
    hides=["url"],
    uri="webhooks/{region}/{workspace}",
)
async def list_webhooks(
    api: Api, provider: Provider | None = None, **paging: Unpack[Paging]
) -> object:
    """The workspace's webhooks, with their URLs masked. Administrators only."""
    return await api.get(HOOKS, provider=provider, **paging)


@mcp_tool_handler(READ, hides=["url"], uri="webhooks/{region}/{workspace}/{webhook_id}")
async def get_webhook(api: Api, webhook_id: Id) -> object:
    """One webhook, with its URL masked."""
    return await api.get(f"{HOOKS}{webhook_id}/")


@mcp_tool_handler(WRITE, hides=["url"])
async def create_webhook(
    api: Api,
    name: str,
    url: str,
    owner: Annotated[Uuid, "User id"],
    provider: Provider | None = None,
    ssl_verify: bool = True,
    enabled: bool = True,
) -> object:
    """Send the workspace's notifications to a URL. Paid plans only."""
    switches = {"ssl_verify": ssl_verify, "enabled": enabled}
    return await api.post(HOOKS, name=name, url=url, owner=owner, provider=provider, **switches)


@mcp_tool_handler(DESTRUCTIVE, hides=["url"])
async def update_webhook(
    api: Api,
    webhook_id: Id,
    name: str | None = None,
    url: str | None = None,
    ssl_verify: bool | None = None,
    enabled: bool | None = None,
) -> object:
    """Change the given fields of a webhook."""
    return await api.patch(
        f"{HOOKS}{webhook_id}/", name=name, url=url, ssl_verify=ssl_verify, enabled=enabled
    )


@mcp_tool_handler(DESTRUCTIVE, confirm=Confirm("Delete the webhook", HOOKS + "{webhook_id}/"))
async def delete_webhook(api: Api, webhook_id: Id) -> object:
    """Delete a webhook."""
    return await api.delete(f"{HOOKS}{webhook_id}/")


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri="event-subscriptions/{region}/{workspace}")
async def list_event_subscriptions(api: Api, **paging: Unpack[Paging]) -> object:
    """Which event channels are subscribed to which events."""
    return await api.get(SUBSCRIPTIONS, **paging)


@mcp_tool_handler(WRITE)
async def create_event_subscription(
    api: Api,
    channel: Annotated[str, "Id of an existing event channel"],
    event_type: Annotated[str, "Such as command_fin, sudo, metric_threshold_crossed"],
    target_id: Annotated[Id, "The server or command to watch"] | None = None,
) -> object:
    """Subscribe an event channel to one kind of event."""
    return await api.post(
        SUBSCRIPTIONS, channel=channel, event_type=event_type, target_id=target_id
    )


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm("Delete the subscription", SUBSCRIPTIONS + "{subscription_id}/", "event_type"),
)
async def delete_event_subscription(api: Api, subscription_id: Id) -> object:
    """End an event subscription."""
    return await api.delete(f"{SUBSCRIPTIONS}{subscription_id}/")
