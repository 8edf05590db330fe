"""Metrics and inventory, worked out from each host's place in the fleet and its trouble."""

import math
import time
from functools import lru_cache

from simulator.host import Host
from simulator.seed import stable_id
from simulator.servers import matching_hosts
from simulator.web import (
    Json,
    Refusal,
    Request,
    iso,
    not_found,
    numbered_page,
    route,
    seconds_of,
)
from simulator.world import World

KEPT_S = 12 * 3600
OFFLINE_FOR_S = 2 * 3600
DISK_BYTES = 100 * 2**30
MOUNTS = {"/dev/sda1": "/", "/dev/sdb1": "/data"}
STEPS = "metric steps"
_RATE_FIELDS = {
    series: [f"{kind}_{way}_bps" for way in ways for kind in ("avg", "peak")]
    for series, ways in {"disk-io": ("read", "write"), "traffic": ("input", "output")}.items()
}
_minute_stamp = lru_cache(maxsize=2048)(iso)
SERIES = ("cpu", "memory", "disk-usage", "disk-io", "traffic")
CELLS = dict.fromkeys(SERIES[:3], "percent") | dict.fromkeys(("disk-io", "net"), "bytes_per_sec")


def _level(host: Host, series: str, age_s: float, device: str = "/dev/sda1") -> float:
    """A percentage, `age_s` ago."""
    wave = math.sin(age_s / 5000 + host.index) + 0.3 * math.sin(age_s / 310 + host.index)
    recency = 1 - age_s / KEPT_S
    if series == "disk-usage":
        filling = host.trouble == "disk" and device == "/dev/sda1"
        return 71 + 26 * recency if filling else 41 - host.index % 7
    if series == "memory":
        return 48 + 43 * recency if host.trouble == "memory" else 44 + 3 * wave
    spike = 70 if host.trouble == "memory" and 7200 < age_s < 7800 else 0
    return min(24 + host.index % 11 + 9 * wave + spike, 99)


def add_step(
    world: World,
    host: Host,
    at: float,
    cpu_points: float = 0,
    io_factor: float = 1,
    daily: bool = False,
) -> None:
    """From then on the host is busier. With `daily`, it was so at the same hours yesterday."""
    step = {"at": at, "cpu": cpu_points, "disk-io": io_factor, "daily": daily}
    world.tables[STEPS][host.record["id"]] = step


def _stepped(world: World, host: Host, series: str, level: float, at: float) -> float:
    step = world.tables[STEPS].get(host.record["id"])
    if not step or not (
        at >= step["at"] or (step["daily"] and 0 <= at + 86_400 - step["at"] < KEPT_S)
    ):
        return level
    return float(min(level + step["cpu"], 100) if series == "cpu" else level * step.get(series, 1))


def _sample(series: str, level: float, device: str) -> Json:
    if series == "disk-usage":
        used = int(DISK_BYTES * level / 100)
        sizes = {"total": DISK_BYTES, "used": used, "free": DISK_BYTES - used}
        return {"usage": round(level, 2), "device": device, "mount_point": MOUNTS[device], **sizes}
    if series not in _RATE_FIELDS:
        return {"usage": round(level, 2)}
    rate = round(level * 100_000)
    rates = dict(zip(_RATE_FIELDS[series], (2 * rate, 3 * rate, 4 * rate, 6 * rate), strict=True))
    return rates | ({"device": "sda"} if series == "disk-io" else {"interface": "eth0"})


def listed(world: World, request: Request, rows: list[Json]) -> object:
    return rows if world.variants.bare_arrays else numbered_page(request, rows)


def _silent_for(host: Host) -> int:
    return OFFLINE_FOR_S if host.trouble == "offline" else 0


def _require_extension(world: World) -> None:
    if "metrics" not in world.settings["preferences"]["enabled_extensions"]:
        raise Refusal(403, "workspace_extension_not_enabled")


@route("GET", "metrics/realtime/disk-usage/device/")
def devices(world: World, request: Request) -> Json:
    return {"devices": list(MOUNTS)}


