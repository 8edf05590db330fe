"""`KEY=VALUE` and `KEY@FILE` as a tool's arguments."""

import codecs
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from utils.handler.declaration import ToolSpec
from utils.shaping.values import Json

MAX_FILE_BYTES = 16 * 2**20
FILE_TEXTS = ("content", "old", "new")
"""Arguments that are a file's own text, in which a BOM or a line ending counts."""

_PAIR = re.compile(r"([^=@]+)([=@])(.*)", re.DOTALL)


def parse_arguments(spec: ToolSpec, pairs: Sequence[str]) -> Json:
    """Read each value by its parameter's type, so that `name=123` stays text."""
    arguments: Json = {}
    if sum(bool(re.fullmatch(r"[^=@]+@-", pair)) for pair in pairs) > 1:
        raise click.UsageError("Only one argument can come from stdin.")
    for pair in pairs:
        if not (match := _PAIR.fullmatch(pair)) or match[1] in arguments:
            raise click.UsageError("Give each argument once, as KEY=VALUE or KEY@FILE.")
        name, from_file = match[1], match[2] == "@"
        text = _read(name, match[3]) if from_file else match[3]
        kind = spec.schema["properties"].get(name, {}).get("type")
        arguments[name] = _typed(name, text, kind, "[,\n]" if from_file else ",")
    return arguments


def _typed(name: str, text: str, kind: str | None, separators: str) -> Any:
    if kind == "object" or (kind == "array" and text.lstrip().startswith("[")):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise click.UsageError(f"{name} must be valid JSON.") from None
    if kind == "array":
        return [item.strip() for item in re.split(separators, text) if item.strip()]
    return text


def _read(name: str, path: str) -> str:
    try:
        with click.open_file(str(Path(path).expanduser()), "rb") as file:
            content: bytes = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise click.UsageError(f"{name}: {path} is over the limit of 16 MiB.")
        if name in FILE_TEXTS:
            return content.decode()
        is_utf16 = content.startswith(
            (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        )  # PowerShell's `>`
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
        return re.sub("\r\n?", "\n", text).strip()
    except OSError as error:
        raise click.UsageError(f"{name}: cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise click.UsageError(f"{name}: {path} is not UTF-8 text.") from None
