"""One push channel: who opened it, what it subscribes to, and which frames are due."""

import secrets
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

from simulator.command import Command
from simulator.web import Json


@dataclass
class Channel:
    owner: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    session_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    secret: str = field(default_factory=lambda: secrets.token_hex(16))
    created_at: float = field(default_factory=time.time)
    state: str = "new"
    """new, connected, disconnected or deleted."""
    fins_since: dict[str, float] = field(default_factory=dict)
    """When each server was subscribed to. Nothing earlier is replayed."""
    next_chunk: dict[str, int] = field(default_factory=dict)
    """By the id of each command whose output is subscribed to."""
    frames_sent: int = 0
    _known: set[str] = field(default_factory=set)
    _unfinished: list[Command] = field(default_factory=list)

    @property
    def path(self) -> str:
        return f"/ws/event/{self.session_id}/{self.id}/{self.secret}/"

    def frames_due(self, commands: dict[str, Command], at: float) -> Iterator[Json]:
        for command_id in reversed(commands):
            if command_id in self._known:
                break
            self._known.add(command_id)
            self._unfinished.append(commands[command_id])
        watched, self._unfinished = self._unfinished, []
        for command in watched:
            ends_at = command.ends_at  # read first, so that no chunk comes after the last look
            if command.id in self.next_chunk:
                for seq in range(self.next_chunk[command.id], command.chunk_count(at)):
                    self.next_chunk[command.id] = seq + 1
                    payload = {"command_id": command.id, **command.chunk(seq)}
                    yield {"event_type": "command_output", "payload": payload}
            if ends_at is None or at < ends_at:
                self._unfinished.append(command)
            elif self.fins_since.get(command.host.record["id"], float("inf")) <= ends_at:
                yield {"event_type": "command_fin", "payload": {"id": command.id}}
