"""Planning turns an experiment into a spec for each trial. The suites are here, as plain data."""
