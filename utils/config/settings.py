"""The settings object: the only reader of the environment. Flags beat variables."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from utils.errors import ConfigError

PREFIX = "ALPACON_MCP_"
WORKSPACE_VARIABLE = re.compile(PREFIX + r"(AP1|US1|DEV)_(.+)_(TOKEN|URL)", re.IGNORECASE)


def split_names(value: Any) -> Any:
    """Read `a, b` as ("a", "b")."""
    if not isinstance(value, str):
        return value
    return tuple(name for part in value.split(",") if (name := part.strip()))


def _split_paths(value: Any) -> Any:
    return tuple(filter(None, value.split(os.pathsep))) if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _workspace_variables() -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if WORKSPACE_VARIABLE.fullmatch(name)}


def variable(name: str, default: Any = ...) -> Any:
    """A field whose variable lacks the usual prefix."""
    return Field(default, validation_alias=AliasChoices(name))


Lower = BeforeValidator(_lower)
Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(split_names)]
Switch = Annotated[bool, Lower]
Secret = Annotated[SecretStr, BeforeValidator(lambda v: v.strip() if isinstance(v, str) else v)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_ignore_empty=True,
        validate_by_name=True,
        str_strip_whitespace=True,
        frozen=True,
    )

    config_file: Path | None = None
    variables: dict[str, str] = Field(default_factory=_workspace_variables, repr=False)
    # One workspace under fixed names, for clients whose forms cannot build a variable's name.
    token: Secret | None = None
    workspace: Annotated[str, Lower] = ""
    region: Annotated[str, Lower] = ""
    work_session: str = variable("ALPACON_WORK_SESSION", "")
    ai_agent: str = variable("AI_AGENT", "")

    toolsets: Names = ("all",)
    exclude_tools: Names = ()
    read_only: Switch = False
    compact: Switch = False
    confirm: Annotated[Literal["auto", "required", "never"], Lower] = "auto"
    allow_path: Annotated[tuple[Path, ...], NoDecode, BeforeValidator(_split_paths)] = ()
    journal: Secret | None = None
    """A path, or a URL that may hold a password."""
    request_timeout: float = Field(10, gt=0, le=300)
    hourly_quota: int = Field(1000, ge=1)
    """The requests that Alpacon allows a service token in an hour. It does not tell us."""

    auth_enabled: Switch = False
    host: str = "127.0.0.1"
    port: int = Field(8237, ge=0, le=65535)
    bearer_secret: Secret | None = Field(None, min_length=32)
    allowed_hosts: Names = ()
    allowed_origins: Names = ()

    log_level: Annotated[Literal["debug", "info", "warning", "error", "critical"], Lower] = "info"
    log_format: Annotated[str, Lower] = variable("LOG_FORMAT", "")
    otel_endpoint: str = variable("OTEL_EXPORTER_OTLP_ENDPOINT", "")
    trace: Path | None = None
    demo: Switch = False

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Read the environment, with a one-line error that names each bad variable."""
        try:
            return cls(**{name: value for name, value in flags.items() if value not in (None, ())})
        except ValidationError as error:
            problems = (cls._problem(str(e["loc"][0]), e["type"], e["msg"]) for e in error.errors())
            raise ConfigError(" ".join(problems)) from None

    @classmethod
    def _problem(cls, field: str, kind: str, message: str) -> str:
        name = PREFIX + field.upper() if field in cls.model_fields else field
        if kind == "missing":
            return f"{name} is not set."
        return f"{name} is invalid: {message.removeprefix('Value error, ')}."
