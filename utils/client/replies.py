"""Reading a reply: bounded JSON, or the error that it stands for."""

from typing import Any

from httpx2 import Response

from utils.client.bounded_json import parse
from utils.client.next_steps import next_step
from utils.errors import ApiError, AuthError, BadReply, TooLarge

MAX_REPLY_BYTES = 64 * 2**20
_NOT_FIELD_ERRORS = frozenset({"code", "detail", "source", "gate", "axis", "next"})


async def read_body(response: Response) -> bytes:
    parts, size = [], 0
    async for part in response.aiter_bytes():
        size += len(part)
        if size > MAX_REPLY_BYTES:
            raise TooLarge(
                "The reply is over the limit of 64 MiB.", next_action="Ask for fewer rows."
            )
        parts.append(part)
    return b"".join(parts)


async def read_json(response: Response) -> Any:
    body = await read_body(response)
    if not response.is_success:
        raise api_error(response, body)
    try:
        return parse(body)
    except ValueError:
        kind = "an HTML page" if body.lstrip().startswith(b"<") else "something else"
        raise BadReply(f"Expected JSON from Alpacon, but got {kind}.") from None


def retry_after(response: Response) -> int:
    seconds = response.headers.get("retry-after", "")
    return int(seconds) if seconds.isdecimal() and len(seconds) < 10 else 0


def api_error(response: Response, body: bytes) -> ApiError:
    try:
        parsed = parse(body)
    except (ValueError, TooLarge):
        parsed = None
    if isinstance(parsed, list):
        parsed = {"non_field_errors": parsed}
    said: dict[str, Any] = parsed if isinstance(parsed, dict) else {}

    status = response.status_code
    code = said["code"].lower()[:100] if isinstance(said.get("code"), str) else ""
    detail = said["detail"][:500] if isinstance(said.get("detail"), str) else ""
    if "webftp_transfer_in_progress" in detail.lower():
        code = "webftp_transfer_in_progress"
    fields = {name: value for name, value in said.items() if name not in _NOT_FIELD_ERRORS}
    error = (AuthError if status == 401 else ApiError)(
        f"Alpacon answered {status}{f' ({code})' if code else ''}. {detail}".strip(),
        status=status,
        retry_after=retry_after(response),
        code=code or f"http_{status}",
        next_action=next_step(code, status, response.url.path),
        field_errors=fields or None,
        **{name: said[name] for name in ("gate", "axis", "next") if name in said},
    )
    if code.startswith("work_session_"):
        error.details["code"] = code
    return error
