"""The MCP servers of a chat, as one set of tools, resources and prompts."""

import contextlib
import os
import shlex
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp import Client, MCPError, StdioServerParameters, types

from utils.cli.chat.person import Person
from utils.errors import ConfigError

Sampler = Callable[[str, types.CreateMessageRequestParams], Awaitable[Any]]


def gateway_process(flags: dict[str, Any]) -> StdioServerParameters:
    arguments = [sys.argv[0]]
    for name, value in flags.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            arguments.append(flag)
        elif value is not None:
            values = value if isinstance(value, tuple) else [value]
            arguments += [f"{flag}={item}" for item in values]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("ANTHROPIC_")}
    environment.setdefault("ALPACON_MCP_LOG_LEVEL", "warning")
    return StdioServerParameters(command=sys.executable, args=arguments, env=environment)


def other_process(command_line: str) -> StdioServerParameters:
    """It gets the SDK's minimal environment, so none of our tokens."""
    try:
        command, *arguments = shlex.split(command_line)
    except ValueError:
        raise ConfigError("--server needs a command line, with its quotes closed.") from None
    return StdioServerParameters(command=command, args=arguments)


@dataclass(frozen=True)
class Offered:
    client: Client
    tool: types.Tool
    only_reads: bool


@dataclass
class Servers:
    person: Person
    sample: Sampler
    tools: dict[str, Offered] = field(default_factory=dict)
    resources: dict[str, Client] = field(default_factory=dict)
    """By URI or URI template."""
    prompts: dict[str, tuple[Client, types.Prompt]] = field(default_factory=dict)
    instructions: list[str] = field(default_factory=list)

    async def connect(
        self, processes: Sequence[StdioServerParameters], stack: contextlib.AsyncExitStack
    ) -> None:
        for number, process in enumerate(processes):
            try:
                client = await stack.enter_async_context(self._client(process, number))
            except (OSError, MCPError, ExceptionGroup):
                raise ConfigError(f"The MCP server {process.command} did not start.") from None
            await self._index(client, number)

    def _client(self, process: StdioServerParameters, number: int) -> Client:
        name = f"server {number}" if number else "alpacon"

        async def elicit(context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
            return await self.person.fill_in(name, params)

        async def roots(context: Any) -> types.ListRootsResult:
            return types.ListRootsResult.model_validate({"roots": [{"uri": Path.cwd().as_uri()}]})

        async def sample(context: Any, params: types.CreateMessageRequestParams) -> Any:
            return await self.sample(name, params)

        async def show_log(params: types.LoggingMessageNotificationParams) -> None:
            self.person.tell(f"  {name} {params.level}: {params.data}", "dim")

        return Client(
            process,
            elicitation_callback=elicit,
            list_roots_callback=roots,
            sampling_callback=sample,
            logging_callback=show_log,
            log_level="info",
        )

    async def _index(self, client: Client, number: int) -> None:
        offers = client.server_capabilities
        self.instructions += filter(None, [client.instructions])
        for tool in await _all(client.list_tools, "tools") if offers.tools else ():
            # The prefix keeps another server from taking over a name of the gateway's.
            name = f"s{number}_{tool.name}" if number else tool.name
            only_reads = bool(tool.annotations and tool.annotations.read_only_hint)
            self.tools["".join(c if c.isalnum() else "_" for c in name)[:64]] = Offered(
                client, tool, only_reads
            )
        if offers.resources:
            for resource in await _all(client.list_resources, "resources"):
                self.resources.setdefault(resource.uri, client)
            for template in await _all(client.list_resource_templates, "resource_templates"):
                self.resources.setdefault(template.uri_template, client)
        for prompt in await _all(client.list_prompts, "prompts") if offers.prompts else ():
            self.prompts.setdefault(prompt.name, (client, prompt))

    def owner_of(self, uri: str) -> Client | None:
        starts = ((known.partition("{")[0], client) for known, client in self.resources.items())
        return next((client for start, client in starts if start and uri.startswith(start)), None)


async def _all(fetch: Callable[..., Awaitable[Any]], key: str) -> list[Any]:
    pages = [await fetch()]
    while pages[-1].next_cursor and len(pages) < 100:
        pages.append(await fetch(cursor=pages[-1].next_cursor))
    return [item for page in pages for item in getattr(page, key)]
