"""The sweep's scenes for the tools that answer questions about a fleet."""

from tests.support import WEB

ARGUMENTS = {"fleet_inventory": {"package": "openssl", "hosts": "web-01"}}
SHOWS = {
    "fleet_health": "worker-01",
    "fleet_inventory": "3.0.13",
    "timeline": "hostname",
    "access_report": "systemctl status",
    "list_terminals": "192.0.2.7",
}
"""What each read must show."""
STATUS = dict.fromkeys(("reboot_system", "shutdown_system", "upgrade_system"), "running")
"""Where it is not success."""


def open_terminal(world, server_id=WEB, user=None):
    opened = {"username": "operator", "remote_ip": "192.0.2.7", "closed_at": None}
    server = world.host(server_id).ref
    return world.add("websh/sessions", server=server, user=user or world.me, **opened)


async def stage(sim, gateway, tool):
    """Makes what the tool needs, and returns its ids by argument name."""
    return {"terminal_id": open_terminal(sim.world)["id"]} if "terminal" in tool else {}
