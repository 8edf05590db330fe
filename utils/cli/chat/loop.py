"""Reading what the person types: messages, `@resource`, `/prompt` and `:commands`."""

import asyncio
import contextlib
import os
import re
import shlex
import signal
from collections.abc import Sequence
from typing import Any

import anthropic
from mcp import MCPError
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter

from utils.cli.chat.assistant import Assistant, text_of
from utils.cli.chat.person import Person
from utils.cli.chat.servers import Servers, gateway_process, other_process
from utils.errors import ConfigError

HELP = """\
Type a message. Tab completes; Ctrl-C stops an answer.
  @URI                 attach a resource
  /PROMPT key=value    start from a prompt
  :tools               list the tools
  :reset               forget the conversation
  :help  :quit"""


async def chat(model: str, flags: dict[str, Any], commands: Sequence[str]) -> None:
    if not (os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN")):
        raise ConfigError("ANTHROPIC_API_KEY is not set.")
    person = Person()
    assistant = Assistant(model, person)
    processes = [gateway_process(flags), *map(other_process, commands)]
    stack = contextlib.AsyncExitStack()
    try:
        await assistant.servers.connect(processes, stack)
        await _converse(assistant, person)
    finally:
        await stack.aclose()  # not `async with`: the clients would wrap our error in a group


async def _converse(assistant: Assistant, person: Person) -> None:
    servers = assistant.servers
    words = [
        *(f"@{uri}" for uri in servers.resources),
        *(f"/{name}" for name in servers.prompts),
        *(":help", ":tools", ":reset", ":quit"),
    ]
    completer = WordCompleter(words, WORD=True)
    lines: PromptSession[str] = PromptSession(completer=completer, complete_while_typing=False)
    person.tell(f"{len(servers.tools)} tools. Every write is shown to you first. Try :help.", "dim")
    while True:
        try:
            line = (await lines.prompt_async("you> ")).strip()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        if line == ":quit":
            return
        if line == ":reset":
            assistant.messages.clear()
            person.tell("The conversation is forgotten.", "dim")
        elif line == ":tools":
            for name, offered in servers.tools.items():
                person.tell(name if offered.only_reads else f"{name} (asks first)")
        elif line.startswith(":"):
            person.tell(HELP)
        elif line:
            await _turn(assistant, person, line)


async def _turn(assistant: Assistant, person: Person, line: str) -> None:
    async def respond() -> None:
        await assistant.answer(await _expanded(assistant.servers, line))

    task, loop = asyncio.create_task(respond()), asyncio.get_running_loop()
    previous = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(task.cancel))
    try:
        await task
    except asyncio.CancelledError:
        person.tell("\nStopped.", "yellow")
    except (anthropic.APIError, MCPError, ValueError) as error:
        person.tell(str(error), "red")
    finally:
        signal.signal(signal.SIGINT, previous)


async def _expanded(servers: Servers, line: str) -> str:
    name, _, rest = line.removeprefix("/").partition(" ")
    if line.startswith("/") and name in servers.prompts:
        client, prompt = servers.prompts[name]
        arguments = {
            k: v for k, equals, v in (w.partition("=") for w in shlex.split(rest)) if equals
        }
        if rest and not arguments and prompt.arguments:
            arguments = {prompt.arguments[0].name: rest}
        rendered = await client.get_prompt(name, arguments)
        return text_of([message.content for message in rendered.messages])
    for uri in re.findall(r"(?<!\S)@(\w+://\S*[^\s.,;:?!])", line):
        if (owner := servers.owner_of(uri)) is None:
            raise ValueError(f"No server has the resource {uri}.")
        line += f"\n\nResource {uri}:\n{text_of((await owner.read_resource(uri)).contents)}"
    return line
