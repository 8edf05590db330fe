"""Sessions for the protocols before 2026-07-28, where a client introduces itself only once.

The id is that introduction, so any replica can read it. It needs no key: it says only what a client
may claim anyway, and whatever is filed under it is filed under the signed-in user too.
"""

import secrets
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from mcp import types
from pydantic_core import from_json, to_json

from utils.remote.seal import b64, unb64
from utils.shaping.rows import dig
from utils.shaping.values import Json

_PREFIX = "s1."
_MAX_ID_CHARS = 2048
_MAX_NAME_CHARS = 64


@dataclass(frozen=True)
class Peer:
    session_id: str
    agent: tuple[str, str]
    offers: types.ClientCapabilities


def new_session_id(initialize_params: Any) -> str:
    agent = [dig(initialize_params, "clientInfo", field) for field in ("name", "version")]
    name, version = (text[:_MAX_NAME_CHARS] if isinstance(text, str) else "" for text in agent)
    declared = dig(initialize_params, "capabilities")
    offers: Json = {
        feature: {mode: {} for mode in ("form", "url") if isinstance(modes.get(mode), dict)}
        for feature in ("elicitation", "sampling")
        if isinstance(modes := dig(declared, feature), dict)
    }
    return _PREFIX + b64(to_json([name, version, offers, secrets.token_hex(16)]))


def peer_of(session_id: str) -> Peer | None:
    is_ours = session_id.startswith(_PREFIX) and len(session_id) <= _MAX_ID_CHARS
    return _read(session_id) if is_ours else None


@lru_cache(1024)
def _read(session_id: str) -> Peer | None:
    try:
        name, version, offers, _ = from_json(unb64(session_id.removeprefix(_PREFIX)))
        agent = str(name)[:_MAX_NAME_CHARS], str(version)[:_MAX_NAME_CHARS]
        return Peer(session_id, agent, types.ClientCapabilities.model_validate(offers))
    except (ValueError, TypeError):
        return None