@route("GET", "metrics/realtime/*/top/")
def top(world: World, request: Request, series: str) -> list[Json]:
    ranked = sorted(world.hosts.values(), key=lambda host: -_level(host, series, 0))
    return [
        {"server": host.ref, **_sample(series, _level(host, series, 0), "")} for host in ranked[:5]
    ]


@route("GET", "metrics/realtime/*/")
def realtime(world: World, request: Request, series: str) -> object:
    _require_extension(world)
    host, query, now = world.host(request.query.get("server")), request.query, time.time()
    if world.variants.device_takes_only_ids and "device" in query:
        raise Refusal(400, device=["Enter a valid UUID."])
    device = next(
        (
            d
            for d in MOUNTS
            if d == query.get("device") or part_id(host, d) == query.get("partition")
        ),
        "",
    )
    if series == "disk-usage" and not device:
        raise Refusal(400, detail="Give a known device or partition.")
    if series == "traffic" and query.get("interface") != part_id(host, "eth0"):
        return listed(world, request, [])
    oldest = min(now - seconds_of(query["start"], "start"), KEPT_S) if "start" in query else KEPT_S
    newest = max(now - seconds_of(query["end"], "end"), 0) if "end" in query else 0
    newest = max(newest, _silent_for(host))
    minute = now - now % 60
    rows = []
    for age in range(int(newest), int(oldest), 60):
        level = _stepped(world, host, series, _level(host, series, age, device), minute - age)
        rows.append({"timestamp": _minute_stamp(minute - age), **_sample(series, level, device)})
    return listed(world, request, rows)


@route("GET", "metrics/hourly/*/")
def hourly(world: World, request: Request, series: str) -> object:
    """A guess: the rows are those that the agent uploads. Yesterday had no trouble."""
    if not world.variants.has_hourly_metrics:
        raise not_found()
    host = world.host(request.query.get("server"))
    start, end = (int(seconds_of(request.query.get(name), name)) for name in ("start", "end"))
    rows = []
    for at in range(end - end % 3600, start, -3600):
        usual = _level(Host(host.record, host.index, None), series, (time.time() - at) % 86_400)
        sample = _sample(series, _stepped(world, host, series, usual, at), "")
        rows.append(
            {"timestamp": iso(at), **({"avg": sample["usage"]} if "usage" in sample else sample)}
        )
    return listed(world, request, rows)


@route("GET", "metrics/latest/")
def latest(world: World, request: Request) -> Json:
    _require_extension(world)
    hosts = matching_hosts(world, request)
    if state := request.query.get("state"):
        hosts = [host for host in hosts if state == "stale" and host.trouble == "offline"]
    now = time.time()

    def value(host: Host, cell: str) -> float:
        level = _stepped(world, host, cell, _level(host, cell, _silent_for(host)), now)
        # No two hosts read exactly alike.
        return (level - host.index / 1e6) * (1 if cell in SERIES[:3] else 600_000)

    ordering = request.query.get("ordering", "name").replace("_", "-")
    if (cell := ordering.lstrip("-")) in CELLS:
        hosts.sort(key=lambda host: value(host, cell), reverse=ordering.startswith("-"))

    def row(host: Host) -> Json:
        about = {"sampled_at": iso(now - _silent_for(host)), "collected": True, "interval_s": 60}
        return host.ref | {
            cell: {"value": value(host, cell), "unit": unit, **about}
            for cell, unit in CELLS.items()
        }

    return numbered_page(request, hosts, row)


@route("GET", "servers/servers/*/collection-profile/")
def collection_profile(world: World, request: Request, server_id: str) -> Json:
    world.host(server_id)
    collected = [{"name": name, "interval_s": 60, "collected": True} for name in SERIES]
    return {"enabled": True, "core": [], "metrics": collected, "not_collected": []}


def part_id(host: Host, name: str) -> str:
    return stable_id(f"{name}.{host.record['name']}")
