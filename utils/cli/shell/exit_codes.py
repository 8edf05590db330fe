"""What the shell's commands exit with."""

from utils.errors import InvalidArgument
from utils.shaping.values import Json

BY_STATUS = {
    "success": 0,
    "error": 1,
    "failed": 3,
    "running": 4,
    "pending_approval": 5,
    "purpose_required": 6,
}
BAD_ARGUMENTS = 2
NOT_EXACT = 7
INTERRUPTED = 130
PIPE_CLOSED = 141
NOT_THE_COMMANDS = 255
"""As in ssh: on one host, every lower code is the command's own."""


def of_result(envelope: Json) -> int:
    if envelope.get("error_code") == InvalidArgument.code:
        return BAD_ARGUMENTS
    return BY_STATUS[envelope["status"]]
