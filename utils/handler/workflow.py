"""A prompt: a guided workflow. A step that names a tool which is not loaded is left out."""

import json
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass

_TOOL = re.compile(r"`(\w+)`")


@dataclass(frozen=True)
class Workflow:
    name: str
    description: str
    arguments: Mapping[str, str]
    required: tuple[str, ...]
    steps: tuple[str, ...]

    def render(self, arguments: Mapping[str, str], tools: Container[str]) -> str:
        steps = [s for s in self.steps if all(name in tools for name in _TOOL.findall(s))]
        # Quoting keeps the user's text a value, whatever it holds.
        facts = [
            f"{name}: {json.dumps(arguments[name], ensure_ascii=False)}"
            for name in self.arguments
            if arguments.get(name)
        ]
        return "\n".join([self.description, *facts, "", *(f"- {step}" for step in steps)])
