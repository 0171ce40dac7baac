"""What the dashboard's links show.

MLflow forgets a saved view on a reload, its bars have no names, and its table cuts exponents off.
So these are pages of our own, which are also attached to the summary run.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote, urlencode

from suites.reporting import page
from suites.reporting.comparison import Comparison
from suites.reporting.grid import Column, Line, Table
from suites.reporting.report import Report
from suites.reporting.rows import ResultRow
from suites.store.records import Record
from suites.tracking.stores import trial_name

MAX_TRIALS = 5_000
# Without this, MLflow's pages take an experiment for one of language models, and hide its runs.
WORKFLOW = {"workflowType": "machine_learning"}
# By the name of a chart, its page's title and its caption.
CHARTS = {
    "models": (
        "by model",
        "Mean scores, best first. Blue was tested, and can't be ruled out as the best.",
    ),
    "curves": ("curves", "The mean of a model's finished trials, until the first one stops."),
}
# By the name of a trial's metric, its column and its format.
COSTS = {
    "parameters": (Column("parameters of the", "whole network"), ","),
    "step_ms": (Column("step", "ms"), ",.2f"),
    "pyg_step_ms": (Column("PyG's", "step, ms"), ",.2f"),
    "equivalence_error": (Column("equivalence", "error"), ".1e"),
}


class View(NamedTuple):
    title: str
    path: str
    html: str


def charts(report: Report) -> Iterator[View]:
    """Yield a page for each of the `CHARTS` that the report has drawn."""
    for section in report.sections:
        for name, (heading, caption) in CHARTS.items():
            stem = f"{section.stem}-{name}"
            svg = report.results.folder / "figures" / f"{stem}.svg"
            if not svg.exists():
                continue
            title = f"{section.comparison.title}: {heading}"
            html = page.render(
                "view.html",
                title=title,
                svg=svg.read_bytes(),
                caption=caption,
                points=section.points,
            )
            yield View(title, f"{stem}.html", html)


def trials(comparisons: Sequence[Comparison], experiment: str, runs: Mapping[str, str]) -> View:
    """Return the page that lists the trials. Each links to its run, whose id is in `runs`."""
    records = [
        (comparison, record)
        for comparison in comparisons
        for row in comparison.ordered
        if not row.points  # its trials are those of other rows
        for record in row.records
    ]
    lines = []
    for comparison, record in records[:MAX_TRIALS]:
        link = address(experiment, f"/{runs[record.trial_id]}") if record.trial_id in runs else ""
        if record.status == "ok":
            lines.append(Line([trial_name(record), *_cells(comparison, record)], link=link))
        else:
            reason = record.reason or "no reason was recorded"
            lines.append(Line([trial_name(record), record.status], reason, link=link))
    columns = [
        Column("trial", text=True),
        Column("score"),
        *(column for column, _ in COSTS.values()),
        Column("the score", "is", text=True),
    ]
    notes = []
    if len(records) > MAX_TRIALS:
        notes.append(f"The first {MAX_TRIALS:,} of {len(records):,}: results.csv has them all.")
    table = Table("Every trial", columns, lines, notes)
    return View("every trial", "trials.html", page.render("trials.html", table=table))


def _cells(comparison: Comparison, record: Record) -> list[str]:
    metric, measured = comparison.metric, record.metrics
    score = measured.get(f"{comparison.part}_{metric.name}")
    cells = ["" if score is None else metric.shown(metric.scale * score)]
    for name, (_, form) in COSTS.items():
        cells.append(format(measured[name], form) if name in measured else "")
    return [*cells, f"{comparison.score_name} {metric.unit}".strip()]


def site(files: Mapping[str, bytes], pages: Mapping[str, str], runs: str) -> dict[str, bytes]:
    """Return the files as the dashboard serves them: with an index, and with links on each page.

    `pages` are the paths by title, and `runs` is the address of MLflow's list.
    """
    files = {**files, "index.html": page.render("index.html", pages=pages, runs=runs).encode()}
    links = page.render("links.html", runs=runs).encode()
    return {
        path: content.replace(b"<body>", b"<body>" + links, 1)
        if path in pages.values()
        else content
        for path, content in files.items()
    }


def address(experiment: str, within: str = "", **state: str) -> str:
    """Return the address of one of MLflow's pages of runs. The `state` in it outlasts a reload."""
    query = urlencode(WORKFLOW | state, quote_via=quote)
    return f"/#/experiments/{experiment}/runs{within}?{query}"


def by_model(comparison: Comparison, row: ResultRow) -> dict[str, float]:
    """Return a row's score, size and steps as metrics, for a user's own charts.

    MLflow's page loads only 100 runs, so an average that it took itself would leave trials out. A
    row that can't lead has no score, or a chart would rank it.
    """
    values = {}
    if row.can_lead:
        name = f"{comparison.part}_{comparison.metric.name}"
        values[f"{name}_percent" if comparison.metric.share else name] = row.mean
    if (parameters := row.median("parameters")) is not None:
        values["parameters"] = parameters
    for captured, time in row.step_times().items():
        step = "captured_step_ms" if captured else "step_ms"
        values[f"{row.spec.device}_{step}"] = time
    return {f"{name}_by_model": value for name, value in values.items()}
