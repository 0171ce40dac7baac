"""`summary.csv`: one line for each row of the tables, in the units of `results.csv`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from suites.reporting.comparison import Comparison
from suites.reporting.rows import ResultRow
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
    defaults = {
        "dataset": comparison.dataset,
        "recipe": comparison.protocol,
        "metric": comparison.metric.name,
        "part": comparison.part,
        "among_best": False if comparison.tested else None,
        **dict.fromkeys(("trials", "diverged", "failed"), 0),
        **dict.fromkeys(("detected", "chosen", "trivial"), False),
    }
    for row in comparison.ordered:
        score = _score_fields(comparison, row.estimate)
        yield defaults | score | _row_fields(comparison, row) | _gap_fields(comparison, row)

    metric = comparison.metric
    against = comparison.reference or next(iter(comparison.ranked), None)
    for name, estimate in comparison.trivial_scores.items():
        line = defaults | _score_fields(comparison, estimate) | {"model": name, "trivial": True}
        if against:
            gap = metric.sign * (estimate.mean - against.mean) / metric.scale
            line |= {"against": against.key, "gap": gap}
        yield line


def _row_fields(comparison: Comparison, row: ResultRow) -> dict[str, Any]:
    parameters = row.median("parameters")
    return {
        "model": row.model,
        "recipe": comparison.protocol_of(row),
        "control": row.control,
        "trials": len(row.scores),
        "diverged": row.count("diverged"),
        "failed": row.count("failed"),
        "converged": row.converged if row.finished and row.is_network else None,
        "validation": comparison.validation_mean(row) / comparison.metric.scale,
        "among_best": comparison.among_best(row),
        "chosen": row in comparison.ranked,
        "settings_from": comparison.origin(row).text,
        "description": row.description,
        "parameters": None if parameters is None else round(parameters),
        "step_ms": row.step(),
    }


def _gap_fields(comparison: Comparison, row: ResultRow) -> dict[str, Any]:
    gap, scale = comparison.gaps.get(row), comparison.metric.scale
    if gap is None:
        if row is comparison.reference or comparison.ranked == [row]:
            return {"against": row.key, "gap": 0.0, "gap_low": 0.0, "gap_high": 0.0}
        return {}
    fields = {
        "against": gap.against.key,
        "gap": gap.mean / scale,
        "gap_low": gap.low / scale,
        "gap_high": gap.high / scale,
        "detected": gap.detected,
    }
    if gap.tested:
        fields["method"] = "hsu" if gap is comparison.gaps_from_best.get(row) else "bonferroni"
    return fields


def _score_fields(comparison: Comparison, estimate: Estimate | None) -> dict[str, float]:
    if estimate is None:
        return {}
    scale = comparison.metric.scale
    fields = {"mean": estimate.mean / scale}
    if comparison.metric.name == "skill" and comparison.design.across_splits:
        return fields  # a skill's splits are different tasks, and no sample of anything
    if estimate.sd is not None:
        fields["sd"] = estimate.sd / scale
    if ends := comparison.interval(estimate):
        fields["low"], fields["high"] = ends[0] / scale, ends[1] / scale
    return fields
