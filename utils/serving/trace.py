"""`--trace`: every JSON-RPC message as one line of JSON, with secrets masked."""

import contextlib
import json
import os
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic_core import from_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from utils.errors import ConfigError
from utils.shaping.clean import Cleaner
from utils.shaping.rows import dig, rows_of

Direction = Literal["in", "out"]
_MAY_HOLD_SECRETS = ("url", "file_content", "requestState")


class Trace:
    def __init__(self, path: Path, tokens: Collection[str] = ()) -> None:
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
        # A result's text is JSON too, and may hand over a key.
        for part in rows_of(dig(message, "result", "content")):
            with contextlib.suppress(ValueError, TypeError, KeyError):
                part["text"] = json.dumps(self._cleaner.json(from_json(part["text"])))
        return self._cleaner.json(message)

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
