"""The MCP clients that `setup` knows, and the entry by which each starts the gateway."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from utils.about import SERVER_NAME

READ_TOOLS = ("get_*", "list_*", "find_tools", "call_read_tool")


def _claude_command(command: list[str]) -> str:
    return shlex.join(["claude", "mcp", "add", "--scope", "user", SERVER_NAME, "--", *command])


def _json_entry(command: list[str], key: str = "mcpServers") -> str:
    return json.dumps({key: {SERVER_NAME: {"command": command[0], "args": command[1:]}}}, indent=2)


def _codex_entry(command: list[str]) -> str:
    program, arguments = (json.dumps(v, ensure_ascii=False) for v in (command[0], command[1:]))
    return f"[mcp_servers.{SERVER_NAME}]\ncommand = {program}\nargs = {arguments}"


def _opencode_entry(command: list[str]) -> str:
    """opencode runs every tool unasked unless told otherwise. Its last matching rule wins."""
    permission = {f"{SERVER_NAME}_*": "ask"}
    permission |= {f"{SERVER_NAME}_{pattern}": "allow" for pattern in READ_TOOLS}
    server = {"type": "local", "command": command}
    return json.dumps({"mcp": {SERVER_NAME: server}, "permission": permission}, indent=2)


@dataclass(frozen=True)
class Client:
    where: str
    write_entry: Callable[[list[str]], str] = _json_entry
    loads_on_demand: bool = False
    """The others may send every tool's schema with every request, so they get `--compact`."""

    def entry(self, program: str, flags: list[str]) -> str:
        compact = [] if self.loads_on_demand else ["--compact"]
        return self.write_entry([program, *compact, *flags])


CLIENTS = {
    "claude-code": Client("Run this:", _claude_command, loads_on_demand=True),
    "claude-desktop": Client("Add this to claude_desktop_config.json (Settings > Developer):"),
    "cursor": Client("Add this to ~/.cursor/mcp.json:"),
    "vscode": Client("Add this to .vscode/mcp.json:", partial(_json_entry, key="servers")),
    "codex": Client("Add this to ~/.codex/config.toml:", _codex_entry, loads_on_demand=True),
    "gemini": Client("Add this to ~/.gemini/settings.json:"),
    "opencode": Client("Add this to ~/.config/opencode/opencode.json:", _opencode_entry),
}
