"""Metrics as numbers a person can use, and the one-call views built on them."""

from tools.metrics import fleet, triage, usage

__all__ = ["fleet", "triage", "usage"]
