"""Everything that tools stand on. Each package does one job."""
