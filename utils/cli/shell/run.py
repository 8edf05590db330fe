"""`run`: a command on one host, as ssh would run it, or on many."""

import os
import re
import select
import sys
from typing import Any

import click

from utils.cli import options
from utils.cli.assembly import Program
from utils.cli.shell.many_hosts import follow_run, output_options
from utils.cli.shell.one_host import run_on_one
from utils.cli.shell.shell import Shell
from utils.cli.shell.suggestions import selectors
from utils.shaping.values import Json

# The spelling decides, not the count, so that a script's output does not change with the fleet.
ONE_HOST = re.compile(r"(?!all\Z|(?:tag|group|os|is|run):|[!&])[^,\[\]*?\n]+", re.IGNORECASE)
_NEED_A_RUN = ("batch_size", "max_failures", "check", "pause_s", "dry_run")


class _RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """From the command's first word on, every word is the host's: `apt install -y` keeps -y."""
        valued = (p for p in self.params if isinstance(p, click.Option) and not p.is_flag)
        take_a_value = {name for option in valued for name in option.opts}
        has_hosts, words = False, enumerate(args)
        for at, word in words:
            if word == "--":
                break
            if word in take_a_value:
                next(words, None)
            elif not word.startswith("-"):
                if has_hosts:
                    return super().parse_args(ctx, [*args[:at], "--", *args[at:]])
                has_hosts = True
        return super().parse_args(ctx, args)


@click.command(cls=_RunCommand, options_metavar="[OPTIONS]")
@click.argument("hosts", shell_complete=selectors)
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@output_options
@click.option("-b", "--batch-size", type=int, metavar="N", help="Roll out N hosts at a time.")
@click.option("--max-failures", type=int, metavar="N", help="Failures that stop a rollout (1).")
@click.option("--check", metavar="COMMAND", help="Must pass on each host before the next batch.")
@click.option("--pause", "pause_s", type=float, metavar="SECONDS", help="Wait between batches.")
@options.switch("--dry-run", help="Show the plan, and send nothing.")
@click.option(
    "--ok-exit-code", "ok_exit_codes", type=int, multiple=True, metavar="N", help="Also a success."
)
@options.acting_as
@click.option(
    "-e",
    "--env",
    multiple=True,
    metavar="NAME[=VALUE]",
    help="Set a variable. NAME alone passes on yours, which keeps a secret off the line.",
)
@click.option("-p", "--purpose", metavar="TEXT", help="Why; it can spare a human review.")
@options.switch("--again", help="Run it anew, even if the same command has not ended.")
@click.option("-n", "--no-stdin", is_flag=True, help="Go ahead although stdin holds data.")
@options.timeout
@options.yes
@options.workspace
@click.pass_obj
def run(
    program: Program,
    /,
    hosts: str,
    command: tuple[str, ...],
    grouped: bool,
    as_json: bool,
    env: tuple[str, ...],
    ok_exit_codes: tuple[int, ...],
    no_stdin: bool,
    yes: bool,
    workspace: str | None,
    region: str | None,
    **arguments: Any,
) -> None:
    """Run a command on one host or many.

    HOSTS is a name, all, 'web-*,!web-03', tag:role:db and so on. As in ssh, the command's words
    are joined with spaces. On one named host, the output and the exit code are the command's own;
    255 means that it has none. On many, each line follows its host's name, and the exit codes are
    those of `call`. Ctrl-C starts no more hosts, and says how to continue.
    """
    if command[0].startswith("-"):
        raise click.UsageError("The command starts with -. Give each option by itself, before --.")
    if not no_stdin and _stdin_has_data():
        raise click.UsageError(
            "A command gets no stdin, so it would miss this input. Use `cp`, or -n to go ahead."
        )
    arguments |= {
        "command": " ".join(command),
        "env": _variables(env) or None,
        "ok_exit_codes": list(ok_exit_codes) or None,
    }
    shell = Shell(program, yes, workspace, region)
    shell.winds_down = True
    is_plain = not (grouped or as_json) and all(arguments[name] is None for name in _NEED_A_RUN)
    if is_plain and ONE_HOST.fullmatch(hosts.strip()):
        shell.exit_after(lambda: run_on_one(shell, arguments | {"host": hosts}))
    arguments["hosts"] = hosts
    shell.exit_after(
        lambda: follow_run(shell, "execute_command_multi_server", arguments, grouped, as_json)
    )


def _stdin_has_data() -> bool:
    """`cat new | run HOST -- 'cat > old'` would empty the file."""
    if os.name != "posix" or sys.stdin is None or sys.stdin.isatty():
        return False
    is_ready, _, _ = select.select([sys.stdin], [], [], 0)
    return bool(is_ready and sys.stdin.buffer.read(1))


def _variables(stated: tuple[str, ...]) -> Json:
    variables = {}
    for name, equals, value in (text.partition("=") for text in stated):
        if not equals and name not in os.environ:
            raise click.UsageError(f"--env {name}: you have no such variable.")
        variables[name] = value if equals else os.environ[name]
    return variables
