"""Ready-made views for MLflow's interface, in the form that its own Share button saves."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from suites.reporting.comparison import Comparison, slugs

TAG = "mlflow.sharedViewState."
# MLflow's page loads 100 runs, so an average that it took itself would leave trials out. One trial
# of each row is tagged LEADS and carries the row's figures from the table, named under ROW.
LEADS, ROW = "leads", "row/"


@dataclass(frozen=True)
class View:
    key: str
    title: str
    state: dict[str, Any]
    mode: str = "CHART"

    @property
    def tag(self) -> tuple[str, str]:
        return TAG + self.key, json.dumps(self.state)

    def path(self, experiment_id: str) -> str:
        query = f"workflowType=machine_learning&compareRunsMode={self.mode}"
        return f"/#/experiments/{experiment_id}/runs?{query}&viewStateShareKey={self.key}"


def marks(comparisons: Sequence[Comparison], sweep: str) -> dict[Comparison, str]:
    """The value of LEADS for each comparison."""
    return {comparison: f"{slug}-{sweep}" for comparison, slug in slugs(comparisons).items()}


def views(comparisons: Sequence[Comparison], sweep: str) -> Iterator[View]:
    names = slugs(comparisons)
    for one, mark in marks(comparisons, sweep).items():
        if not any(row.estimate for row in one.rows):
            continue
        by_model = {
            "searchFilter": f"tags.{LEADS} = '{mark}'",
            "orderByKey": f"metrics.`{ROW}{one.part}_{one.measure}`",
            "orderByAsc": False,
            "groupBy": {
                "aggregateFunction": "average",
                "groupByKeys": [{"mode": "tag", "groupByData": "row"}],
            },
            "runsHiddenMode": "SHOW_ALL",
        }
        yield View(f"{names[one]}-models", f"{one.title}: by model", by_model | _bars(one))
        if any(record.curves for record in one.records):
            yield View(f"{names[one]}-curves", f"{one.title}: curves", by_model | _lines(one))
    scores = dict.fromkeys(f"{one.part}_{one.measure}" for one in comparisons)
    metrics = [*scores, "parameters", "step_ms", "pyg_step_ms", "equivalence_error"]
    columns = ["tags.`status`", *(f"metrics.`{name}`" for name in metrics)]
    trials = {
        "searchFilter": f"tags.sweep = '{sweep}' and tags.kind = 'trial'",
        "orderByKey": "tags.`mlflow.runName`",
        "orderByAsc": True,
        "selectedColumns": columns,
        "columnWidths": {"attributes.`Run Name`": 380},
    }
    yield View("trials", "every trial", trials, "TABLE")


def _bars(comparison: Comparison) -> dict[str, Any]:
    device = comparison.device
    shared = " (shared hardware)" if any(row.shared("step_ms") for row in comparison.rows) else ""
    titles = {
        f"{comparison.part}_{comparison.measure}": f"Mean {comparison.score}",
        "parameters": "Parameters",
        "step_ms": f"Step, {device} ms{shared}",
    }
    cards = [
        {"type": "BAR", "metricKey": ROW + name, "displayName": title}
        for name, title in titles.items()
        if any(row.values(name) for row in comparison.rows)
    ]
    return _section("By model", cards, len(comparison.rows))


def _lines(comparison: Comparison) -> dict[str, Any]:
    titles = {
        f"validation_{comparison.measure}": f"Validation {comparison.measure_name}",
        "validation_loss": "Validation loss",
        "train_loss": "Training loss",
    }
    look = {
        "type": "LINE", "xAxisKey": "step", "scaleType": "linear", "xAxisScaleType": "linear",
        "lineSmoothness": 0, "yAxisKey": "metric", "yAxisExpressions": [], "range": {},
    }  # fmt: skip
    cards = [
        {**look, "metricKey": f"curve/{name}", "displayName": title}
        for name, title in titles.items()
        if any(name in record.curves for record in comparison.records)
    ]
    return _section("By epoch, for the first trial of each model", cards, len(comparison.rows))


def _section(name: str, cards: list[dict[str, Any]], rows: int) -> dict[str, Any]:
    common = {"metricSectionId": "main", "runsCountToCompare": 100, "deleted": False}
    section = {"uuid": "main", "name": name, "display": True, "isReordered": True, "columns": 3}
    return {
        "compareRunCharts": [{**card, **common, "uuid": card["metricKey"]} for card in cards],
        "compareRunSections": [section | {"cardHeight": min(900, max(400, 200 + 22 * rows))}],
        "isAccordionReordered": True,
    }
