"""The tables on how the results were made."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from suites.config.recipes import SETTINGS
from suites.reporting import findings, tables
from suites.reporting.comparison import Comparison
from suites.reporting.tables import MODEL, Column, Line, Table
from suites.store.records import Record

PRECISIONS = ("float64", "float32")
# The keys of an environment that are listed before the versions.
MACHINE = ("system", "cpu", "gpu", "memory")


def settings(comparison: Comparison) -> Table | None:
    """Those that took effect: a column for each that differs between rows, then the rest."""
    rows = [row for row in comparison.ordered if not row.control and row.values("epochs")]
    if not rows:
        return None
    used = [[record.settings for record in row.records] for row in rows]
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
    notes += tables.descriptions(row for row in comparison.ordered if not row.control)
    return Table(f"{comparison.title}: settings", columns, lines, notes)


def _setting(trials: list[dict[str, Any]], key: str) -> str:
    """Tuning gives each split its own value, so this may be a range or a list."""

    def spelled(value: Any) -> str:
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    values = list(dict.fromkeys(one[key] for one in trials if key in one))
    if all(type(value) in (int, float) for value in values):
        return " to ".join(dict.fromkeys(map(spelled, sorted(values)[:1] + sorted(values)[-1:])))
    return ", ".join(map(spelled, values))


def equivalence(comparisons: Sequence[Comparison]) -> Table | None:
    """For each model, the largest error between any two routes, over its layers and data sets."""
    checks: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)
    unchecked, said = {}, collections.defaultdict(list)
    for row in (row for comparison in comparisons for row in comparison.rows):
        if made := [check for record in row.records for check in record.equivalence]:
            checks[row.name] += made
        elif why := tables.unchecked(row):
            unchecked[row.name] = why
    lines = []
    for name, found in checks.items():
        routes = dict.fromkeys(itertools.chain(*(one["routes"] for one in found)))
        classes = dict.fromkeys(one["reference"] for one in found)
        if not all(
            "reference" in one["routes"] for one in found
        ):  # a dense layer beside it had one
            routes.pop("reference", None)
            classes = {"none": None}
        errors = [cell for kind in PRECISIONS for cell in _worst(found, kind)]
        lines.append(Line([name, "pass", *errors, ", ".join(classes), ", ".join(routes)]))
        for note in dict.fromkeys(note for one in found for note in one["notes"]):
            said[note].append(name)
    lines += [Line([name, why], "it has no S to check") for name, why in unchecked.items()]
    notes = [
        "An error is the largest relative difference between two routes to a layer, over its "
        "outputs and gradients. Dense is S from the definition, optimised is the form that never "
        "builds S, and the reference is PyG's or torch's own class. The check comes before "
        "training, and an error over its limit stops the run.",
        *["The sizes below are those of the check alone. Training used all the data."] * bool(said),
        *(f"{findings.listed(names)}: {tables.sentence(note)}" for note, names in said.items()),
    ]
    figures = itertools.starmap(Column, itertools.product(PRECISIONS, ("error", "limit")))
    columns = [MODEL, Column("result", text=True), *figures]
    columns += [Column("reference", "class", text=True), Column("routes", text=True)]
    return Table("Equivalence", columns, lines, notes) if lines else None


def _worst(checks: list[dict[str, Any]], kind: str) -> list[str]:
    worst = max(checks, key=lambda check: check[kind])
    limit = worst["limits"].get(kind)
    return [f"{worst[kind]:.1e}", f"{limit:.1e}" if limit else "not recorded"]


def checked(comparisons: Sequence[Comparison]) -> str:
    """The table of equivalence in one sentence."""
    rows = [row for comparison in comparisons for row in comparison.rows]
    errors = [(row.name, error) for row in rows for error in row.values("equivalence_error")]
    if not errors:
        return ""
    names, sizes = zip(*errors, strict=True)
    models, largest = findings.counted(len(set(names)), "model"), max(sizes)
    return f"Equivalence: {models} checked, and all pass. The largest error is {largest:.1e}."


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
