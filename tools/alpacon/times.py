"""Time arguments."""

from typing import Annotated

Timestamp = Annotated[str, "ISO 8601"]
