"""All of the simulator's state."""

import secrets
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simulator.channel import Channel
from simulator.command import Command, Transfer
from simulator.host import Host
from simulator.policy import Policy
from simulator.tenant import Tenant
from simulator.web import Json, Limits, Principal, iso, not_found

SERVICE_QUOTA = 1000


@dataclass
class Variants:
    """The ways in which Alpacon may behave, where its clients disagree."""

    output_in: str = "both"
    """result, chunks or both."""
    rows_hold_output: bool = True
    """Whether a command's list row has the `result` that its record has."""
    reports_sudo_grants: bool = True
    chunk_delay_s: float = 0
    record_lag_s: float = 0
    """How long after a command's end, and its fin, the record still shows it running."""
    bare_arrays: bool = True
    submit_returns_array: bool = True
    name_filter_works: bool = True
    tag_filter_works: bool = True
    groups_takes_one_id: bool = False
    device_takes_only_ids: bool = False
    approvals_need_superuser: bool = False
    submit_url_only_on_create: bool = False
    has_hourly_metrics: bool = True
    has_storage: bool = True
    transfer_s: float = 0.02
    in_progress_is_error: bool = False
    push_refused_with: int | None = None
    """403 or 404."""
    push_copies: int = 1
    """How often each frame is sent: 0 makes the channel silent."""
    push_delay_s: float = 0
    push_breaks: bool = False
    """The socket closes in place of sending a frame."""


@dataclass
class World:
    url: str
    storage: Path
    tenant: Tenant
    variants: Variants = field(default_factory=Variants)
    policy: Policy = field(default_factory=Policy)
    hosts: dict[str, Host] = field(default_factory=dict)
    tables: dict[str, dict[str, Json]] = field(default_factory=lambda: defaultdict(dict))
    settings: dict[str, Json] = field(default_factory=dict)
    tokens: dict[str, Principal] = field(default_factory=dict)
    commands: dict[str, Command] = field(default_factory=dict)
    transfers: dict[str, Transfer] = field(default_factory=dict)
    channels: dict[str, Channel] = field(default_factory=dict)
    runs: list[tuple[str, str]] = field(default_factory=list)
    """Every (host name, line) that has started, for tests that count."""
    me: Json = field(default_factory=dict)

    def host(self, server_id: Any) -> Host:
        if (host := self.hosts.get(str(server_id).lower())) is None:
            raise not_found()
        return host

    def named(self, name: str) -> Host:
        return next(host for host in self.hosts.values() if host.record["name"] == name)

    def connect(self, host: Host) -> None:
        """Bring a host online. What was queued for it runs now."""
        host.record["is_connected"] = True
        for command in list(self.commands.values()):
            if command.host is host and command.state == "queued":
                command.start(self)

    def add(self, table: str, /, **fields: Any) -> Json:
        row = {"id": str(uuid.uuid4()), "added_at": iso(time.time()), **fields}
        self.tables[table][row["id"]] = row
        return row

    def get(self, table: str, row_id: Any) -> Json:
        if (row := self.tables[table].get(str(row_id))) is None:
            raise not_found()
        return row

    def rows(self, table: str) -> list[Json]:
        """Newest first."""
        return list(reversed(self.tables[table].values()))

    def issue_token(self, kind: str = "personal", **limits: Any) -> str:
        """`limits` are the fields of `Limits`. Only a service token has a quota by default."""
        key = {"personal": "alpat-", "service": "alpst-"}.get(kind, "") + secrets.token_hex(20)
        if kind == "service":
            limits.setdefault("hourly_quota", SERVICE_QUOTA)
        self.tokens[key] = Principal(kind, self.me, id=str(uuid.uuid4()), limits=Limits(**limits))
        return key
