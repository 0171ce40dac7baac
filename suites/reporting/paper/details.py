"""The tables that let a reader repeat the experiments: the data, the settings and the costs."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from suites.config.recipes import CONDITIONS, SETTINGS, Recipe
from suites.config.spaces import Range
from suites.core.messages import listed
from suites.reporting import cells, wording
from suites.reporting.comparison import Comparison
from suites.reporting.grid import CAPTURED, MODEL, SHARED, Column, Line, Table
from suites.reporting.rows import ResultRow

TARGETS = {"classes": "classification", "numbers": "regression", "labels": "multi-label"}
# By the name of a statistic, its column.
SIZES = {
    "graphs": Column("graphs"),
    "samples": Column("signals"),
    "vertices": Column("vertices"),
    "edges": Column("edges"),
    "features": Column("features"),
    "edge_features": Column("edge", "features"),
    "outputs": Column("outputs"),
}
TASK, HOMOPHILY = Column("task", text=True), Column("homophily")
PARTS = {
    "train": Column("rows", "train"),
    "validation": Column("rows", "val."),
    "test": Column("rows", "test"),
}
# These are named even where they have their defaults, since a reader will look for them.
ALWAYS_NAMED = (
    "depth",
    "width",
    "activation",
    "dropout",
    "optimiser",
    "rate",
    "weight_decay",
    "epochs",
)


def _table(title: str, lines: list[dict[Column, str]], notes: list[str], label: str) -> Table:
    """Return a table of the columns in which some line has a cell."""
    columns = [column for column in lines[0] if any(line[column] for line in lines)]
    body = [Line([line[column] for column in columns]) for line in lines]
    return Table(title, columns, body, notes, label)


def datasets(comparisons: Sequence[Comparison]) -> Table | None:
    """Tabulate the data sets. Results of an earlier release have no statistics."""
    known = [comparison for comparison in comparisons if comparison.summary.statistics]
    lines = list({tuple(line.values()): line for line in map(_dataset_line, known)}.values())
    if not lines:
        return None
    notes = [
        "The data sets. An edge is a pair of distinct vertices, whatever its direction. The "
        "outputs are the classes or the numbers that are predicted."
    ]
    if any(line[HOMOPHILY] for line in lines):
        notes.append("Homophily is the share of the edges whose ends have the same class.")
    notes.append("The rows are the vertices, graphs, signals or pairs of a split, on average.")
    return _table("Data sets", lines, notes, "tab:thetasx-data")


def _dataset_line(comparison: Comparison) -> dict[Column, str]:
    facts = comparison.summary.statistics
    is_of_links = facts["task"] == "link"
    task = f"{facts['task']} {TARGETS.get(facts['target'], 'prediction')}"
    name = comparison.dataset
    if "data" in comparison.terms:  # other data has the same name
        name += f" (data={comparison.terms['data']})"
    line = {Column("data set", text=True): name, TASK: task}
    line |= {column: f"{facts[key]:,}" if facts[key] else "" for key, column in SIZES.items()}
    if is_of_links:
        line[SIZES["outputs"]] = ""
    line[HOMOPHILY] = "" if facts["homophily"] is None else f"{facts['homophily']:.2f}"
    for part, column in PARTS.items():
        counts = [count for row in comparison.rows for count in row.values(f"{part}_rows")]
        line[column] = f"{sum(counts) / len(counts):,.0f}" if counts else ""
    return line


def costs(comparisons: Sequence[Comparison]) -> Table | None:
    """Tabulate each model's size, times and memory on each data set."""
    measures: dict[str, Callable[[ResultRow], str]] = {
        "parameters": lambda row: cells.span(row.values("parameters")),
        "step ms": cells.step,
        "PyG ms": cells.pyg_step,
        "inference ms": _inference,
        "MiB": lambda row: "" if (mib := row.median("peak_mib")) is None else _mebibytes(mib),
    }
    if not _on_pyg(comparisons):
        del measures["PyG ms"]
    by_name: dict[str, dict[Column, str]] = collections.defaultdict(dict)
    for comparison, heading in wording.headings(comparisons).items():
        for row in comparison.in_given_order:
            if row.is_network:
                by_name[comparison.name_across_datasets(row)] |= {
                    Column(heading, name): measure(row) for name, measure in measures.items()
                }
    if not by_name:
        return None
    blank = {column: "" for line in by_name.values() for column in line}
    lines = [{MODEL: name} | blank | line for name, line in by_name.items()]
    return _table("Costs", lines, _notes_on_costs(comparisons), "tab:thetasx-costs")


def _on_pyg(comparisons: Sequence[Comparison]) -> list[str]:
    """Name the networks that did not run wholly on our kernels."""
    rows = (row for comparison in comparisons for row in comparison.ranked)
    return list(dict.fromkeys(row.name for row in rows if not row.is_on_our_kernels))


