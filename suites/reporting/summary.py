"""`summary.csv`: one line for each row of the tables, in the units of `results.csv`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from suites.reporting.comparison import Comparison
from suites.reporting.statistics import Estimate

COLUMNS = (
    "dataset", "model", "recipe", "control", "metric", "part", "trials", "mean", "sd", "low",
    "high", "validation", "against", "gap", "gap_low", "gap_high", "detected", "among_best",
    "chosen", "trivial", "method", "settings_from", "parameters", "step_ms",
)  # fmt: skip


def frame(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    lines = [line for comparison in comparisons for line in _lines(comparison)]
    return pd.DataFrame(lines, columns=COLUMNS).astype({"parameters": "Int64"})


def _lines(comparison: Comparison) -> Iterator[dict[str, Any]]:
    scale, reference = comparison.metric.scale, comparison.reference
    common = {
        "dataset": comparison.dataset, "recipe": comparison.recipe, "trials": 0,
        "metric": comparison.metric.name, "part": comparison.part,
        **dict.fromkeys(("detected", "among_best", "chosen", "trivial"), False),
    }  # fmt: skip
    for row in comparison.ordered:
        size = row.median("parameters")
        line = common | _spread(row.estimate, comparison) | {
            "model": row.model, "recipe": row.spec["recipe"], "control": row.control,
            "trials": len(row.scores), "validation": comparison.validated(row) / scale,
            "among_best": row in comparison.best, "chosen": row in comparison.ranked,
            "settings_from": comparison.origin(row), "parameters": size and round(size),
            "step_ms": next(iter(row.step_times().values()), None),
        }  # fmt: skip
        if gap := comparison.gaps.get(row):
            ends = {"gap": gap.mean, "gap_low": gap.low, "gap_high": gap.high}
            line |= {key: value / scale for key, value in ends.items()}
            line |= {"against": gap.against.key, "detected": gap.detected}
            line |= {"method": _method(comparison, gap is comparison.contest.get(row)) * gap.tested}
        elif row is reference or [row] == comparison.ranked:
            line |= {"against": row.key, "gap": 0.0, "gap_low": 0.0, "gap_high": 0.0}
        yield line
    top = reference or next(iter(comparison.ranked), None)
    for name, floor in comparison.floors.items():
        line = common | _spread(floor, comparison) | {"model": name, "trivial": True}
        if top:
            behind = comparison.metric.sign * (floor.mean - top.mean) / scale
            line |= {"against": top.key, "gap": behind}
        yield line


def _method(comparison: Comparison, with_the_best: bool) -> str:
    return "holm" if not comparison.predicted else "hsu" if with_the_best else "bonferroni"


def _spread(estimate: Estimate | None, comparison: Comparison) -> dict[str, float]:
    if estimate is None:
        return {}
    found = {"mean": estimate.mean, "sd": estimate.sd}
    found |= dict(zip(("low", "high"), comparison.ends(estimate), strict=False))
    return {key: v / comparison.metric.scale for key, v in found.items() if v is not None}
