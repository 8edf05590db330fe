"""The hosts that have left their own earlier level, largest change first."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from tools.alpacon.changes import can_compare
from tools.alpacon.hosts import Host, folded
from tools.alpacon.readings import KEPT_HOURS, Readings
from tools.alpacon.series import STALE_AFTER
from tools.alpacon.sweep import Sweep, refuse_a_costly_sweep
from tools.alpacon.times import stamp
from tools.metrics.movements import Metric, Movement, commands_near, largest_movement, lines_of
from utils.client.concurrency import map_concurrently, together
from utils.client.pages import FULL_PAGE, page_count
from utils.handler import Call, Json

BASELINE = timedelta(hours=6)
"""How much of the time before `since` shows what is usual for a host."""


def _start_for(since: datetime) -> str:
    return stamp(max(since - BASELINE, datetime.now(UTC) - timedelta(hours=KEPT_HOURS)))


async def refuse_if_costly(
    call: Call, hosts: Sequence[Host], metrics: Sequence[Metric], since: datetime
) -> None:
    online = [host for host in hosts if not host.is_offline]
    how_else = ", or with metric" if len(metrics) > 1 else ""
    await refuse_a_costly_sweep(call, len(online) * len(metrics), how_else)
    if call.api.target.is_service_token and online:
        # A series may come in pages, each of which is a request.
        query = {"server": online[0].id, "start": _start_for(since), "page_size": FULL_PAGE}
        pages = page_count(await call.api.get(f"metrics/realtime/{metrics[0].series}/", **query))
        await refuse_a_costly_sweep(call, len(online) * len(metrics) * pages, how_else)


async def what_changed(
    call: Call, hosts: Sequence[Host], metrics: Sequence[Metric], since: datetime, top: int
) -> Json:
    start, too_few = _start_for(since), {metric: list[Host]() for metric in metrics}

    async def movement_in(host: Host, metric: Metric) -> Movement | None:
        samples = await Readings(call.api, host.id, start, None, FULL_PAGE).samples(metric.series)
        fresh_from = datetime.now(UTC) - STALE_AFTER
        lines = {
            device: points
            for device, points in lines_of(metric, samples).items()
            if can_compare(points) and points[-1][0] >= fresh_from
        }
        if not lines:
            too_few[metric].append(host)
        return largest_movement(host, metric, lines, since)

    async def read(host: Host) -> list[Movement]:
        return [*filter(None, await together(*(movement_in(host, m) for m in metrics)))]

    sweep = Sweep(call, read)
    by_host = await sweep.over([host for host in hosts if not host.is_offline])
    movements = [movement for found in by_host.values() for movement in found]
    movements.sort(key=lambda movement: -abs(movement.change.size))
    await _compare_with_yesterday(call, movements)

    unusual = {host: [m for m in found if not m.is_daily] for host, found in by_host.items()}
    ranked = sorted(
        (host for host, found in unusual.items() if found),
        key=lambda host: -sum(abs(movement.change.size) for movement in unusual[host]),
    )
    daily = [host for host, found in by_host.items() if found and not unusual[host]]
    report = {
        "hosts_read": len(by_host),
        "hosts_changed": len(ranked),
        "ranked": await map_concurrently(lambda h: _entry(call, unusual[h]), ranked[:top]),
        "also_changed": folded(ranked[top:]) or None,
        "same_as_yesterday": folded(daily) or None,
        "too_few_samples": {m.series: folded(some) for m, some in too_few.items() if some} or None,
        "not_read": sweep.not_read or None,
    }
    if any(movement.is_daily is None for movement in movements):
        report["note"] = "Not all could be compared with yesterday, so some may be daily cycles."
    return report


async def _compare_with_yesterday(call: Call, movements: list[Movement]) -> None:
    most = 100 if call.api.target.is_service_token else len(movements)

    async def compare(movement: Movement) -> None:
        if call.remaining_s:
            await movement.compare_with_yesterday(call)

    await map_concurrently(compare, movements[:most], 48)


async def _entry(call: Call, movements: list[Movement]) -> Json:
    # A step's onset is exact, so it is the better clue.
    clue = max(movements, key=lambda m: (m.change.shape == "step", abs(m.change.size)))
    return {
        "host": clue.host.name,
        "changes": [movement.worded(call) for movement in movements],
        "commands_near": await commands_near(call, clue),
    }
