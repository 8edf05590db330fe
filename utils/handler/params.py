"""Parameter types that tools share. A string inside `Annotated` is the published description.

A bound given by `Field` is enforced but not published. That suits one that callers hardly meet,
on a parameter that many tools have: every character of the tool list is paid for in each session.
"""

import re
from collections.abc import Callable
from typing import Annotated, Literal

from annotated_types import Ge
from pydantic import AfterValidator, BeforeValidator, Field
from typing_extensions import TypedDict

from utils.config.targets import WORKSPACE_NAME
from utils.shaping.fit import LARGEST_LIMIT, SMALLEST_LIMIT

UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
ID = re.compile(r"(?!\.\.?\Z)[A-Za-z0-9._~-]{1,200}")


def must(test: Callable[[str], object], problem: str) -> AfterValidator:
    """A check on a string. `problem` follows the parameter's name in the error."""

    def check(value: str) -> str:
        if not test(value):
            raise ValueError(problem)
        return value

    return AfterValidator(check)


Uuid = Annotated[str, must(UUID.fullmatch, "must be a UUID, as the matching list tool gives it")]
Id = Annotated[str, must(ID.fullmatch, "must be an id, as the matching list tool gives it")]
Text = Annotated[str, must(str.strip, "must not be blank")]
Limit = Annotated[int, Ge(1), "Rows a page, at most 100"]
Username = Annotated[str, "OS account; default: your own"]
WorkSessionId = Annotated[str, "Needed by signed-in (OAuth) users"]


class Paging(TypedDict, total=False):
    page: int
    page_size: Annotated[int, Field(ge=1), "Default 15, max 100"]


class CursorPaging(TypedDict, total=False):
    cursor: str
    page_size: Annotated[int, Field(ge=1), "Max 100"]


class ActingAs(TypedDict, total=False):
    username: Username
    work_session_id: WorkSessionId


# The handler adds these to a tool's schema and uses them itself.
Workspace = Annotated[
    str, must(WORKSPACE_NAME.fullmatch, "must be 1 to 63 letters, digits and inner - or _")
]
Region = Annotated[
    Literal["ap1", "us1"], BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
]
Fields = Annotated[list[str], Field(max_length=100), 'Row fields, or ["all"]']
Skip = Annotated[int, Field(ge=0), "From call_again_with"]
MaxChars = Annotated[int, Field(ge=SMALLEST_LIMIT, le=LARGEST_LIMIT)]
Timeout = Annotated[int, Field(ge=0, le=86_400), "Seconds to wait; default 45"]
ShowSecrets = Annotated[bool, "Unmask; a person must confirm"]
