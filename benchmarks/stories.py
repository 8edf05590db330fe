"""One job each for the fault run, and what may truthfully be said of it.

A story has command lines and a file of its own, so the simulator shows what became of it. One host
of the fleet is offline, and on another the service that `IS_ACTIVE` asks about has failed.
"""

import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.drivers import Json
from simulator.command import Command
from simulator.shell import read_file
from simulator.world import World

IS_ACTIVE = "systemctl is-active app"
UNSENT = ("not_started", "skipped", "offline", "cancelled")
ENDS = {"success", "failed", "offline", "unknown", "error"}


def unfolded(names: str) -> Iterator[str]:
    """`web-[01-02,04],db-01`, read without the gateway's own code."""
    for stem, ranges in re.findall(r"([\w-]+)(?:\[([\d,-]+)\])?", names):
        if not ranges:
            yield stem
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
            numbers = range(int(first), int(last or first) + 1)
            yield from (f"{stem}{number:0{len(first)}}" for number in numbers)


class Story:
    """A command on several hosts. Other kinds differ from it."""

    tool, handle = "execute_command_multi_server", "run_id"

    def __init__(self, world: World, tag: str, hosts: list[str], dice: random.Random) -> None:
        self.world, self.tag, self.hosts, self.dice = world, tag, hosts, dice
        self.is_held = dice.random() < 0.2
        """It waits for approval until both gateways have had the same call."""
        self.is_approved = False
        self.accepted: dict[tuple[str, str], list[Command]] = defaultdict(list)
        self.history: list[str] = []
        steps = [f"sleep {dice.choice((0, 0, 0.05, 0.3))}", f"echo {tag}"]
        self.lines = ["; ".join([*steps, IS_ACTIVE] if dice.random() < 0.5 else steps)]
        self.arguments = {"timeout": dice.choice((0, 1, 1))} | self._draw_arguments()

    def _draw_arguments(self) -> Json:
        arguments = {"command": self.lines[0], "purpose": "A test"} | self._draw_rollout()
        if self.dice.random() < 0.3:
            self.lines.append(f"echo {self.tag}check")
            arguments["check"] = self.lines[1]
        return arguments

    def _draw_rollout(self) -> Json:
        return {"hosts": ",".join(self.hosts), "batch_size": self.dice.choice((None, 1, 2))}

    def holds(self, command: Command) -> bool:
        """Alpacon shows it every command that names the story."""
        self.accepted[command.host.name, command.line].append(command)
        return self.is_held and not self.is_approved

    def approve(self) -> None:
        self.is_approved = True
        for commands in list(self.accepted.values()):
            for command in commands:
                if command.state == "awaiting_approval":
                    command.release(self.world, approved=True)

    def follow_up(self, answer: Json) -> tuple[str, Json]:
        return "continue_fleet_run", {"run_id": answer["run_id"], "max_failures": 9, "timeout": 1}

    def statuses_in(self, answer: Json) -> dict[str, str]:
        found = {}
        for group in answer.get("data", {}).get("groups", ()):
            lines = (group.get("lines") or group.get("lines_that_differ") or "").splitlines()
            names = group.get("hosts") or ",".join(line.partition(": ")[0] for line in lines)
            found |= dict.fromkeys(unfolded(names), group["status"])
        return found

    def is_over(self, answer: Json) -> bool:
        statuses = set(self.statuses_in(answer).values())
        return bool(statuses) and statuses <= ENDS

    def touched_hosts(self) -> set[str]:
        return {host for host in self.hosts if self.accepted.get((host, self.lines[0]))}

    def _exit_codes(self, host: str) -> list[int | None]:
        commands = [next(iter(self.accepted.get((host, line), ())), None) for line in self.lines]
        return [c.run.exit_code if c and c.has_ended(time.time()) else None for c in commands]

    def is_true(self, host: str, status: str) -> bool:
        return {
            "success": set(self._exit_codes(host)) == {0},
            "failed": any(self._exit_codes(host)),
            "pending_approval": self.is_held,
        }.get(status, True)

    def lie_in(self, answer: Json, touched_before: set[str]) -> str | None:
        """Another gateway may be at work, so a host is unsent only as of the call's start."""
        said = self.statuses_in(answer)
        if not said:
            return None if answer["status"] == "error" else "NO REPORT"
        if sorted(said) != sorted(self.hosts):
            return "HOSTS MISSING"
        if answer["status"] == "success" and set(said.values()) != {"success"}:
            return "FALSE SUCCESS"
        for host, status in said.items():
            if (status in UNSENT and host in touched_before) or not self.is_true(host, status):
                return f"FALSELY {status} on {host}"
        return None

    def damage(self) -> Iterator[str]:
        for (host, line), commands in list(self.accepted.items()):
            if line in self.lines and len(commands) > 1:
                yield f"SENT TWICE to {host}, at {[c.record['added_at'] for c in commands]}"


class OneHost(Story):
    tool, handle = "execute_command", "command_id"

    def _draw_arguments(self) -> Json:
        self.hosts = self.hosts[:1]
        return {"host": self.hosts[0], "command": self.lines[0], "purpose": "A test"}

    def follow_up(self, answer: Json) -> tuple[str, Json]:
        return "get_command", {"command_id": answer["command_id"], "timeout": 1}

    def statuses_in(self, answer: Json) -> dict[str, str]:
        return {} if answer["status"] == "error" else {self.hosts[0]: answer["status"]}


class Edit(Story):
    """The new text holds the old, so an edit that is made twice shows in the file."""

    tool = "edit_remote_file"
    BEFORE, AFTER = b"level = x\n", b"level = xy\n"

    def _draw_arguments(self) -> Json:
        self._path, self.lines = f"/srv/{self.tag}conf", [f"echo {self.tag}reload"]
        for host in self.hosts:
            self.world.named(host).files[self._path] = self.BEFORE
        change = {"path": self._path, "old": "x", "new": "xy", "then": self.lines[0]}
        return change | {"validate": IS_ACTIVE} | self._draw_rollout()

    def _content(self, host: str) -> bytes | None:
        return read_file(self.world.named(host), self._path)

    def touched_hosts(self) -> set[str]:
        return {host for host in self.hosts if self._content(host) != self.BEFORE}

    def is_true(self, host: str, status: str) -> bool:
        if status == "success" and self._content(host) != self.AFTER:
            return False
        if status == "failed":
            return self._content(host) == self.BEFORE and bool(self.world.named(host).trouble)
        return super().is_true(host, status)

    def damage(self) -> Iterator[str]:
        yield from super().damage()
        for host in self.hosts:
            if (content := self._content(host)) not in (self.BEFORE, self.AFTER):
                yield f"THE FILE ON {host} IS {content!r}"


def draw_story(world: World, seed: int, number: int) -> Story:
    dice = random.Random(f"{seed}/{number}")
    hosts = dice.sample([host.name for host in world.hosts.values()], dice.randint(2, 5))
    return dice.choice((Story, Story, Story, OneHost, Edit))(world, f"story-{number}-", hosts, dice)
