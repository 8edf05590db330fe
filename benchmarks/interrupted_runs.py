"""Runs whose gateways are killed, whose calls are repeated, and which two processes continue.

Each story has a command line of its own, so the simulator's records say what truly became of it.
"""

import asyncio
import json
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field

from benchmarks.drivers import Json
from benchmarks.replicas import Replica
from simulator.command import Command
from simulator.server import Simulator
from simulator.web import iso

CANCEL_RATE, AT_ONCE, MOST_STEPS = 0.15, 16, 5
FLEET = "execute_command_multi_server"
UNSENT = ("not_started", "skipped", "offline", "cancelled")


def unfolded(names: str) -> Iterator[str]:
    """`web-[01-02,04],db-01`, read without the gateway's own code."""
    for stem, ranges in re.findall(r"([\w-]+)(?:\[([\d,-]+)\])?", names):
        if not ranges:
            yield stem
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
            yield from (
                f"{stem}{n:0{len(first)}}" for n in range(int(first), int(last or first) + 1)
            )


def statuses_in(report: Json) -> dict[str, str]:
    found = {}
    for group in report["data"]["groups"]:
        lines = (group.get("lines") or group.get("lines_that_differ") or "").splitlines()
        names = group.get("hosts") or ",".join(line.partition(": ")[0] for line in lines)
        found |= dict.fromkeys(unfolded(names), group["status"])
    return found


@dataclass
class Story:
    tag: str
    hosts: list[str]
    tool: str
    arguments: Json
    is_held: bool
    """It waits for approval until both gateways have had the same call, so it cannot have ended."""
    history: list[str] = field(default_factory=list)

    @classmethod
    def draw(cls, dice: random.Random, number: int, fleet: list[str]) -> "Story":
        tag, is_held = f"story-{number}-", dice.random() < 0.2
        # One host of the fleet is offline, and on another this service has failed.
        steps = [
            f"sleep {dice.choice((0, 0, 0.05, 0.3))}",
            f"echo {tag}{'held' if is_held else ''}",
        ]
        if dice.random() < 0.5:
            steps.append("systemctl is-active app")
        arguments: Json = {
            "command": "; ".join(steps),
            "timeout": dice.choice((0, 1, 1)),
            "purpose": "A test",
        }
        hosts = dice.sample(fleet, dice.randint(1, 5))
        if len(hosts) == 1:
            return cls(tag, hosts, "execute_command", arguments | {"host": hosts[0]}, is_held)
        if dice.random() < 0.6:
            arguments["batch_size"] = dice.randint(1, 2)
        if dice.random() < 0.3:
            arguments["check"] = f"echo {tag}check"
        return cls(tag, hosts, FLEET, arguments | {"hosts": ",".join(hosts)}, is_held)


