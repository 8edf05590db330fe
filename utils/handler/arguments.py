"""Checking a call's arguments. Errors name the argument and never echo its value."""

import contextlib
import difflib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from utils.client.bounded_json import parse
from utils.client.concurrency import together
from utils.errors import InvalidArgument
from utils.handler.schema import Lookup, Parameter, schema_of
from utils.shaping.clean import MASK
from utils.shaping.fit import CUT
from utils.shaping.values import Json

ADDED_BY_CLIENTS = frozenset({"wait_for_previous", "toolCallId"})  # Gemini CLI, n8n

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)
_PROBLEMS = {
    "value_error": "{error}",
    "literal_error": "must be {expected}",
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
    "too_short": "must have at least {min_length} item(s)",
    "too_long": "must have at most {max_length} items",
    "string_too_short": "must be at least {min_length} characters",
    "string_too_long": "must be at most {max_length} characters",
    "extra_forbidden": "is not a known field",
}
_KINDS = {
    "int": "an integer",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "a string of valid text",
    "list": "an array",
    "dict": "an object",
}


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    """Built at first use, and shared by every tool that has a parameter of this type."""
    return TypeAdapter(annotation | None, config=_CONFIG)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:100], list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def validate(parameters: Mapping[str, Parameter], arguments: Mapping[str, Any]) -> Json:
    """The arguments that were given, checked. Null means not given."""
    checked = {}
    for name, value in arguments.items():
        if name not in parameters and _is_singular_of_a_lookup(name, parameters, arguments):
            name += "s"
        if name not in parameters:
            if name in ADDED_BY_CLIENTS:
                continue
            hint = did_you_mean(name, parameters)
            raise InvalidArgument(
                name[:100], f"is not an argument here.{hint} Known: {', '.join(parameters)}"
            )
        try:
            value = _checked(name, parameters[name].annotation, value)
        except InvalidArgument:
            # Forms and some models fill every field, leaving those that they do not mean blank.
            if not _is_blank(value) or (parameters[name].required and not parameters[name].alias):
                raise
        else:
            if value is not None and not (parameters[name].stands_for and _is_blank(value)):
                checked[name] = value
    for name, parameter in parameters.items():
        if parameter.alias in checked and checked.get(name):
            raise InvalidArgument(name, f"cannot be combined with {parameter.alias}")
        if parameter.required and name not in checked and parameter.alias not in checked:
            alternative = f"or {parameter.alias} " if parameter.alias else ""
            raise InvalidArgument(name, f"{alternative}is required")
    return checked


def _is_singular_of_a_lookup(
    name: str, parameters: Mapping[str, Parameter], arguments: Mapping[str, Any]
) -> bool:
    """As `host` is, on a tool that takes `hosts`."""
    plural = parameters.get(f"{name}s")
    return plural is not None and plural.lookup is not None and f"{name}s" not in arguments


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()


def _checked(name: str, annotation: Any, value: Any) -> Any:
    schema = schema_of(annotation)
    if isinstance(value, bool) and schema["type"] in ("integer", "number"):
        raise InvalidArgument(name, "must be a number")
    try:
        return _adapter(annotation).validate_python(_decoded(value, schema))
    except ValidationError as error:
        raise _worded(name, error.errors(include_input=False)[0]) from None


def _decoded(value: Any, schema: Json) -> Any:
    """Some clients send an array or an object as JSON text. Text parameters stay text."""
    if isinstance(value, str) and schema["type"] in ("array", "object"):
        with contextlib.suppress(ValueError):
            value = parse(value.encode())
    if isinstance(value, dict) and (fields := schema.get("properties")):
        return {k: _decoded(v, fields[k]) if k in fields else v for k, v in value.items()}
    return value


async def look_up(call: object, parameters: Mapping[str, Parameter], arguments: Json) -> Json:
    """The arguments as the tool receives them: names as ids, selectors as hosts, and so on."""
    found = dict(arguments)

    async def resolve(name: str, lookup: Lookup) -> None:
        found[name] = await lookup.find(call, arguments[name], name)
        if meant := parameters[name].stands_for:
            found[meant] = _checked(name, parameters[meant].annotation, found.pop(name))

    wanted = [
        resolve(name, lookup)
        for name, value in arguments.items()
        if (lookup := parameters[name].lookup) and (lookup.takes or not _is_blank(value))
    ]
    if wanted:
        await together(*wanted)
    return found


def refuse_shaped_text(arguments: Mapping[str, Any]) -> None:
    """Text that was read back masked or cut would destroy the real thing if it were saved."""
    for name, value in arguments.items():
        if _holds_a_mark(value):
            raise InvalidArgument(
                name, "holds a mark that the gateway left in a result. Give the real, whole text"
            )


def _holds_a_mark(value: Any) -> bool:
    if isinstance(value, dict):
        return _holds_a_mark([*value, *value.values()])
    if isinstance(value, list):
        return any(map(_holds_a_mark, value))
    return isinstance(value, str) and (
        MASK in value or f"{CUT} ...]" in value or f"{CUT}]" in value
    )


def _worded(name: str, error: ErrorDetails) -> InvalidArgument:
    where = "".join(f"[{at}]" if isinstance(at, int) else f".{at[:100]}" for at in error["loc"])
    if template := _PROBLEMS.get(error["type"]):
        return InvalidArgument(name + where, template.format(**error.get("ctx", {})))
    kind = _KINDS.get(error["type"].partition("_")[0], "of the type that the schema gives")
    return InvalidArgument(name + where, f"must be {kind}")
