"""Timing beside alpacon-mcp 1.20.0, and runs under faults. See docs/benchmarks.md."""
