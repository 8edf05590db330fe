"""One command on one host: its own output as it comes, and its own exit code."""

from collections.abc import Collection
from typing import Any

from utils.cli.shell import exit_codes
from utils.cli.shell.exactness import loss_in
from utils.cli.shell.shell import Shell, countdown
from utils.shaping.rows import dig
from utils.shaping.values import Json

_WANTS_PURPOSE = "Alpacon asks why this command is needed."
_UNFINISHED = {
    "running": "The command goes on. Only a kill on the host can stop it.",
    "pending_approval": "The command still runs if a person approves it.",
    "purpose_required": "Alpacon asked for a --purpose. It now judges the command without one, "
    "and may still run it.",
}


async def run_on_one(shell: Shell, arguments: Json) -> int:
    shell.caller.follow(lambda _, text: shell.screen.write(text))
    time_left = countdown(arguments["timeout"])
    envelope = await shell.call("execute_command", **arguments)

    def is_held(status: str) -> bool:
        return envelope["status"] == status and not shell.is_interrupted

    async def go_on(tool: str, **more: Any) -> Json:
        known = {"command_id": envelope["command_id"]}
        return known | await shell.call(tool, timeout=time_left(), **known, **more)

    if is_held("purpose_required") and (why := shell.caller.ask(_WANTS_PURPOSE, "Purpose")):
        envelope = await go_on("state_command_purpose", purpose=why)
    if is_held("pending_approval") and time_left() != 0:
        shell.screen.say("Waiting for a person to approve it in Alpacon.", "yellow")
        envelope = await go_on("get_command", after=envelope.get("cursor"))
    return _conclude(shell, envelope, arguments["ok_exit_codes"] or ())


def _conclude(shell: Shell, envelope: Json, ok_exit_codes: Collection[int]) -> int:
    exit_code, status = dig(envelope, "data", "exit_code"), envelope["status"]
    loss = loss_in(envelope, {}, was_streamed=True)
    shell.remark_on(envelope, "joined", "sudo_hint")
    exited = envelope.get("error_code") == "nonzero_exit"
    if status == "success" or (exited and exit_code in ok_exit_codes):
        return exit_codes.NOT_THE_COMMANDS if shell.judge_output(loss) else 0
    if exited and exit_code in range(1, 256):
        shell.judge_output(loss)
        return int(exit_code)
    if status in _UNFINISHED:
        shell.screen.say(_UNFINISHED[status], "yellow")
    else:
        shell.complain(envelope)
    if "command_id" in envelope and (status in _UNFINISHED or "resume" in envelope):
        shell.suggest("To follow it", "call", "get_command", f"command_id={envelope['command_id']}")
    return exit_codes.NOT_THE_COMMANDS
