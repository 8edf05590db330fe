"""Everything that an operator looks at first on one server, with the findings ranked."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from tools.alpacon.entries import clipped
from tools.alpacon.hosts import Host
from tools.alpacon.params import ServerId
from tools.alpacon.readings import (
    KEPT_HOURS,
    NO_SAMPLES,
    Readings,
    by_device,
    io_statistics,
    severity_of,
    usage_statistics,
)
from tools.alpacon.series import STALE_AFTER, Sample, points_of, readable
from tools.metrics.movements import METRICS, Movement, commands_near, largest_movement, lines_of
from utils.client.concurrency import gather_named, is_failure, together
from utils.client.pages import FULL_PAGE
from utils.errors import ApiError
from utils.handler import READ, Call, Json, mcp_tool_handler
from utils.shaping.rows import dig, pick, rows_of
from utils.shaping.values import parse_time

SEVERITIES = ("critical", "warning", "info")
ALERT_FIELDS = ("id", "severity", "alert_type", "title", "message", "device", "added_at")
_SHOWN = 5

Finding = tuple[str, str]


def severity_rank(severity: object) -> int:
    return SEVERITIES.index(severity) if severity in SEVERITIES else 1


def brief(row: Json, fields: tuple[str, ...], call: Call) -> Json:
    picked = pick(row, fields)
    return {k: clipped(call, v, 120) if isinstance(v, str) else v for k, v in picked.items()}


@mcp_tool_handler(READ, chart=True, everyday=True, limit=7_900, fans_out=True)
async def triage_server(call: Call, server_id: ServerId) -> Json:
    """Start here when a server misbehaves. Ranked findings, with steps in load and the commands
    run near them; then its state, CPU, memory, disks and network over 12 h, alerts and events.
    """
    api, readings = call.api, Readings.last(call.api, server_id, KEPT_HOURS, FULL_PAGE)
    missing: list[ApiError] = []

    async def server() -> Json:
        # A list's row may lack fields of the record, so even a host found by name is read.
        try:
            record = await api.record(f"servers/servers/{server_id}/")
        except ApiError as error:
            if error.status == 404:
                missing.append(error)
            raise
        fields = ("name", "is_connected", "remote_ip", "os_name", "os_version", "load", "boot_time")
        return brief(record, (*fields, "cpu_logical_cores"), call) | {
            "status": dig(record, "status", "text"),
            "memory": readable(record.get("physical_memory"), "B"),
        }

    async def alerts() -> Json:
        reply = await api.get("alerts/", server=server_id, page_size=100)
        ranked = sorted(rows_of(reply), key=lambda row: severity_rank(row.get("severity")))
        shown = [brief(row, ALERT_FIELDS, call) for row in ranked[:_SHOWN]]
        return {"open": dig(reply, "count") or len(ranked), "worst": shown}

    async def events() -> list[Json]:
        query = {"server": server_id, "page_size": _SHOWN, "ordering": "-added_at"}
        rows = rows_of(await api.get("events/events/", **query))[:_SHOWN]
        return [brief(row, ("added_at", "record", "description"), call) for row in rows]

    steps: list[Movement] = []
    nearby: dict[object, Json] = {}

    async def watched(name: str) -> Json:
        """A metric's statistics. A step in it is looked into while the other reads go on."""
        metric, since = METRICS[name], datetime.now(UTC) - timedelta(hours=KEPT_HOURS)
        samples = await readings.samples(metric.series)
        lines = lines_of(metric, samples)
        step = largest_movement(Host(server_id.lower(), server_id), metric, lines, since)
        if step and step.change.shape == "step":
            steps.append(step)
            _, commands = await together(
                step.compare_with_yesterday(call), commands_near(call, step)
            )
            nearby.update({row.get("id"): row for row in rows_of(commands) or [commands] if row})
        return _busiest_disk(samples) if name == "disk_io" else usage_statistics(name, samples)

    found = await gather_named(
        server=server(),
        cpu=watched("cpu"),
        memory=watched("memory"),
        disk_io=watched("disk_io"),
        disks=readings.disks(),
        network=readings.network(),
        alerts=alerts(),
        events=events(),
    )
    if missing:
        raise missing[0]
    steps.sort(key=lambda step: -abs(step.change.size))
    stepped = [(_severity_of_step(step), step.worded(call)) for step in steps]
    ranked = sorted([*_findings(found), *stepped], key=lambda finding: severity_rank(finding[0]))
    findings = [{"severity": severity, "finding": text} for severity, text in ranked]
    return {
        "findings": findings or "Nothing stands out.",
        "commands_near_steps": [*nearby.values()] if steps else None,
        **_leaner(found),
    }


def _severity_of_step(step: Movement) -> str:
    return "warning" if step.change.size > 0 and not step.is_daily else "info"


def _busiest_disk(samples: list[Sample]) -> Json:
    devices = by_device(samples)
    if not devices:
        return NO_SAMPLES

    def moved(device: str) -> float:
        return sum(rate for _, rate in points_of(devices[device], *METRICS["disk_io"].fields))

    device = max(devices, key=moved)
    return {"device": device or None, **io_statistics(devices[device])}


def _leaner(value: Json) -> Json:
    """Drops the statistics that triage can do without."""

    def lean(item: object) -> object:
        if isinstance(item, list):
            return [*map(lean, item)]
        return _leaner(item) if isinstance(item, dict) else item

    dropped = ("p95", "min", "samples", "used") if "trend" in value else ()
    return {key: lean(item) for key, item in value.items() if key not in dropped}


def _findings(found: Json) -> Iterator[Finding]:
    for name, part in found.items():
        if is_failure(part):
            yield "warning", f"{name} could not be read, so this triage is incomplete."
    if found["server"].get("is_connected") is False:
        yield "critical", "The server is offline: its agent is not connected."
    yield from _usage_findings("cpu", "CPU", found["cpu"])
    yield from _usage_findings("memory", "Memory", found["memory"])
    for disk in [] if is_failure(found["disks"]) else found["disks"]:
        yield from _usage_findings("disk", f"Disk {disk.get('mount_point')}", disk)
    if open_alerts := found["alerts"].get("worst"):
        worst = open_alerts[0]
        severity = SEVERITIES[severity_rank(worst.get("severity"))]
        what = worst.get("title") or worst.get("alert_type")
        yield severity, f"{found['alerts']['open']} open alert(s); the worst: {what}."


def _usage_findings(metric: str, label: str, stats: Json) -> Iterator[Finding]:
    if "current" not in stats:
        if metric == "disk" and is_failure(stats):
            yield "warning", f"{label} could not be read, so this triage is incomplete."
        if stats.get("available") is False:
            yield "info", f"{label} has no samples in the last {KEPT_HOURS} h."
        return
    newest = parse_time(stats["to"])
    stale = newest is not None and datetime.now(UTC) - newest > STALE_AFTER
    if stale and metric == "cpu":
        yield "warning", f"No metrics since {stats['to']}: current values are from then."
    first = next(value for value in stats["trend"] if value is not None)
    rise = f", up from {first}%" if stats["current"] - first >= 10 else ""
    if severity := stats["level"]:
        free = f" ({stats['free']} free)" if stats.get("free") else ""
        yield severity, f"{label} is at {stats['current']}%{free}{rise}."
    elif severity_of(metric, stats["peak"]) == "critical":
        yield "info", f"{label} peaked at {stats['peak']}% at {stats['peak_at']}."
