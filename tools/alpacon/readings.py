"""Fetching one server's series and reducing each to statistics."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from tools.alpacon.series import in_time_order, readable, summarize
from utils.client.concurrency import map_concurrently
from utils.client.pages import all_rows
from utils.handler import Api, Json
from utils.shaping.values import parse_time

KEPT_HOURS = 12
MAX_DISKS = 8
SHORTENED = f"Alpacon keeps {KEPT_HOURS} hours of samples, so the window was shortened."
NO_SAMPLES: Json = {"available": False, "message": "No samples in this window."}
_VIRTUAL_INTERFACES = (
    *("docker", "br-", "veth", "virbr", "cni", "flannel", "cali", "vxlan", "tun", "tap"),
    *("lxc", "kube"),
)


@dataclass(frozen=True)
class Readings:
    api: Api
    server_id: str
    start: str
    end: str | None

    @classmethod
    def between(cls, api: Api, server_id: str, start: str | None, end: str | None) -> Self:
        earliest = datetime.now(UTC) - timedelta(hours=KEPT_HOURS)
        return cls(api, server_id, start or earliest.isoformat(), end or None)

    @classmethod
    def last(cls, api: Api, server_id: str, hours: int) -> Self:
        now = datetime.now(UTC)
        start = now - timedelta(hours=min(hours, KEPT_HOURS))
        return cls(api, server_id, start.isoformat(), now.isoformat())

    @property
    def note(self) -> str | None:
        start = parse_time(self.start)
        too_old = start and datetime.now(UTC) - start > timedelta(hours=KEPT_HOURS, minutes=2)
        return SHORTENED if too_old else None

    async def _samples(self, series: str, **selector: str | None) -> list[tuple[datetime, Json]]:
        query = {"server": self.server_id, "start": self.start, "end": self.end, **selector}
        return in_time_order(await all_rows(self.api, f"metrics/realtime/{series}/", **query))

    async def usage(self, series: str) -> Json:
        return summarize(await self._samples(series), "usage", "%")

    async def disk(self, **selector: str | None) -> Json:
        samples = await self._samples("disk-usage", **selector)
        newest = samples[-1][1] if samples else {}
        return {
            "device": newest.get("device") or selector.get("device"),
            "mount_point": newest.get("mount_point"),
            **{size: readable(newest.get(size), "B") for size in ("total", "used", "free")},
            **summarize(samples, "usage", "%"),
        }

    async def disk_io(self, device: str | None) -> Json:
        by_device = defaultdict(list)
        for when, row in await self._samples("disk-io", device=device):
            by_device[str(row.get("device") or device or "disk")].append((when, row))
        return {
            name: {
                way: summarize(samples, f"avg_{way}_bps", "B/s", f"peak_{way}_bps")
                for way in ("read", "write")
            }
            for name, samples in by_device.items()
        } or NO_SAMPLES

    async def traffic(self, interface: str) -> Json:
        samples = await self._samples("traffic", interface=interface)
        return {
            way: summarize(samples, f"avg_{way}_bps", "bit/s", f"peak_{way}_bps")
            for way in ("input", "output")
        }

    async def disks(self) -> list[Json]:
        """The root file system, then the other real, mounted ones."""
        partitions = await all_rows(self.api, "proc/partitions/", server=self.server_id)
        mounted = [row for row in partitions if isinstance(row.get("mount_points"), list)]
        roots = [row for row in mounted if "/" in row["mount_points"]]
        root = sorted(roots, key=lambda row: bool(row.get("is_virtual")))[:1]
        others = [
            r for r in mounted if r["mount_points"] and not r.get("is_virtual") and r not in root
        ]

        async def read(partition: Json) -> Json:
            disk = await self.disk(partition=partition.get("id"))
            return disk | {"mount_point": disk["mount_point"] or partition["mount_points"][0]}

        chosen = root + others
        disks = await map_concurrently(read, chosen[:MAX_DISKS])
        return disks + [{"not_read": f"{len(chosen) - MAX_DISKS} more"}] * (len(chosen) > MAX_DISKS)

    async def network(self) -> Json:
        """Traffic on the first interface that is up, a physical one if there is any."""
        rows = await all_rows(self.api, "proc/interfaces/", server=self.server_id, page_size=100)
        usable = [row for row in rows if row.get("is_up") and not row.get("is_loopback")]
        usable.sort(key=lambda row: str(row.get("name")).startswith(_VIRTUAL_INTERFACES))
        if not usable:
            return {"available": False, "message": "No network interface is up."}
        return {"interface": usable[0].get("name"), **await self.traffic(str(usable[0].get("id")))}
