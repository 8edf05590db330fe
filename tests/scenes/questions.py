"""The sweep's scenes for the tools that answer questions about a fleet."""

ARGUMENTS = {}
SHOWS = {"fleet_health": "worker-01"}
"""What each read must show."""
STATUS = {}
"""Where it is not success."""


async def stage(sim, gateway, tool):
    """Makes what the tool needs, and returns its ids by argument name."""
    return {}
