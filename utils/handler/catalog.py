"""What there is to serve, and which of it a connection gets."""

import importlib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from utils.client.api import Api
from utils.config.settings import Settings
from utils.errors import ConfigError, Refused
from utils.handler.arguments import did_you_mean
from utils.handler.declaration import READ, REGISTRY, Power, ToolSpec
from utils.handler.workflow import Workflow

DISCOVERY = "discovery"  # the proxies of compact mode


class UnknownName(ConfigError):
    """A toolset or tool that does not exist was named."""


@dataclass(frozen=True, eq=False)
class Catalog:
    package: str
    """Each toolset is a module of this package, which is imported only if a view needs it."""
    always_on: Sequence[str]
    optional: Sequence[str]
    companions: Mapping[str, Sequence[str]]
    """Toolsets that come with any of some others."""
    powers: Mapping[Power, tuple[str, str | None]]
    """The toolset, and the tool if any, without which no other tool has the power either."""
    workflows: Sequence[Workflow]
    completers: Mapping[str, Callable[[Api, str], Awaitable[list[str]]]]
    """By argument name: the values that fit what has been typed."""

    @property
    def order(self) -> tuple[str, ...]:
        return (*self.always_on, *self.optional, *self.companions, DISCOVERY)

    def load(self, toolsets: Iterable[str]) -> None:
        for toolset in toolsets:
            importlib.import_module(f"{self.package}.{toolset.replace('-', '_')}")

    def select_toolsets(self, names: Iterable[str]) -> frozenset[str]:
        wanted = {name.lower().replace("_", "-") for name in names} or {"all"}
        if unknown := wanted - {"all", "prompts", *self.always_on, *self.optional}:
            choices = ", ".join(["all", *self.optional])
            raise UnknownName(f"Unknown toolset {min(unknown)[:50]!r}. Choose from: {choices}.")
        return frozenset(self.optional if "all" in wanted else wanted.intersection(self.optional))

    def known_tools(self, names: Iterable[str]) -> frozenset[str]:
        """A misspelt exclusion would leave the tool on, so it stops the start."""
        wanted = frozenset(name.lower() for name in names)
        if wanted:
            self.load(self.order)
        if unknown := wanted - REGISTRY.keys():
            name = min(unknown)
            hint = did_you_mean(name, REGISTRY)
            raise UnknownName(f"Cannot exclude unknown tool {name!r}.{hint}")
        return wanted

    def view(self, settings: Settings) -> "View":
        remote = settings.auth_enabled
        toolsets = self.select_toolsets(() if remote else settings.toolsets)
        excluded = self.known_tools(settings.exclude_tools)
        return View(self, toolsets, excluded, settings.read_only, settings.compact, remote)

    def everything(self, *, compact: bool = False, remote: bool = False) -> "View":
        return View(self, frozenset(self.optional), compact=compact, remote=remote)


@dataclass(frozen=True)
class View:
    catalog: Catalog
    toolsets: frozenset[str]
    excluded: frozenset[str] = frozenset()
    read_only: bool = False
    compact: bool = False
    remote: bool = False

    def narrowed(
        self, toolsets: Iterable[str] | None = None, read_only: bool = False, compact: bool = False
    ) -> Self:
        return replace(
            self,
            toolsets=self.toolsets if toolsets is None else self.toolsets.intersection(toolsets),
            read_only=self.read_only or read_only,
            compact=self.compact or compact,
        )

    def grants(self, power: Power) -> bool:
        toolset, tool = self.catalog.powers[power]
        return toolset in self.toolsets and tool not in self.excluded and not self.read_only

    def require(self, power: Power, needed_by: str) -> None:
        if not self.grants(power):
            raise Refused(
                f"{needed_by} would {power}, which is switched off in this gateway.",
                code="switched_off",
                next_action="Nothing was sent. Do not look for another way; tell the user.",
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
    catalog, order = view.catalog, view.catalog.order
    toolsets = {*catalog.always_on, *view.toolsets}
    toolsets |= {name for name, hosts in catalog.companions.items() if toolsets.intersection(hosts)}
    if view.compact:
        toolsets.add(DISCOVERY)
    catalog.load(toolset for toolset in order if toolset in toolsets)
    return {
        spec.name: spec
        for spec in sorted(REGISTRY.values(), key=lambda spec: order.index(spec.toolset))
        if spec.toolset in toolsets
        and spec.name not in view.excluded
        and (spec.effect is READ or not view.read_only)
        and not (spec.local_files and view.remote)
        and all(view.grants(power) for power, when in spec.powers.items() if when is True)
    }


@lru_cache(maxsize=128)
def _listed(view: View) -> Mapping[str, ToolSpec]:
    return {name: s for name, s in view.reachable.items() if s.everyday or not view.compact}
