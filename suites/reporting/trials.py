"""One row for each trial: `results.csv`, and the DataFrame that Python callers get."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from suites.config.recipes import OPTION, SETTINGS
from suites.core import metrics
from suites.store.records import Record

SPEC = ("dataset", "model", "layer", "recipe", "control", "implementation", "split", "seed")
SCORES = ("test_score", "validation_score")
COSTS = ("step_ms", "pyg_step_ms", "inference_ms", "peak_mib", "equivalence_error")
COUNTED = ("parameters", "layer_parameters", "slices", "epochs", "kept_epoch")


def frame(records: list[Record], searched: Sequence[str] = ()) -> pd.DataFrame:
    """Tabulate the trials. The last columns are of the settings that were swept or `searched`."""
    if not records:
        return pd.DataFrame()
    types = dict.fromkeys([*_measured_columns(), *SCORES], "float64") | dict.fromkeys(
        COUNTED, "Int64"
    )
    table = pd.DataFrame(map(_row, records)).astype(types)
    swept = [key for record in records for key in record.spec.condition | record.spec.point]
    for key in dict.fromkeys([*swept, *searched]):
        values = [
            (record.settings | record.spec.condition | record.spec.point).get(key)
            for record in records
        ]
        if key not in table:
            table[key] = values
        elif key != "width":
            table[f"recipe.{key}" if key in SETTINGS else OPTION + key] = values
    return table


def _measured_columns() -> list[str]:
    names = (*metrics.METRICS, "loss")
    return [*(f"{part}_{name}" for part in ("test", "validation") for name in names), *COSTS]


def _row(record: Record) -> dict[str, Any]:
    spec, measured = record.spec, record.metrics
    scored = metrics.present(measured, "test", spec.metric)
    scored = scored or metrics.present(measured, "validation", spec.metric)
    metric = scored[0].name if scored else ""
    has_our_width = not spec.settings.network.whole
    return {
        "trial_id": record.trial_id,
        **{key: getattr(spec, key) for key in SPEC},
        "recipe": spec.recipe_label,
        "status": record.status,
        "reason": record.reason,
        "metric": metric,
        **{key: measured.get(key.replace("score", metric)) for key in SCORES},
        **{key: measured.get(key) for key in (*_measured_columns(), *COUNTED)},
        "width": spec.settings.network.width if has_our_width else spec.point.get("width"),
        "device": spec.device,
        "threads": spec.threads,
        "shared_hardware": record.shared_hardware,
        "backend": record.environment.get("backend", ""),
        "captured": record.captured,
        "verified": bool(record.equivalence),
        "stack": record.stack,
        "description": record.network.description,
    }


def inert(value: Any) -> Any:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would run."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula and not re.fullmatch(r"[+-][0-9]+(\.[0-9]+)?", value) else value


def csv(table: pd.DataFrame) -> str:
    """Write the table, with nothing in it that a spreadsheet would run."""
    text = table.select_dtypes(exclude=["number", "bool"]).map(inert)
    return str(table.assign(**text).rename(columns=inert).to_csv(index=False))
