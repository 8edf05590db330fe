"""What an opened bearer says: who the user is, their workspaces, and their MFA."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import jwt

from utils.config.targets import REGIONS, WORKSPACE_NAME, Target, default_url
from utils.remote.seal import Claims
from utils.remote.settings import RemoteSettings
from utils.shaping.rows import rows_of
from utils.shaping.values import parse_time


@dataclass(frozen=True, eq=False)
class Grant:
    user: str
    device: str
    stepped_up_at: float
    expires_at: float
    targets: list[Target]
    mfa_at: dict[str, float]
    jwt: str = field(repr=False)

    @classmethod
    def of(cls, seal: Claims, settings: RemoteSettings, pins: Mapping[Any, str]) -> Self:
        token = seal["jwt"]
        claims = jwt.decode(token, options={"verify_signature": False})  # verified when sealed
        places = dict.fromkeys(
            (entry["region"], entry["schema_name"])
            for entry in rows_of(claims.get(settings.claim("workspaces")))
            if entry.get("region") in REGIONS
            and isinstance(entry.get("schema_name"), str)
            and WORKSPACE_NAME.fullmatch(entry["schema_name"])
        )
        targets = []
        for region, name in places:
            url = pins.get((region, name.lower())) or default_url(name, region)
            targets.append(Target(name, region, url, token, "jwt", seal["exp"]))
        methods = claims.get(settings.claim("completed_mfa_methods"))
        times = {k: parse_time(v) for k, v in methods.items()} if isinstance(methods, dict) else {}
        mfa_at = {method: when.timestamp() for method, when in times.items() if when}
        user = str(claims["sub"])
        return cls(user, seal["device"], seal["step_up"], seal["exp"], targets, mfa_at, token)
