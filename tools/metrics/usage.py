"""One server's metrics."""

from typing import Annotated, Unpack

from annotated_types import Ge
from typing_extensions import TypedDict

from tools.alpacon.params import PLACE, ServerId
from tools.alpacon.readings import KEPT_HOURS, MAX_DISKS, SHORTENED, Readings, each_disk
from tools.alpacon.times import PastTime
from utils.client.concurrency import gather_named
from utils.errors import GatewayError
from utils.handler import READ, Api, Call, Json, Result, mcp_tool_handler
from utils.handler.params import Paging, Text
from utils.shaping.rows import dig

URI = "metrics" + PLACE + "/{server_id}"


class Window(TypedDict, total=False):
    start_date: Annotated[PastTime, "Such as 2h or 14:00; at most 12 h ago"]
    end_date: Annotated[PastTime, "Default: now"]


def _readings(api: Api, server_id: str, window: Window) -> Readings:
    return Readings.between(api, server_id, window.get("start_date"), window.get("end_date"))


def _name(call: Call, server_id: str) -> str | None:
    """For the chart's title, where the caller gave a name."""
    return call.found[server_id].name if server_id in call.found else None


def _result(call: Call, readings: Readings, metric: str, statistics: object) -> Result:
    data = {"host": _name(call, readings.server_id), "metric_type": metric}
    return Result(data | {"statistics": statistics}, note=readings.note)


@mcp_tool_handler(READ, chart=True, uri=f"{URI}/cpu")
async def get_cpu_usage(call: Call, server_id: ServerId, **window: Unpack[Window]) -> Result:
    """A server's CPU use in percent: current, mean, p95, the peak and its time, and a trend."""
    readings = _readings(call.api, server_id, window)
    return _result(call, readings, "cpu", await readings.usage("cpu"))


@mcp_tool_handler(READ, chart=True, uri=f"{URI}/memory")
async def get_memory_usage(call: Call, server_id: ServerId, **window: Unpack[Window]) -> Result:
    """A server's memory use in percent: current, mean, p95, the peak and its time, and a trend."""
    readings = _readings(call.api, server_id, window)
    return _result(call, readings, "memory", await readings.usage("memory"))


@mcp_tool_handler(READ, chart=True, uri=f"{URI}/disk")
async def get_disk_usage(
    call: Call,
    server_id: ServerId,
    device: Annotated[str, "Default: every device"] | None = None,
    partition: Annotated[str, "Mount point or id"] | None = None,
    **window: Unpack[Window],
) -> Result:
    """How full a server's disks are: size, free space, percent used now and at peak, a trend."""
    readings = _readings(call.api, server_id, window)
    if device or partition:
        disk = await readings.disk(device=device or None, partition=partition or None)
        return _result(call, readings, "disk_usage", [disk])
    known = dig(
        await call.api.get("metrics/realtime/disk-usage/device/", server=server_id), "devices"
    )
    if not known or not isinstance(known, list):
        raise GatewayError(
            "The server reports no disk devices.",
            code="no_devices",
            next_action="See what it collects with get_collection_profile.",
        )
    disks = await each_disk(
        [({"device": name}, readings.disk(device=name)) for name in known[: 4 * MAX_DISKS]]
    )
    result = _result(call, readings, "disk_usage", disks)
    result.extra["devices_not_read"] = known[4 * MAX_DISKS :] or None
    return result


@mcp_tool_handler(READ, chart=True, uri=f"{URI}/disk-io")
async def get_disk_io(
    call: Call, server_id: ServerId, device: str | None = None, **window: Unpack[Window]
) -> Result:
    """Read and write rates of each disk of a server: current, mean, p95, peak and a trend."""
    readings = _readings(call.api, server_id, window)
    return _result(call, readings, "disk_io", await readings.disk_io(device))


@mcp_tool_handler(READ, chart=True, uri=f"{URI}/network/{{interface}}")
async def get_network_traffic(
    call: Call,
    server_id: ServerId,
    interface: Annotated[Text, "Name, such as eth0, or id"],
    **window: Unpack[Window],
) -> Result:
    """Traffic in and out of one interface, in bits a second: current, mean, p95, peak, a trend."""
    readings = _readings(call.api, server_id, window)
    return _result(call, readings, "traffic", await readings.traffic(interface))


@mcp_tool_handler(READ, chart=True, uri=f"{URI}/summary", fans_out=True)
async def get_server_metrics_summary(
    call: Call, server_id: ServerId, hours: Annotated[int, Ge(1), "At most 12"] = KEPT_HOURS
) -> Result:
    """CPU, memory, disks and network of a server in one call: current, mean, p95, peak, trend."""
    readings = Readings.last(call.api, server_id, hours)
    metrics: Json = await gather_named(
        cpu=readings.usage("cpu"),
        memory=readings.usage("memory"),
        disks=readings.disks(),
        network=readings.network(),
    )
    data = {"host": _name(call, server_id), "hours": min(hours, KEPT_HOURS), "metrics": metrics}
    return Result(data, note=SHORTENED if hours > KEPT_HOURS else None)


@mcp_tool_handler(
    READ,
    rows="id name target operator threshold duration_s severity is_default device",
    uri="alert-rules/{region}/{workspace}",
)
async def get_alert_rules(
    api: Api, server_id: ServerId | None = None, **paging: Unpack[Paging]
) -> object:
    """Alert rules, of the workspace or those that apply to one server."""
    return await api.get("metrics/alert-rules/", server=server_id, **paging)
