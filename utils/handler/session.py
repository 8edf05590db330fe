"""Who is connected, and what they may use."""

from dataclasses import dataclass

from utils.client.api import Api
from utils.config.targets import Target
from utils.handler.catalog import View
from utils.handler.identity import Identity
from utils.handler.runtime import Runtime


@dataclass(frozen=True)
class Session:
    runtime: Runtime
    identity: Identity
    view: View

    def api(self, target: Target, *, read_only: bool, agent: tuple[str, str] = ("", "")) -> Api:
        read_only = read_only or self.view.read_only
        return Api(self.runtime.http, target, self.identity.request_slots, read_only, agent)
