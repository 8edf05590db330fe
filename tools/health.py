"""The gateway's own state."""

from utils.handler import READ, Call, Json, mcp_tool_handler


@mcp_tool_handler(READ, credential="none", keywords="gateway version ping uptime")
async def health_check(call: Call) -> Json:
    """The gateway's version, uptime and whether it has credentials. It does not call Alpacon."""
    return call.session.runtime.health(call.session.identity.describe())
