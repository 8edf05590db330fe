"""Parameter types of the tools that begin or follow a run."""

import re
from typing import Annotated

from annotated_types import Ge
from pydantic import AfterValidator, Field

from utils.errors import InvalidArgument
from utils.handler.params import must
from utils.shaping.excerpt import compile_pattern


def _usable(pattern: str) -> str:
    try:
        compile_pattern(pattern)
    except InvalidArgument as error:
        raise ValueError(error.message.partition(" ")[2]) from None
    return pattern


Pattern = Annotated[str, Field(max_length=1000), AfterValidator(_usable)]
Grep = Annotated[Pattern, "RE2; keep only matching lines of output"]
RunId = Annotated[
    str, must(re.compile(r"\s*[\w~-]{1,200}\s*").fullmatch, "must be as a run gave it")
]
BatchSize = Annotated[int, Ge(1), "Roll out this many hosts at a time"]
MaxFailures = Annotated[int, Ge(1), "Failed hosts that stop a rollout; default 1"]
