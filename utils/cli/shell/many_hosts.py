"""A run on many hosts: `host: line` as it comes, then how each host ended."""

from collections import Counter

import click

from utils.cli import options
from utils.cli.shell import exit_codes
from utils.cli.shell.exactness import loss_in
from utils.cli.shell.screen import Screen
from utils.cli.shell.shell import Shell, countdown
from utils.shaping.fit import dumps
from utils.shaping.values import Json
from utils.shaping.visible import visible

output_options = options.combined(
    click.option("-g", "--group", "grouped", is_flag=True, help="Print alike outputs once."),
    options.as_json,
)


class _Lines:
    """Puts each line after its host's name. A line waits for its end, so none is mixed."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._unfinished: dict[str, list[str]] = {}
        self.shown: Counter[str] = Counter()
        """Characters of each host's output."""
        self._repeated: Counter[str] = Counter()

    def expect_repeats(self) -> None:
        """A call that continues a run gives each host's output from its start again."""
        self._repeated = self.shown.copy()

    def add(self, host: str, text: str) -> None:
        repeated = min(self._repeated[host], len(text))
        self._repeated[host] -= repeated
        self.shown[host] += len(text) - repeated
        ended, newline, rest = text[repeated:].rpartition("\n")
        if newline:
            self._write(host, "".join([*self._unfinished.pop(host, []), ended]))
        if rest:
            self._unfinished.setdefault(host, []).append(rest)

    def finish(self) -> None:
        for host, pieces in self._unfinished.items():
            self._write(host, "".join(pieces))

    def _write(self, host: str, text: str) -> None:
        # Cleaned first, or a host's carriage return could take the name off its line.
        lines = (text if self._screen.is_redirected else visible(text)).split("\n")
        self._screen.write("".join(f"{host}: {line}\n" for line in lines))


async def follow_run(shell: Shell, tool: str, arguments: Json, grouped: bool, as_json: bool) -> int:
    """Call a tool that starts hosts, and stay with its run through approvals."""
    lines = _Lines(shell.screen)
    if not (grouped or as_json):
        shell.caller.follow(lines.add)
    time_left = countdown(arguments["timeout"])
    shell.screen.progress(0, None, "Waiting for the first host")
    envelope = await shell.call(tool, **arguments)
    if envelope["status"] == "pending_approval" and time_left() != 0 and not shell.is_interrupted:
        held = envelope["data"]["counts"]["pending_approval"]
        shell.screen.say(f"Waiting for a person to approve it in Alpacon ({held} held).", "yellow")
        lines.expect_repeats()
        run_id = envelope["run_id"]
        continued = await shell.call("continue_fleet_run", run_id=run_id, timeout=time_left())
        envelope = {"run_id": run_id} | continued
    lines.finish()
    return conclude(shell, envelope, as_json, was_streamed=bool(lines.shown))


def conclude(shell: Shell, envelope: Json, as_json: bool, was_streamed: bool = False) -> int:
    from utils.cli.shell.run_report import print_report

    if as_json:
        shell.screen.write(f"{dumps(envelope)}\n")
    else:
        print_report(shell, envelope, was_streamed)
    return exit_codes.of_result(envelope) or shell.judge_output(loss_in(envelope, {}, was_streamed))
