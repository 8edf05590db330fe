"""What a tool returns when plain data is not enough."""

from typing import Any, Literal

Status = Literal["success", "failed", "running", "pending_approval", "purpose_required", "error"]
ERROR_STATUSES = ("failed", "error")


class Result:
    """The envelope before shaping. Keywords become keys beside `status` and `data`."""

    def __init__(self, data: Any = None, *, status: Status = "success", **extra: Any) -> None:
        self.data = data
        self.status = status
        self.extra = extra


def pending(category: str, message: str, next_action: str, data: Any = None, **ids: Any) -> Result:
    """A hold that only a person can lift."""
    return Result(
        data,
        status="pending_approval",
        category=category,
        message=message,
        next_action=next_action,
        requires_human_approval=True,
        approvable_by_agent=False,
        **ids,
    )
