"""The tables on how the results were made: the settings, the checks and the machines."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from suites.config.recipes import SETTINGS
from suites.core.messages import counted, listed
from suites.reporting import cells, legend
from suites.reporting.comparison import Comparison
from suites.reporting.grid import MODEL, Column, Line, Table
from suites.reporting.wording import sentence
from suites.store.records import Record

PRECISIONS = ("float64", "float32")
# These keys of an environment are listed before the versions.
MACHINE = ("system", "cpu", "gpu", "memory")


def settings(comparison: Comparison) -> Table | None:
    """Tabulate the settings that took effect. Those that all rows share are in a note."""
    on_real_graph = [row for row in comparison.ordered if not row.control]
    rows = [row for row in on_real_graph if row.is_network or (row.is_estimator and row.finished)]
    if not rows:
        return None
    used = dict.fromkeys(key for row in rows for record in row.records for key in record.settings)
    keys = [
        *(key for key in SETTINGS if key in used),
        *(key for key in used if key not in SETTINGS),
    ]
    values = {key: [row.setting(key) for row in rows] for key in keys}
    varied = {key: texts for key, texts in values.items() if len(set(texts)) > 1}
    lines = [
        Line([row.label, *(texts[n] for texts in varied.values())]) for n, row in enumerate(rows)
    ]
    common = [f"{key} {texts[0]}" for key, texts in values.items() if key not in varied]
    notes = [f"For every model: {', '.join(common)}."]
    if any("" in texts for texts in varied.values()):
        notes.append("An empty cell is a setting that does nothing for that model.")
    notes += legend.descriptions(on_real_graph)
    return Table(f"{comparison.title}: settings", [MODEL, *map(Column, varied)], lines, notes)


def equivalence(comparisons: Sequence[Comparison]) -> Table | None:
    """Return each model's largest error between any two routes, over its layers and data sets."""
    by_model: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)
    unchecked = {}
    for row in (row for comparison in comparisons for row in comparison.rows):
        checks = [check for record in row.records for check in record.equivalence]
        if checks:
            by_model[row.name] += checks
        elif reason := cells.why_unchecked(row):
            unchecked[row.name] = reason
    lines = [_checked_line(name, checks) for name, checks in by_model.items()]
    lines += [Line([name, reason], "it has no S to check") for name, reason in unchecked.items()]
    if not lines:
        return None
    columns = [MODEL, Column("result", text=True)]
    columns += [Column(dtype, figure) for dtype in PRECISIONS for figure in ("error", "limit")]
    columns += [Column("reference", "class", text=True), Column("routes", text=True)]
    return Table("Equivalence", columns, lines, _notes_on_checks(by_model))


def _checked_line(name: str, checks: list[dict[str, Any]]) -> Line:
    routes = dict.fromkeys(route for check in checks for route in check["routes"])
    if all("reference" in check["routes"] for check in checks):
        classes = ", ".join(dict.fromkeys(check["reference"] for check in checks))
    else:  # a dense layer beside the model's own may have had a reference
        routes.pop("reference", None)
        classes = "none"
    errors = [text for dtype in PRECISIONS for text in _worst_error(checks, dtype)]
    return Line([name, "pass", *errors, classes, ", ".join(routes)])


def _worst_error(checks: list[dict[str, Any]], dtype: str) -> tuple[str, str]:
    """Write the largest error in this precision, and the limit that its check had."""
    worst = max(checks, key=lambda check: check[dtype])
    limit = worst["limits"].get(dtype)
    return f"{worst[dtype]:.1e}", f"{limit:.1e}" if limit else "not recorded"


def _notes_on_checks(by_model: dict[str, list[dict[str, Any]]]) -> list[str]:
    names_by_note = collections.defaultdict(list)
    for name, checks in by_model.items():
        for note in dict.fromkeys(note for check in checks for note in check["notes"]):
            names_by_note[note].append(name)
    notes = [
        "An error is the largest relative difference between two routes to a layer, over its "
        "outputs and gradients. Dense is S from the definition, optimised is the form that never "
        "builds S, and the reference is PyG's or torch's own class. The check comes before "
        "training, and an error over its limit stops the run."
    ]
    if names_by_note:
        notes.append("The sizes below are those of the check alone. Training used all the data.")
    return notes + [f"{listed(names)}: {sentence(note)}" for note, names in names_by_note.items()]


def equivalence_sentence(comparisons: Sequence[Comparison]) -> str:
    """Sum up the table of equivalence."""
    rows = [row for comparison in comparisons for row in comparison.rows]
    checked = [row for row in rows if row.values("equivalence_error")]
    if not checked:
        return ""
    models = counted(len({row.name for row in checked}), "model")
    largest = max(error for row in checked for error in row.values("equivalence_error"))
    return f"Equivalence: {models} checked, and all pass. The largest error is {largest:.1e}."


def provenance(records: Sequence[Record]) -> dict[str, list[str]]:
    """Return the hardware and the versions. A sweep that was resumed may have several of each."""
    ran = [record for record in records if record.status != "skipped"] or records
    facts = collections.defaultdict(list)
    for record in ran:
        facts["trained on"].append(cells.hardware(record))
        for key in sorted(record.environment, key=lambda key: key not in MACHINE):
            if key not in ("cpu", "gpu"):  # "trained on" names those
                facts[key].append(record.environment[key])
    if ran:
        times = min(record.started for record in ran), max(record.ended for record in ran)
        ends = (f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC" for time in times)
        facts["when"] = [" to ".join(dict.fromkeys(ends))]
    return {key: list(dict.fromkeys(values)) for key, values in facts.items()}
