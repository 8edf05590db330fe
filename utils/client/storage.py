"""Presigned storage URLs. They get no Alpacon credential, and their bytes are streamed."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from httpx2 import InvalidURL, Request, Response

from utils.client.api import Api
from utils.client.replies import retry_after
from utils.config.targets import is_private_channel
from utils.errors import ApiError, OutcomeUnknown, TransferFailed

_START_AGAIN = "The file was not moved. Start the transfer again."


def storage_url(url: Any) -> str:
    if not url:
        raise TransferFailed(
            "Alpacon gave no storage URL, so no bytes were moved.",
            code="no_storage_url",
            next_action="An administrator must check the workspace's file storage.",
        )
    if not isinstance(url, str) or not is_private_channel(url):
        raise TransferFailed("Alpacon gave a storage URL that is not HTTPS.", code="unsafe_url")
    return url


def _request(method: str, url: str, **rest: Any) -> Request:
    try:
        return Request(method, url, **rest)
    except InvalidURL:
        raise TransferFailed("Alpacon gave a malformed storage URL.", code="unsafe_url") from None


def _check(response: Response) -> None:
    if not response.is_success:
        raise ApiError(
            f"File storage answered {response.status_code}.",
            status=response.status_code,
            retry_after=retry_after(response),
            code="storage_error",
            next_action=_START_AGAIN,
        )


async def put_object(
    api: Api, url: Any, size: int, chunks: Callable[[], AsyncIterator[bytes]]
) -> None:
    api.require_writable()
    checked = storage_url(url)

    async def consume(response: Response) -> None:
        _check(response)
        async for _ in response.aiter_raw():  # reading to the end frees the connection
            pass

    def build() -> Request:
        return _request("PUT", checked, headers={"Content-Length": str(size)}, content=chunks())

    try:
        await api.http.exchange(build, consume, repeatable=False, unbounded=True)
    except OutcomeUnknown as error:  # only storage is in doubt: the host has not been told yet
        raise TransferFailed(error.message, next_action=_START_AGAIN) from None


Receiver = Callable[[AsyncIterator[bytes], int | None], Awaitable[None]]
"""Takes the bytes and their number, if known. Each call starts over."""


async def get_object(api: Api, url: Any, receive: Receiver) -> None:
    checked = storage_url(url)

    async def consume(response: Response) -> None:
        _check(response)
        length = response.headers.get("content-length", "")
        # Raw: a stored .gz must arrive as it is, whatever Content-Encoding says.
        await receive(response.aiter_raw(), int(length) if length.isdecimal() else None)

    def build() -> Request:
        return _request("GET", checked, headers={"Accept-Encoding": "identity"})

    await api.http.exchange(build, consume, repeatable=True, unbounded=True)
