"""`alpacon-gateway demo`: an operator's morning, as real MCP calls to a simulated workspace."""

import json
from collections.abc import Callable
from typing import Any

from mcp import Client, types
from rich.console import Console
from rich.text import Text

from simulator.demo import pointed_at
from simulator.server import Simulator
from simulator.story import add_history
from utils.config.settings import Settings
from utils.handler.session import Session
from utils.serving.sdk_server import sdk_server
from utils.shaping.values import Json

CONF = "/etc/app/app.conf"
_STYLES = {"success": "green", "failed": "red", "error": "red", "critical": "red"}


class Tour:
    def __init__(self, simulator: Simulator, session: Session, console: Console) -> None:
        self._simulator, self._console = simulator, console
        self._client = Client(sdk_server(session), elicitation_callback=self._confirm)

    async def _confirm(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        self._say("asks you", params.message.partition(" (")[0] + "? The tour says yes.")
        return types.ElicitResult(action="accept", content={"confirm": True})

    def _heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def _say(self, label: str, text: str = "") -> None:
        style = _STYLES.get(label, "yellow")
        self._console.print(Text.assemble("    ", (f"{label:<17}", style), text))

    async def _call(self, tool: str, **arguments: Any) -> Json:
        shown = (
            name if name.endswith("_id") else f"{name}={json.dumps(value)}"
            for name, value in arguments.items()
        )
        self._console.print(f"  > {tool}({', '.join(shown)})", style="cyan")
        result = await self._client.call_tool(tool, arguments)
        return result.structured_content or {}

    def _say_groups(self, run: Json) -> None:
        for group in run["data"]["groups"]:
            who = group["hosts"] if group["count"] <= 3 else f"{group['count']} hosts"
            lines = (group.get("output") or "sent nothing").splitlines()
            said = "  ".join(line for line in lines if line[0] not in "@ ")
            self._say(group["status"], f"{who}: {said}")

    async def run(self) -> None:
        self._console.print("A demo: 12 simulated servers, no account, nothing real is touched.")
        async with self._client:
            await self._find_the_odd_host()
            await self._ask_what_changed()
            await self._edit_and_undo()
            await self._free_a_disk()
        self._console.print("\nFor your own assistant: alpacon-gateway setup, or try --demo first.")

    async def _find_the_odd_host(self) -> None:
        self._heading("1. Is nginx up everywhere?")
        line = "systemctl is-active nginx"
        self._say_groups(
            await self._call("execute_command_multi_server", hosts="all", command=line)
        )

    async def _ask_what_changed(self) -> None:
        self._heading("2. It has been slow for an hour. What changed?")
        changed = (await self._call("fleet_health", since="2h"))["data"]["changes"]["ranked"][0]
        for change in changed["changes"]:
            self._say(changed["host"], change.partition(" at ")[0])
        culprit = changed["commands_near"][0]
        self._say("just before", f"{culprit['by']} ran: {culprit['command']}")

    async def _edit_and_undo(self) -> None:
        self._heading("3. Change a setting on the web servers, then think better of it")
        edit = await self._call(
            "edit_remote_file", hosts="web-*", path=CONF, old="debug", new="info"
        )
        self._say_groups(edit)
        self._say_groups(await self._call("undo_remote_edit", run_id=edit["run_id"]))

    async def _free_a_disk(self) -> None:
        self._heading("4. A full disk: the risky command waits for a person, then runs once")
        finding = (await self._call("triage_server", host="db-01"))["data"]["findings"][0]
        self._say(finding["severity"], finding["finding"])
        line = "rm /var/log/app.log.1.gz && echo removed"
        held = await self._call("execute_command", host="db-01", command=line, purpose="Free space")
        self._say(held["status"], "A person must approve it. The tour stands in for them.")
        self._simulator.decide_latest("approved")
        done = await self._call("get_command", command_id=held["command_id"])
        ended = done["data"]
        self._say(done["status"], f"exit {ended['exit_code']}: {ended['result'].strip()}")


async def tour(session_for: Callable[[Settings], Session], console: Console | None = None) -> None:
    simulator = Simulator()
    add_history(simulator.world)
    with simulator:
        session = session_for(pointed_at(simulator, Settings.model_construct()))
        await Tour(simulator, session, console or Console(markup=False, highlight=False)).run()