@dataclass
class Stage:
    sim: Simulator
    replicas: Sequence[Replica]
    common: Json
    """Arguments that every command takes here."""
    secrets: Sequence[str]
    calls: int = 0
    tally: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    accepted: dict[tuple[str, str], list[Command]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def __post_init__(self) -> None:
        def holds(command: Command) -> bool:
            self.accepted[command.host.name, command.line].append(command)
            return "held" in command.line and command.line not in self._approved

        self._approved: set[str] = set()
        self.sim.world.policy.holds = holds

    async def play(self, stories: Iterator[tuple[Story, random.Random]], calls: int) -> None:
        told: dict[str, Story] = {}

        async def worker() -> None:
            while self.calls < calls:
                story, dice = next(stories)
                told[story.tag] = story
                await self._tell(story, dice)

        await asyncio.gather(*(worker() for _ in range(AT_ONCE)))
        for (host, line), commands in list(self.accepted.items()):
            if len(commands) > 1:
                story = told[re.findall(r"story-\d+-", line)[0]]
                times = [command.record["added_at"] for command in commands]
                said = f"SENT TWICE to {host}, at {times}: {story.arguments}"
                self.problems.append("\n".join([said, *story.history]))

    async def _tell(self, story: Story, dice: random.Random) -> None:
        def call(tool: str, arguments: Json, both: bool) -> Awaitable[list[Json | None]]:
            chosen = dice.sample(self.replicas, 2 if both else 1)
            return asyncio.gather(*(self._call(story, r, tool, arguments, dice) for r in chosen))

        first, known = story.arguments | self.common, {}
        for step in range(MOST_STEPS):
            if not known:
                self.tally["repeated calls"] += step > 0
                answers = await call(story.tool, first, story.is_held)
            elif story.tool == FLEET:
                self._approve(story)
                both = dice.random() < 0.6
                self.tally["runs continued from two processes at once"] += both
                onward = {"run_id": known["run_id"], "max_failures": 9, "timeout": 1}
                answers = await call("continue_fleet_run", onward | self.common, both)
            else:
                self._approve(story)
                following = {"command_id": known["command_id"], "timeout": 1}
                answers = await call("get_command", following, False)
            for answer in filter(None, answers):
                if ("run_id" if story.tool == FLEET else "command_id") in answer:
                    known = answer
            if known and _is_over(known, story):
                self.tally["stories followed to their end"] += 1
                return
        self.tally["stories left unfinished"] += 1

    def _approve(self, story: Story) -> None:
        line = story.arguments["command"]
        self._approved.add(line)
        for host in story.hosts:
            for command in self.accepted.get((host, line), ()):
                if command.state == "awaiting_approval":
                    command.release(self.sim.world, approved=True)

    async def _call(
        self, story: Story, replica: Replica, tool: str, arguments: Json, dice: random.Random
    ) -> Json | None:
        while not replica.is_up:
            await asyncio.sleep(0.02)
        self.calls += 1
        cancel_after_s = 0.001 + dice.random() / 5 if dice.random() < CANCEL_RATE else None
        sent_before = {host for host in story.hosts if self._commands(story, host)[0]}
        began_at = iso(time.time())
        try:
            answer = await replica.call(tool, arguments, cancel_after_s)
        except TimeoutError:
            self.problems.append(f"HANG in {tool} {arguments}")
            return None
        how = f"{tool} on {self.replicas.index(replica)}, to be cancelled after {cancel_after_s}"
        story.history.append(f"{began_at} to {iso(time.time())} {how}: {json.dumps(answer)[:500]}")
        if answer is None:
            self.tally["calls without an answer"] += 1
            return None
        self.tally[f"answered {answer.get('error_code') or answer['status']}"] += 1
        self.tally["joined"] += "joined" in answer
        if lie := self._lie_in(answer, story, sent_before):
            self.problems.append(f"{lie}: {tool} {arguments} gave {json.dumps(answer)[:1500]}")
        return answer

    def _commands(self, story: Story, host: str) -> list[Command | None]:
        lines = filter(None, (story.arguments["command"], story.arguments.get("check")))
        return [next(iter(self.accepted.get((host, line), ())), None) for line in lines]

    def _lie_in(self, answer: Json, story: Story, sent_before: set[str]) -> str | None:
        if answer.get("error_code") in ("internal_error", "validation"):
            return "UNEXPECTED ERROR"
        if any(secret in json.dumps(answer) for secret in self.secrets):
            return "LEAK"
        if story.tool != FLEET:
            said = {story.hosts[0]: answer["status"]}
        elif "groups" in answer.get("data", {}):
            said = statuses_in(answer)
            if sorted(said) != sorted(story.hosts):
                return "HOSTS MISSING"
        else:
            return None if answer["status"] == "error" else "NO REPORT"
        if answer["status"] == "success" and set(said.values()) != {"success"}:
            return "FALSE SUCCESS"
        for host, status in said.items():
            commands, now = self._commands(story, host), time.time()
            exit_codes = [c.run.exit_code if c and c.has_ended(now) else None for c in commands]
            is_true = {
                "success": set(exit_codes) == {0},
                "failed": any(exit_codes),
                "pending_approval": story.is_held and commands[0],
            } | dict.fromkeys(UNSENT, host not in sent_before)
            if not is_true.get(status, True):
                return f"FALSELY {status} on {host}"
        return None


def _is_over(answer: Json, story: Story) -> bool:
    if story.tool != FLEET:
        return answer["status"] in ("success", "failed")
    counts = answer.get("data", {}).get("counts", {})
    return bool(counts) and counts.keys() <= {"success", "failed", "offline", "unknown", "error"}


async def run_stories(
    stage: Stage, calls: int, seed: int, kills: int, halfway: Callable[[], None] | None = None
) -> None:
    """Kills come at even steps through the calls. `halfway` runs once, in a thread."""
    fleet = [host.name for host in stage.sim.world.hosts.values()]

    def stories() -> Iterator[tuple[Story, random.Random]]:
        for number in range(calls):
            dice = random.Random(f"{seed}/{number}")
            yield Story.draw(dice, number, fleet), dice

    async def after(share: float) -> None:
        while stage.calls < calls * share:
            await asyncio.sleep(0.01)

    async def kill_by_turns() -> None:
        for number in range(1, kills + 1):
            await after(number / (kills + 1))
            victim = stage.replicas[number % len(stage.replicas)]
            await victim.kill()
            await victim.start()
            stage.tally["gateways killed"] += 1

    async def disturb() -> None:
        if halfway:
            await after(0.5)
            await asyncio.to_thread(halfway)

    await asyncio.gather(stage.play(stories(), calls), kill_by_turns(), disturb())
