"""The declaration of a tool, the catalog, and the path that every call takes.

Tools import what they need from here.
"""

from utils.client.api import Api, Json
from utils.handler.call import Call
from utils.handler.declaration import (
    DESTRUCTIVE,
    READ,
    WHOLE_ROWS,
    WRITE,
    Confirm,
    mcp_tool_handler,
)
from utils.shaping.result import Result

__all__ = [
    "DESTRUCTIVE",
    "READ",
    "WHOLE_ROWS",
    "WRITE",
    "Api",
    "Call",
    "Confirm",
    "Json",
    "Result",
    "mcp_tool_handler",
]
