"""What the dashboard's links show.

MLflow forgets a saved view on a reload, its bars have no names, and its table cuts exponents off.
So these are pages of our own, which are also attached to the summary run.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

from suites.reporting import findings, page
from suites.reporting.comparison import Comparison, slugs
from suites.reporting.rows import ResultRow
from suites.reporting.tables import Column, Line, Table
from suites.store.records import Record
from suites.tracking.stores import run_name

MAX_TRIALS = 5_000
# Without it, MLflow's pages take an experiment for one of language models, and hide its runs.
WORKFLOW = {"workflowType": "machine_learning"}
# By the name of a chart, its page's title and its caption.
CHARTS = {
    "models": (
        "by model",
        "Mean scores, best first. Blue was tested, and can't be ruled out as the best.",
    ),
    "curves": ("curves", "The mean of a model's finished trials, until the first one stops."),
}


class View(NamedTuple):
    title: str
    path: str
    html: str


def charts(folder: Path, comparisons: Sequence[Comparison]) -> Iterator[View]:
    """Of the figures that the report has drawn."""
    for one, stem in slugs(comparisons).items():
        for name, (title, caption) in CHARTS.items():
            if (drawn := folder / "figures" / f"{stem}-{name}.svg").exists():
                title, points = f"{one.title}: {title}", findings.points(one)
                html = page.render(
                    "view.html", title=title, svg=drawn.read_bytes(), caption=caption, points=points
                )
                yield View(title, f"{stem}-{name}.html", html)


def trials(comparisons: Sequence[Comparison], experiment: str, runs: Mapping[str, str]) -> View:
    """Each name leads to MLflow's run, whose id `runs` has by the trial's."""
    rows = [(one, row) for one in comparisons for row in one.ordered if not row.points]
    every = [(one, record) for one, row in rows for record in row.records]
    lines = []
    for one, record in every[:MAX_TRIALS]:
        link = address(experiment, f"/{runs[record.trial_id]}") if record.trial_id in runs else ""
        cells, reason = _figures(one, record), record.reason or "no reason was recorded"
        if record.status == "ok":
            lines.append(Line([run_name(record), *cells], link=link))
        else:
            lines.append(Line([run_name(record), record.status], reason, link=link))
    columns = [Column("trial", text=True), Column("score")]
    columns += [Column("parameters"), Column("step", "ms"), Column("PyG's", "step, ms")]
    columns += [Column("equivalence", "error"), Column("the score", "is", text=True)]
    notes = [f"The first {MAX_TRIALS:,} of {len(every):,}: results.csv has them all."]
    table = Table("Every trial", columns, lines, notes * (len(every) > MAX_TRIALS))
    return View("every trial", "trials.html", page.render("trials.html", table=table))


def _figures(comparison: Comparison, record: Record) -> list[str]:
    metric, measured = comparison.metric, record.metrics
    score = measured.get(f"{comparison.part}_{metric.name}")
    forms = {
        "parameters": ",",
        "step_ms": ",.2f",
        "pyg_step_ms": ",.2f",
        "equivalence_error": ".1e",
    }
    return [
        "" if score is None else metric.shown(metric.scale * score),
        *(format(measured[name], form) if name in measured else "" for name, form in forms.items()),
        f"{comparison.score} {metric.unit}".strip(),
    ]


def address(experiment: str, within: str = "", **state: str) -> str:
    """Of one of MLflow's pages of runs. What is in the address outlasts a reload."""
    return (
        f"/#/experiments/{experiment}/runs{within}?{urlencode(WORKFLOW | state, quote_via=quote)}"
    )


def by_model(comparison: Comparison, row: ResultRow) -> dict[str, float]:
    """The row's figures, for a user's own charts. MLflow's page loads only 100 runs, so an average
    that it took itself would leave trials out. A row that can't lead has no score, or a chart
    would rank it."""
    metric = comparison.metric
    score = f"{comparison.part}_{metric.name}{'_percent' * metric.share}"
    found = {score: row.mean if row.can_lead else None, "parameters": row.median("parameters")}
    for captured, time in row.step_times().items():
        found[f"{row.spec.device}{'_captured' * captured}_step_ms"] = time
    return {f"{name}_by_model": value for name, value in found.items() if value is not None}
