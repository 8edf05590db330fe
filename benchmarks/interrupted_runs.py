"""Runs whose gateways are killed, whose calls are repeated, and which two processes continue."""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from benchmarks.drivers import Json, takes
from benchmarks.replicas import Replica
from benchmarks.stories import Story, draw_story
from simulator.command import Command
from simulator.server import Simulator
from simulator.web import iso

CANCEL_RATE, AT_ONCE, MOST_STEPS = 0.15, 16, 5


@dataclass
class Trial:
    sim: Simulator
    replicas: Sequence[Replica]
    secrets: Sequence[str]
    work_session_id: str | None = None
    calls: int = 0
    tally: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    _stories: dict[str, Story] = field(default_factory=dict)

    async def run(
        self, calls: int, seed: int, kills: int, halfway: Callable[[], None] | None = None
    ) -> None:
        """Kills come at even steps through the calls. `halfway` runs once, in a thread."""
        self.sim.world.policy.holds = self._holds

        async def tell_stories() -> None:
            while self.calls < calls:
                story = draw_story(self.sim.world, seed, len(self._stories))
                self._stories[story.tag] = story
                await self._tell(story)

        async def after(share: float) -> None:
            while self.calls < calls * share:
                await asyncio.sleep(0.01)

        async def kill_by_turns() -> None:
            for number in range(1, kills + 1):
                await after(number / (kills + 1))
                victim = self.replicas[number % len(self.replicas)]
                await victim.kill()
                await victim.start()
                self.tally["gateways killed"] += 1

        async def disturb() -> None:
            if halfway:
                await after(0.5)
                await asyncio.to_thread(halfway)

        await asyncio.gather(*(tell_stories() for _ in range(AT_ONCE)), kill_by_turns(), disturb())
        await asyncio.sleep(1)  # for what a call that nobody waits for might still send
        for story in self._stories.values():
            for damage in story.damage():
                self._report(story, damage)

    def _holds(self, command: Command) -> bool:
        tag = re.search(r"story-\d+-", json.dumps([command.line, command.record.get("env")]))
        return bool(tag and self._stories[tag[0]].holds(command))

    def _report(self, story: Story, problem: str) -> None:
        heading = f"{problem}: {story.arguments}"
        if not any(known.startswith(heading) for known in self.problems):
            self.problems.append("\n".join([heading, *story.history]))

    async def _tell(self, story: Story) -> None:
        """As a careful client would: repeat the call until it has an id, then follow that."""
        known: Json = {}
        for step in range(MOST_STEPS):
            if known:
                story.approve()
                tool, arguments = story.follow_up(known)
                on_both = tool == "continue_fleet_run" and story.dice.random() < 0.6
                self.tally["runs continued from two processes at once"] += on_both
            else:
                tool, arguments, on_both = story.tool, story.arguments, story.is_held
                self.tally["repeated calls"] += step > 0
            chosen = story.dice.sample(self.replicas, 2 if on_both else 1)
            calls = (self._call(story, replica, tool, arguments) for replica in chosen)
            for answer in filter(None, await asyncio.gather(*calls)):
                if story.handle in answer:
                    known = answer
            if known and story.is_over(known):
                self.tally[f"followed to their end: {story.tool}"] += 1
                return
        self.tally["left unfinished"] += 1

    async def _call(
        self, story: Story, replica: Replica, tool: str, arguments: Json
    ) -> Json | None:
        if self.work_session_id and takes(tool, "work_session_id"):
            arguments = arguments | {"work_session_id": self.work_session_id}
        while not replica.is_up:
            await asyncio.sleep(0.02)
        self.calls += 1
        is_cancelled = story.dice.random() < CANCEL_RATE
        cancel_after_s = story.dice.uniform(0.001, 0.2) if is_cancelled else None
        touched_before, began_at = story.touched_hosts(), iso(time.time())
        try:
            answer = await replica.call(tool, arguments, cancel_after_s)
        except TimeoutError:
            self._report(story, f"HANG in {tool}")
            return None
        text = json.dumps(answer)
        how = f"{tool} on {self.replicas.index(replica)}, patience {cancel_after_s}"
        story.history.append(f"{began_at} to {iso(time.time())} {how}: {text[:1000]}")
        if answer is None:
            self.tally["calls without an answer"] += 1
            return None
        self.tally[f"answered {answer.get('error_code') or answer['status']}"] += 1
        self.tally["joined"] += "joined" in answer
        if answer.get("error_code") in ("internal_error", "validation"):
            self._report(story, "UNEXPECTED ERROR")
        if any(secret in text for secret in self.secrets):
            self._report(story, "LEAK")
        if lie := story.lie_in(answer, touched_before):
            self._report(story, lie)
        return answer
