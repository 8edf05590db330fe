"""Portable JSON Schema straight from annotations: one plain type each, no unions, no $ref.

Pydantic's generator would take longer than the rest of the start put together.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from annotated_types import Ge, Le, MaxLen, MinLen
from typing_extensions import is_typeddict

from utils.shaping.values import Json

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object"}
INJECTED = ("api", "call", "session", "caller")


@dataclass(frozen=True)
class Lookup:
    """Inside `Annotated`: the handler turns what the caller gave into what the tool receives."""

    find: Callable[[Any, Any, str], Awaitable[Any]]
    """Takes the bound Call, the caller's value and the argument's name."""
    takes: Any = None
    """The type that the caller gives, where it is not the parameter's own."""
    alias: str | None = None
    """With it, the parameter stays as it is, and this argument may be given in its place."""


@dataclass(frozen=True)
class Parameter:
    annotation: Any
    required: bool = False
    default: Any = None
    lookup: Lookup | None = None
    alias: str | None = None
    """The argument that may be given in its place."""
    stands_for: str | None = None
    """For such an argument, the parameter that it fills."""


def parameters_of(function: Callable[..., Any]) -> dict[str, Parameter]:
    """A tool's own parameters. `**group: Unpack[SomeTypedDict]` adds its keys as optional."""
    found: dict[str, Parameter] = {}
    for name, declared in inspect.signature(function).parameters.items():
        if declared.kind is declared.VAR_KEYWORD:
            found |= _keys_of(get_args(declared.annotation)[0])
        elif name not in INJECTED:
            required = declared.default is declared.empty
            found[name] = Parameter(
                declared.annotation, required, None if required else declared.default
            )
    return _with_lookups(found)


@cache
def _lookup_of(annotation: Any) -> Lookup | None:
    if get_origin(annotation) in (Union, UnionType):
        return _lookup_of(get_args(annotation)[0])
    marks = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    return next((mark for mark in marks if isinstance(mark, Lookup)), None)


def _with_lookups(declared: Mapping[str, Parameter]) -> dict[str, Parameter]:
    found = {}
    for name, parameter in declared.items():
        if (lookup := _lookup_of(parameter.annotation)) is None:
            found[name] = parameter
        elif lookup.alias:
            found[name] = replace(parameter, alias=lookup.alias)
            found[lookup.alias] = Parameter(lookup.takes, lookup=lookup, stands_for=name)
        else:
            found[name] = replace(
                parameter, annotation=lookup.takes or parameter.annotation, lookup=lookup
            )
    return found


def _keys_of(group: Any) -> dict[str, Parameter]:
    return {name: Parameter(annotation) for name, annotation in group.__annotations__.items()}


def object_schema(parameters: Mapping[str, Parameter]) -> Json:
    properties = {
        name: schema_of(parameter.annotation)
        | ({"default": parameter.default} if parameter.default else {})
        for name, parameter in parameters.items()
    }
    required = [
        name for name, parameter in parameters.items() if parameter.required and not parameter.alias
    ]
    return {"type": "object", "properties": properties} | (
        {"required": required} if required else {}
    )


@cache
def schema_of(annotation: Any) -> Json:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        (only,) = (argument for argument in arguments if argument is not NoneType)
        return schema_of(only)
    if origin is Annotated:
        schema = dict(schema_of(arguments[0]))
        for mark in arguments[1:]:
            schema |= _keywords(mark, "Items" if schema["type"] == "array" else "Length")
        return schema
    if origin is Literal:
        return {"type": _TYPES[type(arguments[0])], "enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": schema_of(arguments[0])}
    if is_typeddict(annotation):
        return object_schema(_keys_of(annotation))
    return {"type": _TYPES[origin or annotation]}


def _keywords(mark: Any, counted: str) -> Json:
    match mark:
        case str():
            return {"description": mark}
        case Ge():
            return {"minimum": mark.ge}
        case Le():
            return {"maximum": mark.le}
        case MinLen():
            return {f"min{counted}": mark.min_length}
        case MaxLen():
            return {f"max{counted}": mark.max_length}
    return {}
