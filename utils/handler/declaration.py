"""`@mcp_tool_handler`: the one place where everything about a tool is said."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, TypeVar, Unpack

from typing_extensions import TypedDict

from utils.handler import params
from utils.handler.schema import INJECTED, Parameter, object_schema, parameters_of
from utils.shaping.fit import DEFAULT_LIMIT
from utils.shaping.values import Json

Function = Callable[..., Awaitable[Any]]
F = TypeVar("F", bound=Function)


class Effect(StrEnum):
    READ = "read"
    WRITE = "write"
    DESTRUCTIVE = "destructive"


READ, WRITE, DESTRUCTIVE = Effect.READ, Effect.WRITE, Effect.DESTRUCTIVE

WHOLE_ROWS = ""
"""For `rows=`: a list whose row shape is unconfirmed, so no field is dropped."""


class Power(StrEnum):
    """What the operator can switch off for every tool at once."""

    RUN_COMMAND = "run a command on a host"
    WRITE_FILE = "write a file on a host"


@dataclass(frozen=True)
class Confirm:
    """Ask the person first. The `label` fields of the record at `path` name the target."""

    action: str
    path: str
    label: str = "name"
    retype: bool = False
    """The person types the name, and a client that cannot ask is refused."""
    named_by: tuple[str, str] | None = None
    """A field that holds an id, and the list whose record of that id has the `label` fields."""
    effects: Mapping[str, str] = field(default_factory=dict)
    """What each switch does, for when it is on."""
    futile: Callable[[Json, Mapping[str, Any]], str | None] | None = None
    """Given the record and the arguments: why Alpacon is bound to refuse, if it is."""


def futile_in(*states: str) -> Callable[[Json, Mapping[str, Any]], str | None]:
    """For `Confirm(futile=)`: a record in one of these states has been decided."""
    return lambda record, _: (
        f"It is {record['status']} already." if record.get("status") in states else None
    )


class Traits(TypedDict, total=False):
    """What a declaration may say. ToolSpec explains each."""

    rows: str
    uri: str | Sequence[str]
    mfa: Literal["command", "webftp"]
    credential: Literal["any", "jwt", "none"]
    confirm: Confirm
    asks: str
    runs_command: bool | Sequence[str]
    writes_file: bool | Sequence[str]
    host_text: bool
    waits: bool
    fans_out: bool
    local_files: bool
    hides: Sequence[str]
    reveals: Sequence[str]
    chart: bool
    everyday: bool
    limit: int
    doubt: str


@dataclass(frozen=True, eq=False)
class ToolSpec:
    function: Function
    effect: Effect
    rows: str | None = None
    """The tool returns a list; these fields, space-separated, make its default row."""
    uri: str | Sequence[str] = ()
    """Resource URIs after alpacon://. A query, as in `?state=stale`, fixes arguments."""
    mfa: str | None = None
    credential: str = "any"
    """`jwt` refuses API tokens up front; `none` needs no workspace."""
    confirm: Confirm | None = None
    asks: str = ""
    """For a tool that words its own question: when it asks, as in "on more than ten hosts"."""
    runs_command: bool | Sequence[str] = False
    writes_file: bool | Sequence[str] = False
    """It runs a caller's command, or writes a host's file: always, or with these arguments."""
    host_text: bool = False
    """It shows a host's output or files, so a person may confirm `show_secrets`."""
    waits: bool = False
    fans_out: bool = False
    """It sends many requests at once, so connections are opened beside its first look-up."""
    local_files: bool = False
    """Useless without this machine's files, so not listed in remote mode."""
    hides: Sequence[str] = ()
    reveals: Sequence[str] = ()
    """Result keys to mask beyond the usual ones, and secret keys to hand over."""
    chart: bool = False
    everyday: bool = False
    """Listed in compact mode."""
    limit: int = DEFAULT_LIMIT
    doubt: str = ""
    """What is unconfirmed about its endpoint, for the tool reference."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def toolset(self) -> str:
        return self.function.__module__.split(".")[1].replace("_", "-")

    @cached_property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @cached_property
    def uris(self) -> Sequence[str]:
        return [self.uri] if isinstance(self.uri, str) else self.uri

    @cached_property
    def powers(self) -> dict[Power, bool | Sequence[str]]:
        declared = {Power.RUN_COMMAND: self.runs_command, Power.WRITE_FILE: self.writes_file}
        return {power: when for power, when in declared.items() if when}

    @cached_property
    def injected(self) -> list[str]:
        return [name for name in inspect.signature(self.function).parameters if name in INJECTED]

    @cached_property
    def own_parameters(self) -> dict[str, Parameter]:
        return parameters_of(self.function)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The tool's own parameters, then those that the handler takes care of."""
        in_workspace = self.credential != "none"
        added = {
            "timeout": self.waits and params.Timeout,
            "fields": self.rows is not None and params.Fields,
            "skip": self.rows is not None and params.Skip,
            "max_chars": in_workspace and (self.effect is READ or self.waits) and params.MaxChars,
            "show_secrets": self.host_text and params.ShowSecrets,
            "workspace": in_workspace and params.Workspace,
            "region": in_workspace and params.Region,
        }
        return self.own_parameters | {name: Parameter(kind) for name, kind in added.items() if kind}

    @cached_property
    def schema(self) -> dict[str, Any]:
        return object_schema(self.parameters)


REGISTRY: dict[str, ToolSpec] = {}


def mcp_tool_handler(effect: Effect, **traits: Unpack[Traits]) -> Callable[[F], F]:
    """Register a tool. Its docstring is its description, and its signature its schema.

    A parameter named `api` receives the client bound to the call's workspace; one named `call`
    receives the Call, for tools that wait, ask or measure. A tool that needs no workspace has
    neither, and may take `session` and `caller`. None of these is published.
    """

    def register(function: F) -> F:
        if function.__name__ in REGISTRY:
            raise ValueError(f"two tools are named {function.__name__}")
        REGISTRY[function.__name__] = ToolSpec(function, effect, **traits)
        return function

    return register
