"""One row for each trial: `results.csv`, and the DataFrame that Python callers get."""

from __future__ import annotations

from typing import Any

import pandas as pd

from suites.core import storage
from suites.core.records import Record, Results

SPEC = ("dataset", "model", "layer", "recipe", "control", "implementation", "split", "seed")
MEASURED = (
    "test_accuracy", "test_auc", "test_loss", "validation_accuracy", "validation_auc",
    "validation_loss", "step_ms", "pyg_step_ms", "inference_ms", "peak_mib", "equivalence_error",
)  # fmt: skip
COUNTED = ("parameters", "layer_parameters", "slices", "epochs", "kept_epoch")


def frame(records: list[Record]) -> pd.DataFrame:
    rows = [
        {
            "trial_id": record.trial_id,
            **{key: record.spec[key] for key in SPEC},
            "status": record.status,
            "reason": record.reason,
            **{key: record.metrics.get(key) for key in (*MEASURED, *COUNTED)},
            "width": record.spec["settings"]["width"],
            "device": record.spec["device"],
            "threads": record.spec["threads"],
            "shared_hardware": record.shared_hardware,
            "backend": record.environment.get("backend", ""),
            "captured": record.captured,
        }
        for record in records
    ]
    types = dict.fromkeys(MEASURED, "float64") | dict.fromkeys(COUNTED, "Int64")
    return pd.DataFrame(rows).astype(types) if rows else pd.DataFrame()


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. An apostrophe keeps it text."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value


def write_csv(results: Results, records: list[Record]) -> None:
    table = frame(records)
    text = table.select_dtypes(exclude=["number", "bool"]).map(_inert)
    storage.write(results.folder / "results.csv", table.assign(**text).to_csv(index=False))
