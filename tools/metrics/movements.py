"""A host's changes in CPU, memory and disk I/O, with what may explain them."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tools.alpacon.changes import DAY, Change, Scale, find_change, in_factors, in_points, is_daily
from tools.alpacon.entries import command_entry
from tools.alpacon.history import COMMANDS, Scope, began_at, read_back
from tools.alpacon.hosts import Host
from tools.alpacon.readings import by_device
from tools.alpacon.series import Point, Sample, in_time_order, points_of, readable
from tools.alpacon.times import stamp, zone_in_use
from utils.client.pages import FULL_PAGE, all_rows
from utils.errors import GatewayError
from utils.handler import Call, Json

_COMMANDS_SHOWN = 3
_AROUND_ONSET = {  # a ramp's onset is an estimate
    "step": (timedelta(minutes=15), timedelta(minutes=2)),
    "ramp": (timedelta(minutes=30), timedelta(minutes=15)),
}


@dataclass(frozen=True)
class Metric:
    series: str
    label: str
    unit: str
    scale: Scale
    fields: tuple[str, ...] = ("usage",)
    """They are added up."""
    hourly_fields: tuple[str, ...] = ("avg",)


_BOTH_WAYS = ("avg_read_bps", "avg_write_bps")
METRICS = {
    "cpu": Metric("cpu", "CPU", "%", in_points(15)),
    "memory": Metric("memory", "Memory", "%", in_points(10)),
    "disk_io": Metric("disk-io", "Disk I/O", "B/s", in_factors(3, 2**20), _BOTH_WAYS, _BOTH_WAYS),
}


@dataclass
class Movement:
    host: Host
    metric: Metric
    device: str
    change: Change
    is_daily: bool | None = None

    def worded(self, call: Call) -> str:
        change, unit = self.change, self.metric.unit
        what = f"{self.metric.label} on {self.device}" if self.device else self.metric.label
        way = "up" if change.size > 0 else "down"
        levels = f"from {readable(change.before, unit)} to {readable(change.after, unit)}"
        onset = stamp(change.onset, zone_in_use(call))
        if change.shape == "step":
            text = f"{what} stepped {way} {levels} at {onset}"
        else:
            text = f"{what} has ramped {way} {levels} since about {onset}"
        return f"{text}, as it did yesterday." if self.is_daily else f"{text}."

    async def compare_with_yesterday(self, call: Call) -> None:
        """Reading hourly means is unconfirmed, so a failure only leaves the question open."""
        now, margin = datetime.now(UTC), timedelta(hours=2)
        hours = {"start": stamp(self.change.onset - DAY - margin), "end": stamp(now - DAY + margin)}
        path = f"metrics/hourly/{self.metric.series}/"
        try:
            rows = await all_rows(call.api, path, server=self.host.id, page_size=FULL_PAGE, **hours)
        except GatewayError:
            return
        samples = by_device(in_time_order(rows)).get(self.device, [])
        means = points_of(samples, *self.metric.hourly_fields)
        self.is_daily = is_daily(self.change, means, self.metric.scale, now)


def lines_of(metric: Metric, samples: list[Sample]) -> dict[str, list[Point]]:
    """By device, where the metric has any."""
    devices = {"": samples} if metric.unit == "%" else by_device(samples)
    return {device: points_of(found, *metric.fields) for device, found in devices.items()}


def largest_movement(
    host: Host, metric: Metric, lines: dict[str, list[Point]], since: datetime
) -> Movement | None:
    movements = [
        Movement(host, metric, device, change)
        for device, points in lines.items()
        if (change := find_change(points, metric.scale, since))
    ]
    return max(movements, key=lambda movement: abs(movement.change.size), default=None)


async def commands_near(call: Call, movement: Movement) -> list[Json] | Json:
    """Those submitted closest to the onset. Being near it does not make one the cause."""
    onset, (lead, lag) = movement.change.onset, _AROUND_ONSET[movement.change.shape]
    scope = Scope(None, [movement.host], onset - lead, onset + lag)
    try:
        # The metrics need no MFA, so they are still given to one who lacks it.
        await call.session.identity.require_mfa(call.api.target, "command")
        found = await read_back(call, COMMANDS, scope, FULL_PAGE)
    except GatewayError as error:
        return {"error": str(error)}
    nearest = sorted(found.rows, key=lambda row: abs((began_at(row) or onset) - onset))
    return [command_entry(call, row) for row in nearest[:_COMMANDS_SHOWN]]
