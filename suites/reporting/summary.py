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
    "diverged", "failed", "converged", "description",
)  # fmt: skip


def frame(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    lines = [line for comparison in comparisons for line in _lines(comparison)]
    types = {"parameters": "Int64", "among_best": "boolean", "converged": "boolean"}
    return pd.DataFrame(lines, columns=COLUMNS).astype(types)


def _lines(comparison: Comparison) -> Iterator[dict[str, Any]]:
    scale, reference = comparison.metric.scale, comparison.reference
    common = {
        "dataset": comparison.dataset,
        "recipe": comparison.recipe,
        "metric": comparison.metric.name,
        "part": comparison.part,
        "among_best": False if comparison.tested else None,
        **dict.fromkeys(("trials", "diverged", "failed"), 0),
        **dict.fromkeys(("detected", "chosen", "trivial"), False),
    }
    for row in comparison.ordered:
        size = row.median("parameters")
        line = common | _spread(row.estimate, comparison)
        line |= {
            "model": row.model,
            "recipe": comparison.recipe if row.points else row.spec.recipe_label,
            "control": row.control,
            "trials": len(row.scores),
            "diverged": row.diverged,
            "failed": sum(record.status == "failed" for record in row.records),
            "converged": row.converged if row.finished and row.values("epochs") else None,
            "validation": comparison.validated(row) / scale,
            "among_best": comparison.among_best(row),
            "chosen": row in comparison.ranked,
            "settings_from": comparison.origin(row).text,
            "description": row.description,
            "parameters": size and round(size),
            "step_ms": next(iter(row.step_times().values()), None),
        }
        if gap := comparison.gaps.get(row):
            ends = {"gap": gap.mean, "gap_low": gap.low, "gap_high": gap.high}
            line |= {key: value / scale for key, value in ends.items()}
            line |= {"against": gap.against.key, "detected": gap.detected}
            if gap.tested:
                line["method"] = "hsu" if gap is comparison.contest.get(row) else "bonferroni"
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


def _spread(estimate: Estimate | None, comparison: Comparison) -> dict[str, float]:
    if estimate is None:
        return {}
    if comparison.metric.name == "skill" and comparison.design.across_splits:
        # A skill's splits are different tasks, and no sample of anything.
        return {"mean": estimate.mean / comparison.metric.scale}
    found = {"mean": estimate.mean, "sd": estimate.sd}
    found |= dict(zip(("low", "high"), comparison.ends(estimate), strict=False))
    return {key: v / comparison.metric.scale for key, v in found.items() if v is not None}
