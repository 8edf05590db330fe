"""Injected faults: for the next matching requests, or at random."""

import random
import re
from dataclasses import dataclass, field

from simulator.web import Json, Request

KINDS = ("429", "502", "502-applied", "reset", "reset-applied", "stall-applied", "cut-applied")


@dataclass
class Fault:
    kind: str
    """A status code, html, reset, stall or cut. With `-applied`, the request takes effect first."""
    method: str = ""
    path: str = ""
    """A pattern to search for."""
    times: int = 1
    body: Json = field(default_factory=dict)
    retry_after: int = 0

    @property
    def applied(self) -> bool:
        return self.kind.endswith("-applied")

    @property
    def effect(self) -> str:
        return self.kind.removesuffix("-applied")


@dataclass
class Faults:
    planned: list[Fault] = field(default_factory=list)
    rate: float = 0
    dice: random.Random = field(default_factory=random.Random)
    injected: int = 0

    def draw(self, request: Request) -> Fault | None:
        for fault in self.planned:
            matches = fault.method in ("", request.method) and re.search(fault.path, request.path)
            if fault.times and matches:
                fault.times -= 1
                return fault
        if self.rate and self.dice.random() < self.rate:
            self.injected += 1
            return Fault(self.dice.choice(KINDS))
        return None
