"""What each agent has uploaded about its host. A few hosts differ from the rest."""

from simulator.host import Host
from simulator.metrics import MOUNTS, listed, part_id
from simulator.web import Json, Request, filtered, route
from simulator.world import World


def _packages(host: Host) -> list[Json]:
    versions = {
        "nginx": "1.26.2" if host.index % 50 == 10 else "1.24.0",
        "openssl": "3.0.2" if host.index % 20 in (5, 6) else "3.0.13",
    } | {f"lib{n}": "1.0" for n in range(400)}
    return [{"name": name, "version": v, "arch": "amd64"} for name, v in versions.items()]


@route("GET", "proc/*/")
def inventory(world: World, request: Request, kind: str) -> object:
    host = world.host(request.query.get("server"))
    hardware = ("cpu_type", "cpu_physical_cores", "cpu_logical_cores", "physical_memory")
    accounts = {0: "root", 1: "daemon", 2000: "operator"}
    if host.name.startswith("db-"):
        accounts[110] = "postgres"
    kinds: dict[str, list[Json]] = {
        "info": [{"hostname": host.record["name"], **{k: host.record[k] for k in hardware}}],
        "os": [{"name": "Ubuntu", "version": "24.04", "platform": "debian"}],
        "time": [{"timezone": "UTC", "boot_time": host.record["boot_time"], "uptime": 41 * 86_400}],
        "users": [
            {"uid": uid, "username": name, "login_enabled": name != "daemon"}
            for uid, name in accounts.items()
        ],
        "groups": [{"gid": 0, "groupname": "root"}, {"gid": 2000, "groupname": "alpacon"}],
        "packages": _packages(host) if kind == "packages" else [],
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
    rows = [
        {"id": part_id(host, row.get("name") or str(row)), **row}
        for row in filtered(request, kinds[kind])
    ]
    return listed(world, request, rows)
