"""What the programs are handed from above: `server.py`, which alone puts a gateway together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from utils.config.settings import Settings
from utils.handler.catalog import Catalog
from utils.handler.declaration import ToolSpec
from utils.handler.session import Session
from utils.logs import configure_logging

Flags = dict[str, Any]


class Assembly(Protocol):
    CATALOG: Catalog

    def load_settings(self, flags: Flags) -> Settings: ...

    def local_session(self, settings: Settings, transport: str) -> Session: ...

    def serve(self, flags: Flags, transport: str) -> None: ...

    async def tour(self) -> None: ...


@dataclass(frozen=True)
class Program:
    """The assembly, with the flags that stood before a subcommand."""

    assembly: Assembly
    flags: Flags

    def settings(self, config_file: Path | None = None) -> Settings:
        flags = self.flags | ({"config_file": config_file} if config_file else {})
        asked = Settings.load(**flags)
        level = "WARNING" if asked.log_level == "info" else asked.log_level.upper()
        configure_logging(level, asked.log_format == "json", bare=True)
        return asked if asked.auth_enabled else self.assembly.load_settings(flags)

    def session(self) -> Session:
        return self.assembly.local_session(self.settings(), "terminal")

    def tools(self) -> Mapping[str, ToolSpec]:
        """Those that the flags leave on. It reads no credential and starts no demo."""
        view = self.assembly.CATALOG.view(Settings.load(**self.flags))
        return replace(view, compact=False).reachable
