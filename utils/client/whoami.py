"""Whose a credential is."""

from typing import Any

from utils.client.api import Api
from utils.errors import ApiError


async def who_am_i(api: Api) -> Any:
    try:
        return await api.get("auth/whoami/")
    except ApiError as error:
        if error.status != 404:
            raise
        return {"principal_type": "user", "user": await api.get("iam/users/-/")}  # older servers
