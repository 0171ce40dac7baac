"""The tables beside the main one: across comparisons, and on how the results were made."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from suites.core.recipes import SETTINGS
from suites.core.records import Record
from suites.reporting import findings, tables
from suites.reporting.comparison import Comparison, family
from suites.reporting.settings import effective
from suites.reporting.tables import MODEL, Column, Line, Table

# The keys of an environment that are listed before the versions.
MACHINE = ("system", "cpu", "gpu", "memory")


def overview(comparisons: Sequence[Comparison]) -> Table | None:
    """Every model's score on every data set and recipe, if there are several."""
    if len(comparisons) < 2:
        return None
    cells: dict[str, dict[Comparison, str]] = collections.defaultdict(dict)
    for comparison in comparisons:
        for row in comparison.rows:
            lost = (
                f" ({tables.count(row, False)})" if 0 < len(row.scores) < len(row.records) else ""
            )
            cells[row.label][comparison] = tables.score(row, comparison.metric) + lost
    for comparison in comparisons:
        for name, floor in comparison.floors.items():
            cells[f"({name})"][comparison] = tables.spread(floor, comparison.metric)
    columns = [
        Column(one.dataset, f"{one.recipe}, {one.metric.title} {one.metric.unit}".strip())
        for one in comparisons
    ]
    lines = [
        Line([label, *(scores.get(one, "") for one in comparisons)])
        for label, scores in cells.items()
    ]
    parts = findings.listed(dict.fromkeys(one.part for one in comparisons))
    note = f"Mean ± sd on {parts} data. Where trials were lost, it says how many count."
    notes = [note, *[tables.TRIVIAL] * any(one.floors for one in comparisons)]
    return Table("All results", [MODEL, *columns], lines, notes)


def recipes(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """What the recipe alone changes: each model under one against itself under another."""
    for one, other in itertools.combinations(comparisons, 2):
        if (one.dataset, one.score) != (other.dataset, other.score):
            continue
        twins = {row.label: row for row in other.ranked}
        both = [(row, twins[row.label]) for row in one.ranked if row.label in twins]
        pairs = family(both, one)
        if not (tested := sum(pair.p is not None for pair in pairs)):
            continue
        lines = [
            Line(
                [
                    pair.first.label,
                    *tables.paired_cells(pair, one.metric),
                    findings.verdict(pair, one.recipe, other.recipe),
                ]
            )
            for pair in pairs
        ]
        columns = [MODEL, *tables.paired_columns(one, f"{other.recipe} − {one.recipe}")]
        note = f"Verdict: {findings.TEST} over {findings.counted(tested, 'model')}."
        yield Table(f"{one.dataset}: the effect of the recipe", columns, lines, [note])


def settings(comparison: Comparison) -> Table | None:
    """Those that took effect: a column for each that differs between rows, then the rest."""
    rows = [row for row in comparison.rows if not row.control and row.values("epochs")]
    if not rows:
        return None
    used = [list(map(effective, row.records)) for row in rows]
    keys = dict.fromkeys(key for some in used for one in some for key in one)
    ordered = [*(key for key in SETTINGS if key in keys), *(k for k in keys if k not in SETTINGS)]
    values = {key: [_setting(some, key) for some in used] for key in ordered}
    varied = {key: cells for key, cells in values.items() if len(set(cells)) > 1}
    common = [f"{key} {cells[0]}" for key, cells in values.items() if key not in varied]
    columns = [MODEL, *(Column(key) for key in varied)]
    lines = [
        Line([row.label, *(cells[n] for cells in varied.values())]) for n, row in enumerate(rows)
    ]
    notes = [f"For every model: {', '.join(common)}."]
    notes += ["An empty cell is a setting that does nothing for that model."] * any(
        "" in cells for cells in varied.values()
    )
    return Table(f"{comparison.title}: settings", columns, lines, notes)


def _setting(trials: list[dict[str, Any]], key: str) -> str:
    """Tuning gives each split its own value, so this may be a range."""

    def spelled(value: Any) -> str:
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    values = sorted({one[key] for one in trials if key in one})
    return " to ".join(dict.fromkeys(map(spelled, values[:1] + values[-1:])))


def equivalence(comparisons: Sequence[Comparison]) -> Table | None:
    """Models × data sets: the largest error between any two routes, over a network's layers."""
    checks: dict[str, dict[str, list[dict[str, Any]]]] = collections.defaultdict(dict)
    for comparison in comparisons:
        for row in comparison.rows:
            if made := [check for record in row.records for check in record.equivalence]:
                checks[row.name].setdefault(comparison.dataset, []).extend(made)
    datasets = dict.fromkeys(dataset for found in checks.values() for dataset in found)
    keys = list(itertools.product(datasets, ("float64", "float32")))
    lines = []
    for name, found in checks.items():
        taken = [one["routes"] for some in found.values() for one in some]
        routes = dict.fromkeys(itertools.chain(*taken))
        if not all("reference" in some for some in taken):  # a dense layer beside it had one
            routes.pop("reference", None)
        errors = [
            f"{max(one[kind] for one in found[dataset]):.0e}" if dataset in found else ""
            for dataset, kind in keys
        ]
        lines.append(Line([name, ", ".join(routes), *errors]))
    note = (
        "The largest relative error between two routes to a layer, over its outputs and gradients, "
        "checked before training. Dense is S from the definition, optimised is the form that never "
        "builds S, and the reference is PyG's or torch's own layer. A mismatch stops the run."
    )
    columns = [MODEL, Column("routes", text=True), *(Column(*key) for key in keys)]
    return Table("Equivalence", columns, lines, [note]) if lines else None


def provenance(records: Sequence[Record]) -> dict[str, list[str]]:
    """The hardware and the versions. A sweep that was resumed may have several of each."""
    ran = [record for record in records if record.status != "skipped"] or records
    facts: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for record in ran:
        facts["trained on"][tables.hardware(record)] = None
        for key, value in sorted(record.environment.items(), key=lambda one: one[0] not in MACHINE):
            facts[key][value] = None
    found = {key: list(values) for key, values in facts.items() if key not in ("cpu", "gpu")}
    if ran:
        span = min(record.started for record in ran), max(record.ended for record in ran)
        ends = (f"{datetime.fromtimestamp(end, UTC):%Y-%m-%d %H:%M} UTC" for end in span)
        found["when"] = [" to ".join(dict.fromkeys(ends))]
    return found