def _inference(row: ResultRow) -> str:
    time = row.median("inference_ms")
    return "" if time is None else cells.time(row, {False: time}, "inference_ms")


def _mebibytes(size: float) -> str:
    return f"{size:.1f}" if size < 100 else f"{size:,.0f}"


def _notes_on_costs(comparisons: Sequence[Comparison]) -> list[str]:
    rows = [row for comparison in comparisons for row in comparison.ranked if row.is_network]
    timed = [record for row in rows for record in row.records if "step_ms" in record.metrics]
    notes = [
        "The cost of each network: all of its parameters, the median time of a training step and "
        "of inference on one batch, and the peak memory of a step.",
        f"{cells.machines(timed)}." if timed else "",
    ]
    if on_pyg := _on_pyg(comparisons):
        notes.append(
            "Under PyG is the step on PyG's own message passing, which compares all networks alike."
        )
        if any(row.is_on_our_kernels for row in rows):
            notes.append(
                f"Unlike the rest, {listed(on_pyg)} did not run wholly on the sparse kernels of "
                "thetasx, so the times of inference and the memory do not compare."
            )
    if any(record.captured for record in timed):
        notes.append(f"A step marked {CAPTURED} was replayed as a CUDA graph.")
    if any(record.shared_hardware for record in timed):
        notes.append(f"A time marked {SHARED} was taken while other work ran on the machine.")
    return list(filter(None, notes))


def settings(comparisons: Sequence[Comparison]) -> list[Table]:
    """Tabulate the settings and the search ranges. Data sets on which they agree share a table."""
    places = collections.defaultdict(list)
    for comparison, heading in wording.headings(comparisons).items():
        if lines := _settings_lines(comparison):
            places[lines].append(heading)
    columns = [MODEL, *(Column(name, text=True, wraps=True) for name in ("settings", "search"))]
    tables = []
    for number, (lines, headings) in enumerate(places.items(), 1):
        title = f"The settings on {listed(headings)}"
        notes = [
            f"{title}. A setting that is not named has its default in thetasx, or does nothing."
        ]
        if any(ranges for *_, ranges in lines):
            notes.append(
                "The last column has the values among which validation data chose. Where the "
                "splits chose differently, the settings give the range of their choices."
            )
        by_column = [dict(zip(columns, line, strict=True)) for line in lines]
        tables.append(_table(title, by_column, notes, f"tab:thetasx-settings-{number}"))
    return tables


def _settings_lines(comparison: Comparison) -> tuple[tuple[str, str, str], ...]:
    """Return each row's name, settings and ranges, after a line of what all networks share."""
    rows = [row for row in comparison.in_given_order if row.finished]
    values = {row: _settings_of(row) for row in rows}
    ranges = {row: _ranges_of(comparison, row) for row in rows}
    networks = [row for row in rows if row.is_network]
    lines = []
    if len(networks) > 1:
        shared = [_taken_from_all(table, networks) for table in (values, ranges)]
        lines.append(("every network", *map(_spelled, shared)))
    for row in rows:
        what = row.description if row.is_estimator else ""
        settings = "; ".join(filter(None, [what, _spelled(values[row])]))
        lines.append((row.name, settings, _spelled(ranges[row])))
    return tuple((name, first, second) for name, first, second in lines if first or second)


def _taken_from_all(
    table: dict[ResultRow, dict[str, str]], rows: list[ResultRow]
) -> dict[str, str]:
    """Remove from these rows the values that all of them have, and return those."""
    first = table[rows[0]]
    shared = {
        key: text for key, text in first.items() if all(table[r].get(key) == text for r in rows)
    }
    for row in rows:
        table[row] = {key: text for key, text in table[row].items() if key not in shared}
    return shared


def _settings_of(row: ResultRow) -> dict[str, str]:
    usual = Recipe()
    keys = dict.fromkeys(
        key
        for record in row.finished
        for key, value in record.settings.items()
        if key in ALWAYS_NAMED or key not in SETTINGS or value != usual[key]
    )
    return {key: row.setting(key) for key in keys if key not in CONDITIONS}


def _ranges_of(comparison: Comparison, row: ResultRow) -> dict[str, str]:
    """Return what a search or tuning drew from, and the values of a sweep."""
    swept: dict[str, dict[Any, None]] = collections.defaultdict(dict)
    for point in comparison.rows:
        if comparison.chosen.get(point) is row:
            for key, value in point.spec.point.items():
                swept[key][str(value)] = None
    ranges: dict[str, Range] = comparison.summary.ranges.get(row.model, {})
    return {
        key: _range(span) for key, span in (ranges | {k: [*v] for k, v in swept.items()}).items()
    }


def _range(span: Range) -> str:
    if isinstance(span, str):
        return " to ".join(f"{float(end):g}" for end in span.split(".."))
    return f"{{{', '.join(map(str, span))}}}"


def _spelled(values: dict[str, str]) -> str:
    return "; ".join(f"{key} {text}" for key, text in values.items())
