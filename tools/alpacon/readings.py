"""Fetching one server's series and reducing each to statistics."""

from collections import defaultdict
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from tools.alpacon.series import Sample, in_time_order, readable, summarize
from utils.client.concurrency import gather_named
from utils.client.pages import FULL_PAGE, all_rows
from utils.errors import ApiError, InvalidArgument
from utils.handler import Api, Json
from utils.handler.params import UUID
from utils.shaping.rows import dig
from utils.shaping.values import parse_time

KEPT_HOURS = 12
MAX_DISKS = 8
SHORTENED = f"Alpacon keeps {KEPT_HOURS} hours of samples, so the window was shortened."
NO_SAMPLES: Json = {"available": False, "message": "No samples in this window."}
THRESHOLDS = {"cpu": (80, 95), "memory": (85, 95), "disk": (85, 95)}  # warning, critical
_VIRTUAL_INTERFACES = (
    *("docker", "br-", "veth", "virbr", "cni", "flannel", "cali", "vxlan", "tun", "tap"),
    *("lxc", "kube"),
)


def severity_of(metric: str, percent: float) -> str | None:
    warning, critical = THRESHOLDS[metric]
    return "critical" if percent >= critical else "warning" if percent >= warning else None


def usage_statistics(metric: str, samples: list[Sample]) -> Json:
    stats = summarize(samples, "usage", "%")
    return stats | {"level": severity_of(metric, stats.get("current", 0))}


def io_statistics(samples: list[Sample]) -> Json:
    return {
        way: summarize(samples, f"avg_{way}_bps", "B/s", f"peak_{way}_bps")
        for way in ("read", "write")
    }


def _device_of(row: Json) -> str:
    device = row.get("device") or ""
    return device if isinstance(device, str) else str(dig(device, "name") or device)


def by_device(samples: list[Sample]) -> dict[str, list[Sample]]:
    devices = defaultdict(list)
    for sample in samples:
        devices[_device_of(sample[1])].append(sample)
    return devices


def _is_named(row: Json, name: str) -> bool:
    mounts = row.get("mount_points")
    same_name = str(row.get("name")).removeprefix("/dev/") == name.removeprefix("/dev/")
    return same_name or row.get("id") == name or (isinstance(mounts, list) and name in mounts)


async def each_disk(disks: list[tuple[Json, Awaitable[Json]]]) -> list[Json]:
    """Takes what is known of each disk, and its reading. One that fails keeps its place."""
    found = await gather_named(**{str(at): read for at, (_, read) in enumerate(disks)})
    return [
        stats | {key: stats.get(key) or value for key, value in known.items()}
        for (known, _), stats in zip(disks, found.values(), strict=True)
    ]


