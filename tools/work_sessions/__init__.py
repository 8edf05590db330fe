"""Work sessions: time-boxed access that a person approves."""

from tools.work_sessions import activity, holds, lifecycle, sudo

__all__ = ["activity", "holds", "lifecycle", "sudo"]
