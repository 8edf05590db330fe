"""The conversation with the model, and its tool-use loop."""

import json
from typing import Any

import anthropic
from mcp import MCPError, types

from utils.cli.chat.person import Person
from utils.cli.chat.servers import Servers

MAX_TOKENS = 8192
MAX_STEPS = 40
MAX_RESULT_CHARS = 100_000
_ROLE = "You help an operator at a terminal. Answer in brief plain text."


def text_of(blocks: Any) -> str:
    listed = blocks if isinstance(blocks, list) else [blocks]
    return "\n".join(getattr(block, "text", "(content that is not text)") for block in listed)


class Assistant:
    def __init__(self, model: str, person: Person) -> None:
        self._api, self._model, self._person = anthropic.AsyncAnthropic(), model, person
        self.servers = Servers(person, self._sample)
        self.messages: list[Any] = []

    async def answer(self, text: str) -> None:
        self.messages.append({"role": "user", "content": text})
        for _ in range(MAX_STEPS):
            reply = await self._stream()
            blocks = [block for block in reply.content if block.type != "tool_use"]
            # A call that was cut off by the token limit has only part of its arguments.
            calls = [b for b in reply.content if b.type == reply.stop_reason == "tool_use"]
            if blocks or calls:
                self.messages.append({"role": "assistant", "content": [*blocks, *calls]})
            if not calls:
                return
            await self._run(calls)
        self._person.tell(f"Stopped after {MAX_STEPS} steps. Say so to go on.", "yellow")

    async def _stream(self) -> Any:
        tools: list[Any] = [
            {
                "name": name,
                "description": offered.tool.description or "",
                "input_schema": offered.tool.input_schema,
            }
            for name, offered in self.servers.tools.items()
        ]
        async with self._api.messages.stream(
            model=self._model,
            max_tokens=MAX_TOKENS,
            system="\n\n".join([_ROLE, *self.servers.instructions]),
            tools=tools,
            messages=self.messages,
            cache_control={"type": "ephemeral"},
        ) as stream:
            spoke = False
            async for text in stream.text_stream:
                self._person.tell(text, end="")
                spoke = True
            if spoke:
                self._person.tell("")
            return await stream.get_final_message()

    async def _run(self, calls: list[Any]) -> None:
        # Entered first, so that an interrupt leaves every call with a truthful result.
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "is_error": True, "content": "Not run."}
            for call in calls
        ]
        self.messages.append({"role": "user", "content": results})
        for call, result in zip(calls, results, strict=True):
            offered = self.servers.tools.get(call.name)
            self._person.tell(f"  > {call.name} {json.dumps(call.input)}", "cyan")
            if offered is None:
                result["content"] = "There is no such tool."
            elif not (offered.only_reads or await self._person.agrees("This can write. Run it?")):
                result["content"] = "The user declined this call. Do not try another way."
            else:
                result["content"] = "Interrupted. It may have taken effect: check before repeating."
                try:
                    answer = await offered.client.call_tool(
                        offered.tool.name, call.input, progress_callback=self._show_progress
                    )
                except MCPError as error:
                    result["content"] = f"{result['content']} ({error})"
                else:
                    content = text_of(answer.content)[:MAX_RESULT_CHARS] or "(empty)"
                    result |= {"is_error": answer.is_error, "content": content}

    async def _show_progress(
        self, progress: float, total: float | None, message: str | None
    ) -> None:
        share = f"{progress / total:.0%} " if total else ""
        self._person.tell(f"  ... {share}{message or ''}", "dim")

    async def _sample(self, server: str, asked: types.CreateMessageRequestParams) -> Any:
        messages: list[Any] = [
            {"role": m.role, "content": text_of(m.content)} for m in asked.messages
        ]
        size = sum(len(message["content"]) for message in messages)
        if not await self._person.agrees(f"Let {server} send {size:,} characters to the model?"):
            return types.ErrorData(code=-1, message="The user declined.")
        try:
            reply = await self._api.messages.create(
                model=self._model,
                max_tokens=min(asked.max_tokens, MAX_TOKENS),
                system=asked.system_prompt or _ROLE,
                messages=messages,
            )
        except anthropic.APIError as error:
            return types.ErrorData(code=types.INTERNAL_ERROR, message=type(error).__name__)
        said = "".join(block.text for block in reply.content if block.type == "text")
        content = types.TextContent(text=said)
        return types.CreateMessageResult(role="assistant", content=content, model=reply.model)
