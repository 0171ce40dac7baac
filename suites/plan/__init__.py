"""From an experiment to its specs. The suites are here, as plain data."""
