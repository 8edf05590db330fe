"""Alerts, the rules that raise them, and per-server overrides of those rules."""

from typing import Annotated, Literal, Unpack

from typing_extensions import TypedDict

from tools.alpacon.names import AlertRule
from tools.alpacon.params import ServerId, ServerList
from utils.handler import DESTRUCTIVE, READ, WHOLE_ROWS, WRITE, Api, Confirm, mcp_tool_handler
from utils.handler.params import Id, Paging

RULES, OVERRIDES = "metrics/alert-rules/", "metrics/rule-overrides/"
Severity = Annotated[str, "critical, warning or info"]
Target = Annotated[str, "Such as cpu-usage, memory-usage, disk-usage, avg-input-bps"]


class Limits(TypedDict, total=False):
    recovery_threshold: Annotated[float, "Where the alert resolves"]
    duration_s: Annotated[int, "How long the breach must last"]


class RuleOptions(Limits, total=False):
    operator: Annotated[str, "gte (default) or lte"]
    no_data_after_s: Annotated[int, "Alert after this much silence"]
    device: Annotated[str, "One disk or interface"]
    severity: Severity
    notify_email: Literal["all", "admins", "group_members", "none"]
    notify_slack_channel: bool


class Rule(RuleOptions, total=False):
    target: Target
    threshold: float


class Override(Limits, total=False):
    threshold: float
    enabled: Annotated[bool, "false exempts the server"]


class AlertFilters(Paging, total=False):
    alert_type: Annotated[str, "Such as metric_threshold, server_disconnected"]
    severity: Severity
    server_name: str
    acknowledged: bool
    dismissed: bool
    resolved: bool


@mcp_tool_handler(
    READ,
    rows=WHOLE_ROWS,
    uri=["alerts/{region}/{workspace}", "alerts/active/{region}/{workspace}?acknowledged=false"],
)
async def list_alerts(
    api: Api, server_id: ServerId | None = None, **filters: Unpack[AlertFilters]
) -> object:
    """Open alerts; past ones with resolved=true."""
    return await api.get("alerts/", server=server_id, **filters)


@mcp_tool_handler(READ, uri="alerts/{region}/{workspace}/{alert_id}")
async def get_alert(api: Api, alert_id: Id) -> object:
    """One alert in full."""
    return await api.get(f"alerts/{alert_id}/")


@mcp_tool_handler(WRITE)
async def acknowledge_alert(
    api: Api, alert_id: Id, action_type: Literal["checked", "dismissed"]
) -> object:
    """Mark an alert as checked or dismissed for yourself. This cannot be changed afterwards."""
    return await api.post(f"alerts/{alert_id}/acknowledge/", action_type=action_type)


@mcp_tool_handler(WRITE)
async def create_alert_rule(
    api: Api,
    name: str,
    target: Target,
    threshold: float,
    is_default: Annotated[bool, "Make it the target's default rule"] = False,
    **options: Unpack[RuleOptions],
) -> object:
    """Create a metric alert rule. Try it with preview_alert_rule; apply with attach_alert_rule."""
    return await api.post(
        RULES, name=name, target=target, threshold=threshold, is_default=is_default, **options
    )


@mcp_tool_handler(DESTRUCTIVE)
async def update_alert_rule(
    api: Api,
    rule_id: Id,
    name: str | None = None,
    is_default: bool | None = None,
    **changes: Unpack[Rule],
) -> object:
    """Change the given fields of an alert rule, for every server that has it."""
    return await api.patch(f"{RULES}{rule_id}/", name=name, is_default=is_default, **changes)


@mcp_tool_handler(DESTRUCTIVE, confirm=Confirm("Delete the alert rule", RULES + "{rule_id}/"))
async def delete_alert_rule(api: Api, rule_id: Id) -> object:
    """Delete an alert rule."""
    return await api.delete(f"{RULES}{rule_id}/")


@mcp_tool_handler(WRITE)
async def attach_alert_rule(api: Api, server_id: ServerId, rule_id: Id) -> object:
    """Apply an alert rule to a server."""
    return await api.post(f"servers/servers/{server_id}/attach-rule/", rule=rule_id)


@mcp_tool_handler(WRITE)
async def detach_alert_rule(api: Api, server_id: ServerId, rule_id: Id) -> object:
    """Stop applying an alert rule to a server. The rule itself stays."""
    return await api.post(f"servers/servers/{server_id}/detach-rule/", rule=rule_id)


@mcp_tool_handler(READ, uri="alert-rules/{region}/{workspace}/{rule_id}/recipients")
async def get_alert_rule_recipients(api: Api, rule_id: Id) -> object:
    """Who is notified when an alert rule fires."""
    return await api.get(f"{RULES}{rule_id}/recipients/")


@mcp_tool_handler(READ)
async def preview_alert_rule(
    api: Api,
    rule_id: Annotated[Id, "A saved rule to start from"] | None = None,
    servers: Annotated[ServerList, "At most 20"] | None = None,
    window_s: Annotated[int, "How far back: 60 s to 7 days"] | None = None,
    **rule: Unpack[Rule],
) -> object:
    """How often a rule would have fired on past samples. It saves nothing."""
    return await api.post(
        f"{RULES}preview/", rule=rule, rule_id=rule_id, servers=servers, window_s=window_s
    )


@mcp_tool_handler(READ, rows=WHOLE_ROWS, uri="rule-overrides/{region}/{workspace}")
async def list_rule_overrides(
    api: Api,
    server_id: ServerId | None = None,
    rule_id: AlertRule | None = None,
    enabled: bool | None = None,
    **paging: Unpack[Paging],
) -> object:
    """Per-server exceptions to alert rules."""
    return await api.get(OVERRIDES, server=server_id, rule=rule_id, enabled=enabled, **paging)


@mcp_tool_handler(READ, uri="rule-overrides/{region}/{workspace}/{override_id}")
async def get_rule_override(api: Api, override_id: Id) -> object:
    """One per-server exception to an alert rule."""
    return await api.get(f"{OVERRIDES}{override_id}/")


@mcp_tool_handler(WRITE)
async def create_rule_override(
    api: Api, server_id: ServerId, rule_id: Id, **values: Unpack[Override]
) -> object:
    """Give one server its own values for an alert rule, or exempt it."""
    return await api.post(OVERRIDES, server=server_id, rule=rule_id, **values)


@mcp_tool_handler(DESTRUCTIVE)
async def update_rule_override(
    api: Api,
    override_id: Id,
    server_id: ServerId | None = None,
    rule_id: Id | None = None,
    **values: Unpack[Override],
) -> object:
    """Change the given fields of a rule override."""
    return await api.patch(f"{OVERRIDES}{override_id}/", server=server_id, rule=rule_id, **values)


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm("Delete the override", OVERRIDES + "{override_id}/", "server.name rule.name"),
)
async def delete_rule_override(api: Api, override_id: Id) -> object:
    """Delete an override, so that the rule's own values apply again."""
    return await api.delete(f"{OVERRIDES}{override_id}/")
