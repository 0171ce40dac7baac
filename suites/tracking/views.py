"""Ready-made views for MLflow's interface, in the form that its own Share button saves."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from suites.reporting.comparison import Comparison, Row, slugs

TAG = "mlflow.sharedViewState."
# MLflow's page loads 100 runs, so an average that it took itself would leave trials out. Instead,
# one trial of each row has this tag, and carries the row's figures from the table.
LEADS = "leads"
# A view has to fit in a tag.
MAX_ROWS = 50
NAME = "attributes.`Run Name`"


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


def by_model(comparison: Comparison, row: Row) -> dict[str, float]:
    """The metrics that the row's leading trial carries. A chart's title is its metric's name."""
    found = {
        _score(comparison): row.mean if row.estimate else None,
        "parameters_by_model": row.median("parameters"),
    }
    for captured, time in row.step_times().items():
        found[f"{row.spec['device']}{'_captured' * captured}_step_ms_by_model"] = time
    return {name: value for name, value in found.items() if value is not None}


def _score(comparison: Comparison) -> str:
    metric = comparison.metric
    return f"{comparison.part}_{metric.name}{'_percent' * metric.share}_by_model"


def views(comparisons: Sequence[Comparison], sweep: str) -> Iterator[View]:
    names = slugs(comparisons)
    for one, mark in marks(comparisons, sweep).items():
        if not any(row.estimate for row in one.rows):
            continue
        grouped = {
            "searchFilter": f"tags.{LEADS} = '{mark}'",
            "orderByKey": f"metrics.`{_score(one)}`",
            "orderByAsc": one.metric.sign < 0,
            "groupBy": {
                "aggregateFunction": "average",
                "groupByKeys": [{"mode": "tag", "groupByData": "row"}],
            },
            "groupsExpanded": {f"tag.row.{row.label}": False for row in one.rows[:MAX_ROWS]},
            "runsHiddenMode": "SHOW_ALL",
        }
        yield View(f"{names[one]}-models", f"{one.title}: by model", grouped | _bars(one))
        if any(record.curves for record in one.records):
            yield View(f"{names[one]}-curves", f"{one.title}: curves", grouped | _lines(one))
    scores = dict.fromkeys(f"{one.part}_{one.metric.name}" for one in comparisons)
    metrics = [*scores, "parameters", "step_ms", "pyg_step_ms", "equivalence_error"]
    columns = [*(f"metrics.`{name}`" for name in metrics), "tags.`status`", "tags.`reason`"]
    if any(record.captured for one in comparisons for record in one.records):
        columns.insert(metrics.index("step_ms") + 1, "params.`captured`")
    trials = {
        "searchFilter": f"tags.sweep = '{sweep}' and tags.kind = 'trial'",
        "orderByKey": "tags.`mlflow.runName`",
        "orderByAsc": True,
        "selectedColumns": columns,
        "columnOrder": [NAME, *columns],
        "columnWidths": dict.fromkeys(columns, 130) | {NAME: 360},
    }
    yield View("trials", "every trial", trials, "TABLE")


def _bars(comparison: Comparison) -> dict[str, Any]:
    names = dict.fromkeys(name for row in comparison.rows for name in by_model(comparison, row))
    shared = any(row.shared("step_ms") for row in comparison.rows)
    title = "On shared hardware" if shared else "By model"
    height = min(900, max(360, 200 + 22 * len(comparison.rows)))
    return _section(title, {"type": "BAR"}, list(names), columns=3, cardHeight=height)


def _lines(comparison: Comparison) -> dict[str, Any]:
    names = [
        f"curve/{name}"
        for name in (f"validation_{comparison.metric.name}", "validation_loss", "train_loss")
        if any(name in record.curves for record in comparison.records)
    ]
    look = {
        "type": "LINE", "xAxisKey": "step", "scaleType": "linear", "xAxisScaleType": "linear",
        "lineSmoothness": 0, "yAxisKey": "metric", "yAxisExpressions": [], "displayPoints": False,
    }  # fmt: skip
    return _section("First trial, by epoch", look, names, columns=1, cardHeight=440)


def _section(title: str, look: dict[str, Any], metrics: list[str], **size: int) -> dict[str, Any]:
    card = {**look, "metricSectionId": "main", "runsCountToCompare": 100, "deleted": False}
    section = {"uuid": "main", "name": title, "display": True, "isReordered": True, **size}
    return {
        "compareRunCharts": [{**card, "uuid": name, "metricKey": name} for name in metrics],
        "compareRunSections": [section],
        "isAccordionReordered": True,
    }
