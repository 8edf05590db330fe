"""The gateway's own state."""

from utils.handler import READ, Json, Session, mcp_tool_handler


@mcp_tool_handler(READ, credential="none")
async def health_check(session: Session) -> Json:
    """The gateway's version, uptime and whether it has credentials. It does not call Alpacon."""
    return session.runtime.health(session.identity.describe())
