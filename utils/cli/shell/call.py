"""`call`: any tool, by name."""

import click

from utils.cli import options
from utils.cli.assembly import Program
from utils.cli.shell import exit_codes
from utils.cli.shell.arguments import parse_arguments
from utils.cli.shell.exactness import loss_in, reports_a_run, shows_host_text
from utils.cli.shell.paging import all_pages
from utils.cli.shell.shell import Shell
from utils.cli.shell.suggestions import tool_arguments, tool_names
from utils.cli.shell.tools import help_for
from utils.handler.clock import DEFAULT_WAIT_S
from utils.shaping.fit import dumps


@click.command(add_help_option=False)
@click.argument("tool", required=False, shell_complete=tool_names, metavar="TOOL")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...", shell_complete=tool_arguments)
@click.option("--all", "every_page", is_flag=True, help="Fetch every page of a list.")
@options.yes
@options.as_json
@click.option("-h", "--help", "wants_help", is_flag=True, help="Show this, or TOOL's arguments.")
@click.pass_obj
def call(
    program: Program,
    tool: str | None,
    pairs: tuple[str, ...],
    every_page: bool,
    yes: bool,
    as_json: bool,
    wants_help: bool,
) -> None:
    """Call one tool.

    Give a list as a,b or as JSON, and an object as JSON. KEY@FILE reads a value from a file, and
    KEY@- from stdin.

    \b
    Exit codes: 0 success, 1 error, 2 bad arguments, 3 the command failed,
    4 still running, 5 waiting for approval, 6 a purpose is required,
    7 the redirected text is not exact.
    """
    context = click.get_current_context()
    if tool is None:
        click.echo(context.get_help(), err=not wants_help)
        context.exit(0 if wants_help else exit_codes.BAD_ARGUMENTS)
    if wants_help and tool in program.tools():
        click.echo(help_for(program.tools()[tool], context))
        return
    shell = Shell(program, yes)
    spec = shell.tool(tool)
    arguments = parse_arguments(spec, pairs)
    if arguments.get("scheduled_at"):  # whoever schedules work does not mean to stay for it
        arguments.setdefault("timeout", DEFAULT_WAIT_S)
    shell.winds_down = spec.waits and reports_a_run(spec)

    async def job() -> int:
        if every_page:
            envelope = await all_pages(shell, spec, arguments)
        else:
            envelope = await shell.call(spec.name, **arguments)
        if as_json:
            shell.screen.write(f"{dumps(envelope)}\n")
        else:
            from utils.cli.shell.results import print_result

            print_result(shell.screen, envelope)
        code = exit_codes.of_result(envelope)
        pages_by_itself = as_json and "max_chars" in arguments
        if code or pages_by_itself or not shows_host_text(spec):
            return code
        return shell.judge_output(loss_in(envelope, arguments))

    shell.exit_after(job)
