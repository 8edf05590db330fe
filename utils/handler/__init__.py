"""The declaration of a tool, the catalog, and the path that every call takes.

Tools import what they need from here.
"""

from utils.client.api import Api
from utils.handler.call import Call
from utils.handler.caller import Caller
from utils.handler.declaration import (
    DESTRUCTIVE,
    READ,
    WHOLE_ROWS,
    WRITE,
    Confirm,
    mcp_tool_handler,
)
from utils.handler.session import Session
from utils.shaping.result import Result
from utils.shaping.values import Json

__all__ = [
    "DESTRUCTIVE",
    "READ",
    "WHOLE_ROWS",
    "WRITE",
    "Api",
    "Call",
    "Caller",
    "Confirm",
    "Json",
    "Result",
    "Session",
    "mcp_tool_handler",
]
