"""Wording the question that a person answers before something is destroyed."""

from collections.abc import Mapping
from typing import Any

from utils.errors import AuthError, UpstreamError
from utils.handler.call import Call
from utils.handler.declaration import Confirm
from utils.shaping.rows import dig


async def name_of(call: Call, path: str, label: str = "name") -> str | None:
    """What people call the record at `path`. It is looked up only if someone will read it."""
    if not call.caller.can_confirm:
        return None
    try:
        record = await call.api.get(path)
    except AuthError:
        raise
    except UpstreamError:  # a token may be allowed to delete what it cannot read
        return None
    found = (dig(record, *field.split(".")) for field in label.split())
    name = " / ".join(part for part in found if isinstance(part, str) and part.strip())
    return " ".join(call.cleaner.text(name).split())[:200] or None


async def confirm_target(call: Call, confirm: Confirm, arguments: Mapping[str, Any]) -> None:
    path = confirm.path.format(**arguments)
    target_id = path.split("/")[-2]
    name = await name_of(call, path, confirm.label)
    target = f'"{name}" ({target_id})' if name else f"{target_id} (its name could not be read)"
    switches = "".join(f" With {key}=true." for key, value in arguments.items() if value is True)
    retype = (name or target_id) if confirm.retype else None
    await call.confirm(f"{confirm.action} {target}?{switches}", retype)
