"""One row for each trial: `results.csv`, and the DataFrame that Python callers get."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from suites.config.recipes import OPTION, SETTINGS
from suites.core import metrics
from suites.reporting import settings
from suites.store.records import Record

SPEC = ("dataset", "model", "layer", "recipe", "control", "implementation", "split", "seed")
SCORES = ("test_score", "validation_score")
MEASURED = (
    *(f"{part}_{name}" for part in ("test", "validation") for name in (*metrics.METRICS, "loss")),
    *("step_ms", "pyg_step_ms", "inference_ms", "peak_mib", "equivalence_error"),
)
COUNTED = ("parameters", "layer_parameters", "slices", "epochs", "kept_epoch")


def frame(records: list[Record], tuned: Sequence[str] = ()) -> pd.DataFrame:
    """The last columns are of the settings that were swept or `tuned`."""
    if not records:
        return pd.DataFrame()
    types = dict.fromkeys((*MEASURED, *SCORES), "float64") | dict.fromkeys(COUNTED, "Int64")
    table = pd.DataFrame(map(_row, records)).astype(types)
    swept = list(map(settings.swept, records))
    for key in dict.fromkeys([*(key for one in swept for key in one), *tuned]):
        if key != "width":
            name = key if key not in table else f"recipe.{key}" if key in SETTINGS else OPTION + key
            both = zip(swept, records, strict=True)
            table[name] = [point.get(key, record.settings.get(key)) for point, record in both]
    return table


def _row(record: Record) -> dict[str, Any]:
    found = metrics.present(record.metrics, "test") or metrics.present(record.metrics, "validation")
    metric = found[0].name if found else ""
    return {
        "trial_id": record.trial_id,
        **{key: record.spec[key] for key in SPEC},
        "status": record.status,
        "reason": record.reason,
        "metric": metric,
        **{key: record.metrics.get(key.replace("score", metric)) for key in SCORES},
        **{key: record.metrics.get(key) for key in (*MEASURED, *COUNTED)},
        "width": record.spec["settings"]["width"],
        "device": record.spec["device"],
        "threads": record.spec["threads"],
        "shared_hardware": record.shared_hardware,
        "backend": record.environment.get("backend", ""),
        "captured": record.captured,
        "verified": bool(record.equivalence),
        "stack": int(record.environment.get("stack", 1)),
    }


def inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. An apostrophe keeps it text."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula and not re.fullmatch(r"[+-][0-9]+(\.[0-9]+)?", value) else value


def csv(table: pd.DataFrame) -> str:
    text = table.select_dtypes(exclude=["number", "bool"]).map(inert)
    return str(table.assign(**text).rename(columns=inert).to_csv(index=False))
