"""Parsing JSON from outside, within limits that keep memory and the stack safe."""

from typing import Any

from pydantic_core import from_json

from utils.errors import TooLarge

MAX_VALUES = 1_000_000


def _has_too_many_values(body: bytes) -> bool:
    """Parsed, `[{},{},...]` takes 25 times its size, so a limit on bytes is not enough."""
    if len(body) < MAX_VALUES or sum(map(body.count, b",[{")) <= MAX_VALUES:
        return False
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    between_strings = b"".join(unescaped.split(b'"', 4 * MAX_VALUES)[::2])
    return sum(map(between_strings.count, b",[{")) > MAX_VALUES


def parse(body: bytes) -> Any:
    """Raises TooLarge past a limit, and ValueError for what is not JSON."""
    if _has_too_many_values(body):
        raise TooLarge(f"The JSON is over the limit of {MAX_VALUES:,} values.")
    try:
        return from_json(body, allow_inf_nan=False) if body.strip() else None
    except ValueError as error:
        if "recursion" in str(error):
            raise TooLarge("The JSON is over the limit of 200 levels of nesting.") from None
        raise
