"""A command on its way to a host, and what has come of it by a given time."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from simulator import agent
from simulator.host import Host, Run
from simulator.web import Json

CHUNK_CHARS = 4096


class RunLog(Protocol):
    runs: list[tuple[str, str]]


@dataclass
class Command:
    record: Json
    host: Host
    state: str = "queued"
    """Its status until it starts; after that, its run decides."""
    sudo_denial: str | None = None
    run: Run = field(default_factory=Run)
    work: Callable[[], None] | None = None
    """What the agent does for one of Alpacon's own commands, such as a transfer."""
    started_at: float | None = None
    due_at: float = 0
    """When a purpose demand lapses, or a scheduled command starts."""
    error_phase: str | None = None
    sudo_request: Json | None = None
    """The approval request that a denied sudo made."""

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def line(self) -> str:
        """What a reviewer reads: the line, or a verified file's content."""
        return str(self.record.get("file", {}).get("content") or self.record["line"])

    def release(self, log: RunLog, approved: bool) -> None:
        if approved:
            self.start(log)
        else:
            self.state = "rejected"

    def start(self, log: RunLog, run: Run | None = None) -> None:
        """Hand it to the agent, or leave it queued until the host connects.

        A `run` is the ready outcome of one of Alpacon's own commands.
        """
        self.state = "queued"
        if run:
            self.run, self.work = run, self.work or (lambda: None)
        if not self.host.is_connected:
            return
        self.state = "running"
        if not agent.can_parse(self.record):
            return
        self.run.is_live, self.started_at = True, time.time()
        if agent.machine_of(self.host).is_real:
            threading.Thread(target=self._carry_out, args=(log,), daemon=True).start()
        else:
            self._carry_out(log)

    def _carry_out(self, log: RunLog) -> None:
        run, began = self.run, time.time()
        try:
            if self.work:
                self.work()
            else:
                agent.check_command(self.host, self.record)
                log.runs.append((self.host.name, self.line))
                run.exit_code = agent.execute(self.host, self.record, run, self.sudo_denial)
        except agent.Failure as failure:
            run.output, run.exit_code, self.error_phase = failure.message, 1, failure.phase
        if run.streamed:
            run.output = "".join(chunk for _, chunk in run.streamed)
        if agent.machine_of(self.host).is_real:
            run.seconds = time.time() - began
        run.is_live = False

    @property
    def ends_at(self) -> float | None:
        if self.started_at is None or self.run.is_live:
            return None
        return self.started_at + self.run.seconds

    def has_ended(self, at: float) -> bool:
        return self.ends_at is not None and at >= self.ends_at

    def chunk_count(self, at: float) -> int:
        if self.run.streamed or self.run.is_live:
            return sum(came_at <= at for came_at, _ in self.run.streamed)
        if self.started_at is None or at < self.started_at:
            return 0
        share = 1 if self.has_ended(at) else (at - self.started_at) / self.run.seconds
        return -(-int(len(self.run.output) * share) // CHUNK_CHARS)

    def chunk(self, seq: int) -> Json:
        if self.run.streamed:
            return {"seq": seq, "content": self.run.streamed[seq][1]}
        return {"seq": seq, "content": self.run.output[seq * CHUNK_CHARS : (seq + 1) * CHUNK_CHARS]}


@dataclass
class Transfer:
    record: Json
    host: Host
    blob: Path
    signature: str
    command: Command | None = None
    """An upload has none until it is triggered."""

    @property
    def succeeded(self) -> bool | None:
        if self.command is None or not self.command.has_ended(time.time()):
            return None
        return not self.command.run.exit_code