@dataclass(frozen=True)
class Readings:
    api: Api
    server_id: str
    start: str
    end: str | None
    page_size: int | None = None
    """The tools that the peer also has ask as it does, with none."""

    @classmethod
    def between(cls, api: Api, server_id: str, start: str | None, end: str | None) -> Self:
        earliest = datetime.now(UTC) - timedelta(hours=KEPT_HOURS)
        began, ended = parse_time(start), parse_time(end)
        if began and ended and began >= ended:
            raise InvalidArgument("end_date", f"({end}) must be later than start_date ({start})")
        return cls(api, server_id, start or earliest.isoformat(), end)

    @classmethod
    def last(cls, api: Api, server_id: str, hours: int, page_size: int | None = None) -> Self:
        now = datetime.now(UTC)
        start = now - timedelta(hours=min(hours, KEPT_HOURS))
        return cls(api, server_id, start.isoformat(), now.isoformat(), page_size)

    @property
    def note(self) -> str | None:
        start = parse_time(self.start)
        too_old = start and datetime.now(UTC) - start > timedelta(hours=KEPT_HOURS, minutes=2)
        return SHORTENED if too_old else None

    async def _rows(self, path: str, **query: Any) -> list[Json]:
        paging = {"page_size": self.page_size} if self.page_size else {}
        return await all_rows(self.api, path, server=self.server_id, **paging | query)

    async def samples(self, series: str, **selector: str | None) -> list[Sample]:
        path = f"metrics/realtime/{series}/"
        return in_time_order(await self._rows(path, start=self.start, end=self.end, **selector))

    async def _of_device(self, series: str, device: str) -> list[Sample]:
        """Empty where the filter took the name for something else: it may take only ids."""
        try:
            devices = by_device(await self.samples(series, device=device))
        except ApiError as error:
            if error.status != 400:
                raise
            return []
        only = next(iter(devices)) if len(devices) == 1 else None
        if only is not None and (not only or UUID.fullmatch(only) or UUID.fullmatch(device)):
            return devices[only]
        return next(
            (found for name, found in devices.items() if _is_named({"name": name}, device)), []
        )

    async def _id_of(self, kind: str, name: str, argument: str) -> str:
        if UUID.fullmatch(name):
            return name
        rows = await self._rows(f"proc/{kind}/", page_size=FULL_PAGE)
        if found := next((row for row in rows if _is_named(row, name)), None):
            return str(found.get("id"))
        known = ", ".join(str(row.get("name")) for row in rows[:30]) or "none"
        raise InvalidArgument(argument, f"is not among this server's {kind}: {known}")

    async def usage(self, series: str) -> Json:
        return usage_statistics(series, await self.samples(series))

    async def disk(self, device: str | None = None, partition: str | None = None) -> Json:
        if partition:
            partition = await self._id_of("partitions", partition, "partition")
            samples = await self.samples("disk-usage", device=device, partition=partition)
        elif not (samples := await self._of_device("disk-usage", str(device))):
            rows = await self._rows("proc/partitions/", page_size=FULL_PAGE)
            if found := next((row for row in rows if _is_named(row, str(device))), None):
                samples = await self.samples("disk-usage", partition=str(found.get("id")))
        newest = samples[-1][1] if samples else {}
        return {
            "device": _device_of(newest) or device,
            "mount_point": newest.get("mount_point"),
            **{size: readable(newest.get(size), "B") for size in ("total", "used", "free")},
            **usage_statistics("disk", samples),
        }

    async def disk_io(self, device: str | None) -> Json:
        if device and (samples := await self._of_device("disk-io", device)):
            return {device: io_statistics(samples)}
        return {
            name or "disk": io_statistics(samples)
            for name, samples in by_device(await self.samples("disk-io")).items()
            if not device or _is_named({"name": name}, device)
        } or NO_SAMPLES

    async def traffic(self, interface: str) -> Json:
        interface = await self._id_of("interfaces", interface, "interface")
        samples = await self.samples("traffic", interface=interface)
        return {
            way: summarize(samples, f"avg_{way}_bps", "bit/s", f"peak_{way}_bps")
            for way in ("input", "output")
        }

    async def disks(self) -> list[Json]:
        """The root file system, then the other real, mounted ones."""
        partitions = await self._rows("proc/partitions/")
        mounted = [row for row in partitions if isinstance(row.get("mount_points"), list)]
        roots = [row for row in mounted if "/" in row["mount_points"]]
        root = sorted(roots, key=lambda row: bool(row.get("is_virtual")))[:1]
        others = [
            r for r in mounted if r["mount_points"] and not r.get("is_virtual") and r not in root
        ]
        chosen = root + others
        disks = await each_disk(
            [
                ({"mount_point": row["mount_points"][0]}, self.disk(partition=str(row.get("id"))))
                for row in chosen[:MAX_DISKS]
            ]
        )
        if len(chosen) > MAX_DISKS:
            disks.append({"not_read": f"{len(chosen) - MAX_DISKS} more"})
        return disks

    async def network(self) -> Json:
        """Traffic on the first interface that is up, a physical one if there is any."""
        rows = await self._rows("proc/interfaces/", page_size=FULL_PAGE)
        usable = [row for row in rows if row.get("is_up") and not row.get("is_loopback")]
        usable.sort(key=lambda row: str(row.get("name")).startswith(_VIRTUAL_INTERFACES))
        if not usable:
            return {"available": False, "message": "No network interface is up."}
        return {"interface": usable[0].get("name"), **await self.traffic(str(usable[0].get("id")))}
