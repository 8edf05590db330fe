"""`runs`: finding, reading, continuing and giving up runs, whoever of your gateways began them."""

from typing import Any

import click

from utils.cli import options
from utils.cli.assembly import Program
from utils.cli.shell import exit_codes
from utils.cli.shell.many_hosts import conclude, follow_run, output_options
from utils.cli.shell.shell import Shell
from utils.shaping.fit import dumps
from utils.shaping.values import Json

_run_id = click.argument("run_id")


@click.group(invoke_without_command=True)
@click.pass_context
def runs(context: click.Context) -> None:
    """List, show, continue or cancel runs. By itself, it lists them."""
    if context.invoked_subcommand is None:
        context.invoke(list_runs)


@runs.command("list")
@click.option("--limit", type=int, metavar="N", help="How many, at most 50. Default: 10.")
@options.as_json
@options.workspace
@click.pass_obj
def list_runs(program: Program, /, limit: int | None, as_json: bool, **place: Any) -> None:
    """Your runs of the last seven days, newest first."""
    shell = Shell(program, **place)

    async def job() -> int:
        envelope = await shell.call("list_fleet_runs", limit=limit)
        if as_json:
            shell.screen.write(f"{dumps(envelope)}\n")
        elif envelope["status"] == "success":
            from utils.cli.rendering import print_rows

            print_rows([_row(run) for run in envelope["data"]])
        else:
            shell.complain(envelope)
        return exit_codes.of_result(envelope)

    shell.exit_after(job)


def _row(run: Json) -> Json:
    counts = (f"{count} {status.replace('_', ' ')}" for status, count in run["last_seen"].items())
    shown = {key: run[key] for key in ("run_id", "started_at", "job", "hosts")}
    return shown | {"last_seen": ", ".join(counts)}


@runs.command()
@_run_id
@click.option("--wait", is_flag=True, help="Wait for the hosts that have started.")
@click.option("--grep", metavar="PATTERN", help="Show only matching lines of output.")
@options.as_json
@options.workspace
@click.pass_obj
def show(
    program: Program, /, run_id: str, wait: bool, grep: str | None, as_json: bool, **place: Any
) -> None:
    """Every host's outcome, alike ones together. It starts nothing."""
    shell = Shell(program, **place)

    async def job() -> int:
        arguments = {"run_id": run_id, "grep": grep, "timeout": None if wait else 0}
        return conclude(shell, await shell.call("collect_fleet_run", **arguments), as_json)

    shell.exit_after(job)


@runs.command("continue")
@_run_id
@click.option("--max-failures", type=int, metavar="N", help="Raise it to go on past failures.")
@output_options
@options.work_session
@options.timeout
@options.yes
@options.workspace
@click.pass_obj
def continue_run(
    program: Program,
    /,
    grouped: bool,
    as_json: bool,
    yes: bool,
    workspace: str | None,
    region: str | None,
    **arguments: Any,
) -> None:
    """Start the hosts that are outstanding, under the run's own plan. None runs twice."""
    shell = Shell(program, yes, workspace, region)
    shell.winds_down = True
    shell.exit_after(lambda: follow_run(shell, "continue_fleet_run", arguments, grouped, as_json))


@runs.command()
@_run_id
@options.as_json
@options.workspace
@click.pass_obj
def cancel(program: Program, /, run_id: str, as_json: bool, **place: Any) -> None:
    """Give up the hosts that have not started. A command that was sent goes on."""
    shell = Shell(program, **place)

    async def job() -> int:
        envelope = await shell.call("cancel_fleet_run", run_id=run_id)
        return conclude(shell, envelope, as_json, was_streamed=True)

    shell.exit_after(job)
