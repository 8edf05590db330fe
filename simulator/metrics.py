"""Metrics and inventory, worked out from each host's place in the fleet and its trouble."""

import math
import time

from simulator.seed import stable_id
from simulator.web import Json, Refusal, Request, filtered, iso, numbered_page, route, seconds_of
from simulator.world import Host, World

KEPT_S = 12 * 3600
OFFLINE_FOR_S = 2 * 3600
DISK_BYTES = 100 * 2**30
MOUNTS = {"/dev/sda1": "/", "/dev/sdb1": "/data"}
SERIES = ("cpu", "memory", "disk-usage", "disk-io", "traffic")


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


def _sample(host: Host, series: str, age_s: float, device: str) -> Json:
    level = round(_level(host, series, age_s, device), 2)
    if series == "disk-usage":
        used = int(DISK_BYTES * level / 100)
        sizes = {"total": DISK_BYTES, "used": used, "free": DISK_BYTES - used}
        return {"usage": level, "device": device, "mount_point": MOUNTS[device], **sizes}
    ways = {"disk-io": ("read", "write"), "traffic": ("input", "output")}.get(series)
    if ways is None:
        return {"usage": level}
    rates = {
        f"{kind}_{way}_bps": round(level * 200_000 * burst * (place + 1))
        for place, way in enumerate(ways)
        for kind, burst in (("avg", 1), ("peak", 1.5))
    }
    return rates | ({"device": "sda"} if series == "disk-io" else {"interface": "eth0"})


def _list(world: World, request: Request, rows: list[Json]) -> object:
    return rows if world.variants.bare_arrays else numbered_page(request, rows)


def _require_extension(world: World) -> None:
    if "metrics" not in world.settings["preferences"]["enabled_extensions"]:
        raise Refusal(403, "workspace_extension_not_enabled")


@route("GET", "metrics/realtime/disk-usage/device/")
def devices(world: World, request: Request) -> Json:
    return {"devices": list(MOUNTS)}


@route("GET", "metrics/realtime/*/top/")
def top(world: World, request: Request, series: str) -> list[Json]:
    ranked = sorted(world.hosts.values(), key=lambda host: -_level(host, series, 0))
    return [{"server": host.ref, **_sample(host, series, 0, "")} for host in ranked[:5]]


@route("GET", "metrics/realtime/*/")
def realtime(world: World, request: Request, series: str) -> object:
    _require_extension(world)
    host, query, now = world.host(request.query.get("server")), request.query, time.time()
    device = next(
        (d for d in MOUNTS if d == query.get("device") or _id(host, d) == query.get("partition")),
        "",
    )
    if series == "disk-usage" and not device:
        raise Refusal(400, detail="Give a known device or partition.")
    if series == "traffic" and query.get("interface") != _id(host, "eth0"):
        return _list(world, request, [])
    oldest = min(now - seconds_of(query["start"], "start"), KEPT_S) if "start" in query else KEPT_S
    newest = max(now - seconds_of(query["end"], "end"), 0) if "end" in query else 0
    newest = max(newest, OFFLINE_FOR_S * (host.trouble == "offline"))
    minute = now - now % 60
    rows = [
        {"timestamp": iso(minute - age), **_sample(host, series, age, device)}
        for age in range(int(newest), int(oldest), 60)
    ]
    return _list(world, request, rows)


@route("GET", "metrics/latest/")
def latest(world: World, request: Request) -> Json:
    _require_extension(world)
    records = filtered(request, [host.record for host in world.hosts.values()])
    hosts = [world.hosts[record["id"]] for record in records]
    if state := request.query.get("state"):
        hosts = [host for host in hosts if state == "stale" and host.trouble == "offline"]
    ordering = request.query.get("ordering", "name").replace("_", "-")
    if (series := ordering.lstrip("-")) in SERIES:
        hosts.sort(key=lambda host: _level(host, series, 0), reverse=ordering.startswith("-"))

    def row(host: Host) -> Json:
        age = OFFLINE_FOR_S * (host.trouble == "offline")
        about = {"sampled_at": iso(time.time() - age), "collected": True, "interval_s": 60}
        cells = {name: (_level(host, name, age), "percent") for name in SERIES[:3]}
        cells |= dict.fromkeys(("disk-io", "net"), (cells["cpu"][0] * 200000.0, "bytes_per_sec"))
        return host.ref | {k: {"value": v, "unit": unit, **about} for k, (v, unit) in cells.items()}

    return numbered_page(request, hosts, row)


@route("GET", "servers/servers/*/collection-profile/")
def collection_profile(world: World, request: Request, server_id: str) -> Json:
    world.host(server_id)
    collected = [{"name": name, "interval_s": 60, "collected": True} for name in SERIES]
    return {"enabled": True, "core": [], "metrics": collected, "not_collected": []}


def _id(host: Host, name: str) -> str:
    return stable_id(f"{name}.{host.record['name']}")


@route("GET", "proc/*/")
def inventory(world: World, request: Request, kind: str) -> object:
    host = world.host(request.query.get("server"))
    hardware = ("cpu_type", "cpu_physical_cores", "cpu_logical_cores", "physical_memory")
    libraries = ["nginx", "openssl", *(f"lib{n}" for n in range(400))]
    kinds: dict[str, list[Json]] = {
        "info": [{"hostname": host.record["name"], **{k: host.record[k] for k in hardware}}],
        "os": [{"name": "Ubuntu", "version": "24.04", "platform": "debian"}],
        "time": [{"timezone": "UTC", "boot_time": host.record["boot_time"], "uptime": 41 * 86_400}],
        "users": [
            {"uid": uid, "username": name, "login_enabled": name != "daemon"}
            for uid, name in ((0, "root"), (1, "daemon"), (2000, "operator"))
        ],
        "groups": [{"gid": 0, "groupname": "root"}, {"gid": 2000, "groupname": "alpacon"}],
        "packages": [{"name": name, "version": "1.0", "arch": "amd64"} for name in libraries],
        "interfaces": [
            {"name": name, "is_up": True, "is_loopback": name == "lo", "mtu": 1500}
            for name in ("lo", "docker0", "eth0")
        ],
        "disks": [{"name": device[:-1]} for device in MOUNTS],
        "partitions": [
            {"name": device, "mount_points": [mount], "fs_type": "ext4", "is_virtual": False}
            for device, mount in MOUNTS.items()
        ],
    }
    rows = [{"id": _id(host, row.get("name") or str(row)), **row} for row in kinds[kind]]
    return _list(world, request, filtered(request, rows))
