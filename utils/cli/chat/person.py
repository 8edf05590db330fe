"""The person at the terminal: what they are shown, and what they are asked."""

import sys
from typing import Any

from mcp import types
from prompt_toolkit import PromptSession
from rich.console import Console

from utils.shaping.clean import visible


class Person:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._questions: PromptSession[str] = PromptSession()

    def tell(self, text: str, style: str | None = None, end: str = "\n") -> None:
        """Text from a model or a server must not be able to drive the terminal."""
        self._console.print(visible(text), style=style, end=end)

    async def ask(self, question: str) -> str | None:
        """None if they will not answer. Without a terminal, nobody can."""
        if not sys.stdin.isatty():
            return None
        try:
            return await self._questions.prompt_async(visible(question))
        except (EOFError, KeyboardInterrupt):
            return None

    async def agrees(self, question: str) -> bool:
        return (await self.ask(f"{question} [y/N] ") or "").strip().lower() in ("y", "yes")

    async def fill_in(self, server: str, asked: types.ElicitRequestParams) -> types.ElicitResult:
        self.tell(f"{server} asks: {asked.message}", "yellow")
        if not isinstance(asked, types.ElicitRequestFormParams):
            self.tell(asked.url)
            return types.ElicitResult(action="accept" if await self.agrees("Done?") else "decline")
        schema, content = asked.requested_schema, {}
        if not schema.get("properties") and not await self.agrees("Go ahead?"):
            return types.ElicitResult(action="decline")
        for name, field in schema.get("properties", {}).items():
            value = await self._value(field.get("title") or name, field)
            if value is not None:
                content[name] = value
            elif name in schema.get("required", ()):
                return types.ElicitResult(action="decline")
        return types.ElicitResult(action="accept", content=content)

    async def _value(self, label: str, field: dict[str, Any]) -> Any:
        if field.get("type") == "boolean":
            return await self.agrees(label)
        choices = f" ({', '.join(map(str, field['enum']))})" if "enum" in field else ""
        readers: dict[Any, Any] = {"integer": int, "number": float, "array": str.split}
        while text := await self.ask(f"{label}{choices}: "):
            try:
                return readers.get(field.get("type"), str)(text)
            except ValueError:
                self.tell(f"That is not a valid {field['type']}.", "red")
        return field.get("default")
