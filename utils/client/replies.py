"""Reading a reply: bounded JSON, or the error that it stands for."""

import math
import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from httpx2 import Response

from utils.client.bounded_json import parse
from utils.client.next_steps import next_step
from utils.errors import ApiError, AuthError, BadReply, TooLarge

MAX_REPLY_BYTES = 64 * 2**20
_NOT_FIELD_ERRORS = frozenset({"code", "detail", "source", "gate", "axis", "next"})


async def read_body(response: Response, limit: int = MAX_REPLY_BYTES) -> bytes:
    chunks, size = [], 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > limit:
            raise TooLarge(
                f"The reply is over the limit of {limit / 2**20:.3g} MiB.",
                next_action="Ask for fewer rows.",
            )
        chunks.append(chunk)
    return b"".join(chunks)


async def read_json(response: Response, limit: int = MAX_REPLY_BYTES) -> Any:
    """`limit` is in bytes. It does not apply to an error, whose meaning must not be lost."""
    body = await read_body(response, limit if response.is_success else MAX_REPLY_BYTES)
    if not response.is_success:
        raise api_error(response, body)
    try:
        return parse(body)
    except ValueError:
        kind = "an HTML page" if body.lstrip().startswith(b"<") else "something else"
        raise BadReply(f"Expected JSON from Alpacon, but got {kind}.") from None


def retry_after(response: Response) -> int:
    """The seconds to wait. A date is read against the server's own clock, where it gives that."""
    wait = response.headers.get("retry-after", "").strip()
    if wait.isdecimal():
        return int(wait) if len(wait) < 10 else 0
    until = _http_date(wait)
    now = _http_date(response.headers.get("date", "")) or time.time()
    return max(math.ceil(until - now), 0) if until else 0


def _http_date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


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
