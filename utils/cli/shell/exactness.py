"""Whether the text in a result is all of what the host has, unchanged."""

import hashlib
from collections.abc import Iterator
from typing import Any

from utils.handler.declaration import ToolSpec
from utils.shaping.clean import Cleaner
from utils.shaping.excerpt import Selection
from utils.shaping.fit import CUT
from utils.shaping.values import Json

TEXTS = ("result", "output", "content", "diff", "summary", "lines", "lines_that_differ")
REPLACED = "Bytes that are not UTF-8 were replaced. `cp` copies any file exactly."

_EXPLAIN_A_LOSS = ("output_note", "altered", "truncated")
_POINT_PAST_A_CUT = ("next_offset", "groups_left_out")
_PARTIAL = "Only a part of it is shown."


def reports_a_run(spec: ToolSpec) -> bool:
    return bool(spec.runs_command) or "run_id" in spec.parameters


def shows_host_text(spec: ToolSpec) -> bool:
    return spec.host_text or reports_a_run(spec)


def masked_but_for_texts(value: Any, cleaner: Cleaner) -> Any:
    """Only a host's text must be exact. An error beside it may echo a token."""
    if isinstance(value, dict):
        return {
            key: item
            if key in TEXTS and isinstance(item, str)
            else masked_but_for_texts(item, cleaner)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [masked_but_for_texts(item, cleaner) for item in value]
    return cleaner.json(value)


def loss_in(envelope: Json, arguments: Json, was_streamed: bool = False) -> str | None:
    """Why the text is not exact, or None. Streamed text is whole even where the result is cut."""
    if was_streamed:
        return next((loss for loss in _losses(envelope) if loss != _PARTIAL), None)
    data = envelope.get("data")
    is_selection = arguments.keys() & Selection.__annotations__.keys()
    if isinstance(data, dict) and data.keys() >= {"sha256", "content"} and not is_selection:
        # The file's own hash settles it, even for a file that holds what looks like a loss.
        if hashlib.sha256(data["content"].encode()).hexdigest() == data["sha256"]:
            return None
        return next(
            _losses(envelope), "It differs from the file's bytes. `cp` copies them exactly."
        )
    return next(_losses(envelope), None)


def _losses(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _losses(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _EXPLAIN_A_LOSS and item:
                yield item if isinstance(item, str) else _PARTIAL
            elif key in _POINT_PAST_A_CUT:
                yield _PARTIAL
            elif key in TEXTS and isinstance(item, str):
                if f"{CUT} ...]" in item:
                    yield _PARTIAL
                if "\ufffd" in item:
                    yield REPLACED
            else:
                yield from _losses(item)
