"""`alpacon-gateway demo`: an operator's morning, as real MCP calls to a simulated workspace."""

from collections.abc import Callable
from typing import Any

from mcp import Client, types
from rich.console import Console
from rich.text import Text

from simulator.demo import pointed_at
from simulator.server import Simulator
from simulator.web import Json
from utils.config.settings import Settings
from utils.handler.session import Session
from utils.serving.sdk_server import sdk_server

_BARS = "▁▂▃▄▅▆▇█"
_STYLES = {"success": "green", "failed": "red", "error": "red", "critical": "red"}


class Tour:
    def __init__(self, simulator: Simulator, session: Session, console: Console) -> None:
        self._simulator, self._console = simulator, console
        server = sdk_server(session)
        self._client = Client(server, elicitation_callback=self._confirm)

    async def _confirm(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        self._say("asks you", params.message.partition(" (")[0] + "? The tour says yes.")
        return types.ElicitResult(action="accept", content={"confirm": True})

    def _heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def _say(self, label: str, text: str = "") -> None:
        style = _STYLES.get(label, "yellow")
        self._console.print(Text.assemble("    ", (f"{label:<17}", style), text))

    async def _call(self, tool: str, shown: str, **arguments: Any) -> Json:
        self._console.print(f"  > {tool}({shown})", style="cyan")
        result = await self._client.call_tool(tool, arguments)
        return result.structured_content or {}

    async def run(self) -> None:
        self._console.print("A demo: 12 simulated servers, no account, nothing real is touched.")
        async with self._client:
            server_id = await self._diagnose()
            await self._fix(server_id)
            await self._check_the_fleet()
        self._console.print("\nFor your own assistant: alpacon-gateway setup, or try --demo first.")

    async def _diagnose(self) -> str:
        self._heading("1. What is wrong with db-01?")
        found = await self._call("list_servers", 'name="db-01"', name="db-01")
        server_id: str = found["data"]["results"][0]["id"]
        self._say(found["status"], server_id)
        triage = (await self._call("triage_server", "db-01", server_id=server_id))["data"]
        for finding in triage["findings"]:
            self._say(finding["severity"], finding["finding"])
        for name, stats in (("disk /, 12 h", triage["disks"][0]), ("cpu, 12 h", triage["cpu"])):
            bars = "".join(_BARS[int(value * len(_BARS) / 100)] for value in stats["trend"])
            self._say(name, f"{bars} now {stats['current']}%, peak {stats['peak']}%")
        path = "/var/log/app.log"
        shown = f'db-01, "{path}", grep="ERROR"'
        log = await self._call(
            "read_remote_file", shown, server_id=server_id, path=path, grep="ERROR"
        )
        self._say(log["status"], log["data"]["content"].splitlines()[-1])
        return server_id

    async def _fix(self, server_id: str) -> None:
        self._heading("2. A risky command waits for a person, then runs once")
        line = "rm /var/log/app.log.1.gz && echo removed"
        held = await self._call(
            "execute_command",
            f'db-01, "{line}"',
            server_id=server_id,
            command=line,
            purpose="Free space",
        )
        self._say(held["status"], "A person must approve it. Nothing has run.")
        self._simulator.decide_latest("approved")
        self._say("(console)", "The tour approves it, standing in for that person.")
        done = await self._call("get_command", "command_id", command_id=held["command_id"])
        self._say(
            done["status"], f"exit {done['data']['exit_code']}: {done['data']['result'].strip()}"
        )

    async def _check_the_fleet(self) -> None:
        self._heading("3. Is nginx up everywhere?")
        line, everywhere = "systemctl is-active nginx", list(self._simulator.world.hosts)
        run = await self._call(
            "execute_command_multi_server", f'all 12, "{line}"', server_ids=everywhere, command=line
        )
        for group in run["data"]["groups"]:
            names = [host["name"] for host in group.get("hosts", ())]
            said = group.get("output", "").strip() or group.get("error_code")
            self._say(
                group["status"], f"{', '.join(names) or str(group['count']) + ' hosts'}: {said}"
            )


async def tour(session_for: Callable[[Settings], Session], console: Console | None = None) -> None:
    with Simulator() as simulator:
        session = session_for(pointed_at(simulator, Settings.model_construct()))
        await Tour(simulator, session, console or Console(markup=False, highlight=False)).run()
