"""`tools` and `call`: the catalog and the handler, from a shell."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from utils.about import PROGRAM, VERSION
from utils.errors import InvalidArgument, Refused
from utils.handler.caller import Answer, Caller
from utils.handler.catalog import View
from utils.handler.declaration import ToolSpec
from utils.handler.run import find_tool, run_tool
from utils.handler.search import search
from utils.handler.session import Session
from utils.serving.launch import run
from utils.shaping.envelope import Reply

if TYPE_CHECKING:
    from rich.progress import Progress

EXIT_CODES = {
    "success": 0,
    "error": 1,
    "failed": 3,
    "running": 4,
    "pending_approval": 5,
    "purpose_required": 6,
}
BAD_ARGUMENTS = 2


class TerminalCaller(Caller):
    def __init__(self, yes: bool) -> None:
        self._yes = yes
        self._bar: Progress | None = None

    @property
    def agent(self) -> tuple[str, str]:
        return f"{PROGRAM}-cli", VERSION

    @property
    def can_confirm(self) -> bool:
        return True

    async def confirm(self, question: str, retype: str | None) -> Answer:
        if self._yes:
            return Answer.YES
        if not sys.stdin.isatty():
            raise Refused(
                f"This needs confirmation: {question}",
                code="confirmation_unavailable",
                next_action="Nothing was sent. Run it in a terminal, or pass --yes.",
            )
        click.echo(question, err=True)
        try:
            if retype:
                typed = click.prompt(f"Type {retype} to confirm", err=True).strip()
                return Answer.YES if typed == retype else Answer.WRONG_NAME
            return Answer.YES if click.confirm("Go ahead?", err=True) else Answer.NO
        except click.Abort:
            return Answer.CANCELLED

    async def progress(self, done: float, total: float | None, message: str) -> None:
        if not sys.stderr.isatty():
            return
        if self._bar is None:
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            from utils.cli.rendering import console

            text = TextColumn("{task.description}", markup=False)
            columns = (text, BarColumn(), TaskProgressColumn())
            self._bar = Progress(*columns, console=console(stderr=True), transient=True)
            self._bar.add_task("", total=None)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=message, completed=done, total=total)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def parse_arguments(spec: ToolSpec, pairs: Sequence[str]) -> dict[str, Any]:
    """Read each value by its parameter's type, so that `name=123` stays text."""
    arguments: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals or name in arguments:
            raise click.UsageError("Give each argument once, as KEY=VALUE.")
        kind = spec.schema["properties"].get(name, {}).get("type")
        if kind == "object" or (kind == "array" and text.lstrip().startswith("[")):
            try:
                arguments[name] = json.loads(text)
            except (ValueError, RecursionError):
                raise click.UsageError(f"{name} must be valid JSON.") from None
        elif kind == "array":
            arguments[name] = [item.strip() for item in text.split(",") if item.strip()]
        else:
            arguments[name] = text
    return arguments


def call(session: Session, tool: str, pairs: Sequence[str], yes: bool, as_json: bool) -> int:
    try:
        spec = find_tool(session, tool)
    except InvalidArgument as error:
        raise click.UsageError(tool + error.message.removeprefix("name")) from None
    if spec.credential != "none":
        session.identity.require_credentials()
    arguments, caller = parse_arguments(spec, pairs), TerminalCaller(yes)

    async def once() -> Reply:
        try:
            return await run_tool(session, caller, spec, arguments)
        finally:
            caller.close()
            await session.runtime.aclose()

    reply = run(once())
    if as_json:
        click.echo(reply.text)
    else:
        from utils.cli.rendering import print_result

        print_result(reply.envelope)
    if reply.envelope.get("error_code") == InvalidArgument.code:
        return BAD_ARGUMENTS
    return EXIT_CODES[reply.envelope["status"]]


def show_tools(view: View, query: str, as_json: bool) -> None:
    tools = replace(view, compact=False).reachable
    specs = list(tools.values())
    if query:
        specs = [tools[query]] if query in tools else search(specs, query)[:10]
    rows = [{"name": s.name, "effect": s.effect, "description": s.description} for s in specs]
    if as_json:
        schemas = ({"toolset": spec.toolset, "input_schema": spec.schema} for spec in specs)
        click.echo(json.dumps([row | more for row, more in zip(rows, schemas, strict=True)]))
        return
    from utils.cli.rendering import print_rows

    print_rows(rows)
    if query in tools:
        click.echo()
        print_rows(parameter_rows(tools[query]))


def parameter_rows(spec: ToolSpec) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "type": "|".join(schema.get("enum", ())) or schema["type"],
            "default": "required" if spec.parameters[name].required else schema.get("default"),
            "description": schema.get("description"),
        }
        for name, schema in spec.schema["properties"].items()
    ]
