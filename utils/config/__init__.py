"""Settings and local credentials."""
