"""The demo's recent past: a day of work by three people, and one change that went wrong."""

import time

from simulator.access import SESSIONS
from simulator.commands import new_command
from simulator.host import Host, Run
from simulator.metrics import add_step
from simulator.web import Json, iso
from simulator.world import World

HOUR_S = 3600
STEPPED_AGO_S = 50 * 60
CULPRIT = "cache-warmer --rebuild --threads 16 --daemon"


def past_command(world: World, host: Host, line: str, by: Json, ago_s: float) -> Json:
    at = time.time() - ago_s
    command = new_command(world, host, line, added_at=iso(at), shell="system", requested_by=by)
    command.run, command.started_at = Run("Done.\n", seconds=2), at
    return command.record


def add_history(world: World) -> None:
    """For a fleet of at least five hosts and two users, before anything else has happened in it."""
    now, users = time.time(), {row["username"]: row for row in world.rows("iam/users")}
    releaser, dba = (
        {"id": user["id"], "name": f"{user['first_name']} {user['last_name']}"}
        for user in (users["user1"], users["user2"])
    )
    db, cache = world.named("db-01"), world.named("cache-01")

    def add(table: str, ago_s: float, /, **fields: object) -> None:
        world.add(table, added_at=iso(now - ago_s), **fields)
        by_time = sorted(world.tables[table].items(), key=lambda item: item[1]["added_at"])
        world.tables[table] = dict(by_time)

    ended = iso(now - 19 * HOUR_S)
    granted = {"scopes": ["command", "webftp"], "sudo_policies": [], "requester_type": "user"}
    add(
        SESSIONS,
        21 * HOUR_S,
        **granted,
        title="Drop an unused index",
        description="The index orders_by_day slows writes and is never read.",
        status="completed",
        servers=[db.ref],
        assigned_user=dba,
        completed_at=ended,
        expires_at=ended,
    )
    past_command(world, db, "pg_dump orders -f /var/backups/orders.sql", dba, 20.5 * HOUR_S)
    moved = {"file_name": "orders.sql", "action": "download", "size": 26 * 2**30, "success": True}
    add("history/webftp-logs", 20.2 * HOUR_S, server=db.ref, user=dba, **moved)
    past_command(world, db, "psql orders -c 'DROP INDEX orders_by_day'", dba, 20 * HOUR_S)

    for host in world.hosts.values():
        if host.name.startswith("web-"):
            past_command(world, host, "deploy --release 41", releaser, 5 * HOUR_S)
    opened = {"username": "deploy", "remote_ip": "192.0.2.201", "closed_at": None}
    add("websh/sessions", 1.2 * HOUR_S, server=cache.ref, user=releaser, **opened)
    past_command(world, cache, CULPRIT, releaser, STEPPED_AGO_S + 90)
    add_step(world, cache, now - STEPPED_AGO_S, cpu_points=38, io_factor=12)
