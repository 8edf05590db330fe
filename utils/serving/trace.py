"""`--trace`: every JSON-RPC message as one line of JSON, with secrets masked."""

import contextlib
import json
import os
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic_core import from_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from utils.errors import ConfigError
from utils.shaping.clean import Cleaner
from utils.shaping.rows import dig, rows_of
from utils.shaping.values import Json

Direction = Literal["in", "out"]
_MAY_HOLD_SECRETS = ("url", "file_content", "requestState")
_REMEMBERED_ENV_VALUES = 1000


class Trace:
    def __init__(self, path: Path, tokens: Collection[str] = ()) -> None:
        self._tokens = tokens
        self._env_values: list[str] = []
        self._cleaner = Cleaner(tokens, hide=_MAY_HOLD_SECRETS)
        try:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            if path.is_file():
                path.chmod(0o600)
        except OSError as error:
            raise ConfigError(f"The trace file {path} cannot be used: {error.strerror}.") from None

    def record(self, direction: Direction, raw: bytes) -> None:
        if not raw.strip():
            return
        entry = {"time": datetime.now(UTC).isoformat(), "direction": direction}
        with contextlib.suppress(OSError):  # a full disk must not lose a call its answer
            line = json.dumps(entry | {"message": self._masked(raw)})
            os.write(self._descriptor, f"{line}\n".encode())

    def _masked(self, raw: bytes) -> Any:
        try:
            message = from_json(raw)
        except ValueError:
            return f"({len(raw)} bytes that are not JSON)"
        if dig(message, "result", "tools") is not None:  # schemas name secrets but hold none
            return message
        if env_values := list(_env_values(dig(message, "params", "arguments"))):
            self._remember(env_values)
        # A result's text is JSON too, and may hand over a key.
        for content in rows_of(dig(message, "result", "content")):
            with contextlib.suppress(ValueError, TypeError, KeyError):
                content["text"] = json.dumps(self._cleaner.json(from_json(content["text"])))
        return self._cleaner.json(message)

    def _remember(self, env_values: list[str]) -> None:
        """A host may echo them in any later result, also one whose secrets a person let through."""
        earlier = [value for value in self._env_values if value not in env_values]
        self._env_values = earlier[-_REMEMBERED_ENV_VALUES:] + env_values
        self._cleaner = Cleaner(self._tokens, _MAY_HOLD_SECRETS, env_values=self._env_values)

    def around(self, app: ASGIApp) -> ASGIApp:
        """Trace an ASGI app whose request bodies arrive whole. Replies are JSON or SSE."""

        async def traced(scope: Scope, receive: Receive, send: Send) -> None:
            async def receiving() -> Message:
                message = await receive()
                self.record("in", message.get("body", b""))
                return message

            async def sending(message: Message) -> None:
                for line in message.get("body", b"").splitlines():
                    if (payload := line.removeprefix(b"data: ")).startswith(b"{"):
                        self.record("out", payload)
                await send(message)

            await app(scope, receiving, sending)

        return traced


def _env_values(arguments: Any) -> Iterator[str]:
    arguments = _as_object(arguments)
    yield from map(str, _as_object(arguments.get("env")).values())
    if "arguments" in arguments:  # a call by way of a compact-mode proxy
        yield from _env_values(arguments["arguments"])


def _as_object(value: Any) -> Json:
    """Some clients send an object as JSON text."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = from_json(value)
    return value if isinstance(value, dict) else {}
