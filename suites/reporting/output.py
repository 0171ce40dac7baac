"""Everything that is made from a folder's records."""

from __future__ import annotations

from suites.records import Results
from suites.reporting import trials


def write(results: Results) -> str:
    """Write the files for the last command's trials, and return the tables for the terminal."""
    records = results.asked()
    trials.write_csv(results, records)
    table = trials.frame(records).groupby(["dataset", "recipe", "model", "control"], sort=False)
    shown = ["validation_accuracy", "test_accuracy", "parameters", "step_ms", "pyg_step_ms"]
    return str(table[[*shown, "equivalence_error"]].mean().to_string())
