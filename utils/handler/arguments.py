"""Checking a call's arguments. Errors name the argument and never echo its value."""

import difflib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from utils.errors import InvalidArgument
from utils.handler.schema import Parameter, schema_of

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


def validate(parameters: Mapping[str, Parameter], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that were given, checked. Null, like an empty region, means not given."""
    checked = {}
    for name, value in arguments.items():
        if name not in parameters:
            hint = did_you_mean(name, parameters)
            raise InvalidArgument(
                name[:100], f"is not an argument here.{hint} Known: {', '.join(parameters)}"
            )
        if value is None or (name == "region" and value == ""):
            continue
        annotation = parameters[name].annotation
        if isinstance(value, bool) and schema_of(annotation)["type"] in ("integer", "number"):
            raise InvalidArgument(name, "must be a number")
        try:
            checked[name] = _adapter(annotation).validate_python(value)
        except ValidationError as error:
            raise _worded(name, error.errors(include_input=False)[0]) from None
    for name, parameter in parameters.items():
        if parameter.required and name not in checked:
            raise InvalidArgument(name, "is required")
    return checked


def _worded(name: str, error: ErrorDetails) -> InvalidArgument:
    where = "".join(f"[{at}]" if isinstance(at, int) else f".{at[:100]}" for at in error["loc"])
    if template := _PROBLEMS.get(error["type"]):
        return InvalidArgument(name + where, template.format(**error.get("ctx", {})))
    kind = _KINDS.get(error["type"].partition("_")[0], "of the type that the schema gives")
    return InvalidArgument(name + where, f"must be {kind}")
