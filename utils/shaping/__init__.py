"""Pure functions that turn API replies into small, safe results."""
