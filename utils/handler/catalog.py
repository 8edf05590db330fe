"""Which tools a connection gets."""

import importlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from utils.config.settings import Settings
from utils.errors import ConfigError
from utils.handler.arguments import did_you_mean
from utils.handler.declaration import READ, REGISTRY, ToolSpec

ALWAYS_ON = ("workspace", "health", "work-sessions")
OPTIONAL = (
    *("servers", "commands", "webftp", "metrics", "alerts", "events", "system-info", "iam"),
    *("security", "audit", "approvals", "webhooks", "packages", "certs", "tokens"),
)
DISCOVERY = "discovery"  # the proxies of compact mode
_ORDER = (*ALWAYS_ON, *OPTIONAL, DISCOVERY)


class UnknownName(ConfigError):
    """A toolset or tool that does not exist was named."""


def select_toolsets(names: Iterable[str]) -> frozenset[str]:
    wanted = {name.lower().replace("_", "-") for name in names} or {"all"}
    if unknown := wanted - {"all", "prompts", *ALWAYS_ON, *OPTIONAL}:
        raise UnknownName(
            f"Unknown toolset {min(unknown)[:50]!r}. Choose from: all, {', '.join(OPTIONAL)}."
        )
    return frozenset(OPTIONAL if "all" in wanted else wanted.intersection(OPTIONAL))


def _load(toolsets: Iterable[str]) -> None:
    for toolset in toolsets:
        importlib.import_module(f"tools.{toolset.replace('-', '_')}")


def _known_tools(names: Iterable[str]) -> frozenset[str]:
    """A misspelt exclusion would leave the tool on, so it stops the start."""
    wanted = frozenset(name.lower() for name in names)
    if wanted:
        _load(_ORDER)
    if unknown := wanted - REGISTRY.keys():
        name = min(unknown)
        raise UnknownName(f"Cannot exclude unknown tool {name!r}.{did_you_mean(name, REGISTRY)}")
    return wanted


@dataclass(frozen=True)
class View:
    toolsets: frozenset[str] = frozenset(OPTIONAL)
    excluded: frozenset[str] = frozenset()
    read_only: bool = False
    compact: bool = False
    remote: bool = False

    @classmethod
    def of(cls, settings: Settings) -> Self:
        remote = settings.auth_enabled
        toolsets = select_toolsets(() if remote else settings.toolsets)
        excluded = _known_tools(settings.exclude_tools)
        return cls(toolsets, excluded, settings.read_only, settings.compact, remote)

    def narrowed(
        self, toolsets: Iterable[str] = OPTIONAL, read_only: bool = False, compact: bool = False
    ) -> Self:
        return replace(
            self,
            toolsets=self.toolsets.intersection(toolsets),
            read_only=self.read_only or read_only,
            compact=self.compact or compact,
        )

    @property
    def reachable(self) -> Mapping[str, ToolSpec]:
        """The tools that may run, directly or through a proxy."""
        return _reachable(self)

    @property
    def listed(self) -> Mapping[str, ToolSpec]:
        return _listed(self)


@lru_cache(maxsize=128)
def _reachable(view: View) -> Mapping[str, ToolSpec]:
    toolsets = {*ALWAYS_ON, *view.toolsets, *([DISCOVERY] if view.compact else [])}
    _load(toolset for toolset in _ORDER if toolset in toolsets)
    return {
        spec.name: spec
        for spec in sorted(REGISTRY.values(), key=lambda spec: _ORDER.index(spec.toolset))
        if spec.toolset in toolsets
        and spec.name not in view.excluded
        and (spec.effect is READ or not view.read_only)
        and not (spec.local_files and view.remote)
    }


@lru_cache(maxsize=128)
def _listed(view: View) -> Mapping[str, ToolSpec]:
    return {name: s for name, s in view.reachable.items() if s.everyday or not view.compact}
