"""The tables that hold a model against its variants, and against itself on the control graphs.

A variant is a later row of the same layer with settings of its own, or another point of a sweep
over words or switches. A sweep over numbers is a curve instead.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from suites.config.spec import label_of
from suites.reporting import cells, methods, overview, wording
from suites.reporting.comparison import Comparison
from suites.reporting.grid import DETECTED, MODEL, Column, Line, Table
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import LEVEL
from suites.reporting.verdicts import Gap

# By comparison, each row's gap from the row that it is a variant of.
Gaps = Mapping[Comparison, Mapping[ResultRow, Gap]]


def variant_models(comparison: Comparison) -> dict[str, str]:
    """Map the name of each row that is a variant to that of its model."""
    own, variants = comparison.summary.row_settings, {}
    first_of_layer: dict[tuple[str, str], str] = {}
    for row in comparison.rows:
        if not row.control:
            model = first_of_layer.setdefault((row.spec.layer, row.spec.source), row.model)
            if own.get(row.model, {}) != own.get(model, {}):
                variants[row.model] = model
    return variants


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _pairs(comparison: Comparison) -> Iterator[tuple[ResultRow, ResultRow]]:
    """Yield each variant with the row that it is held against."""
    competing = {row.model: row for row in comparison.ranked}
    for variant, model in variant_models(comparison).items():
        if variant in competing and model in competing:
            yield competing[variant], competing[model]
    # Points that have the same numbers differ in words or switches alone.
    first_points: dict[tuple[str, str], ResultRow] = {}
    for row in comparison.rows:
        if row.estimate and not row.control:
            numbers = {key: value for key, value in row.spec.point.items() if is_number(value)}
            first = first_points.setdefault((row.model, label_of(numbers)), row)
            if row is not first:
                yield row, first


def of_variants(comparisons: Sequence[Comparison]) -> Table | None:
    gaps = {comparison: comparison.gaps_of_pairs(_pairs(comparison)) for comparison in comparisons}
    lead = "Ablations. Each indented line is a variant of the model above it."
    changes = [
        f"{row.model} has {change}"
        for comparison, of_rows in gaps.items()
        for row, gap in of_rows.items()
        if row.model != gap.against.model and (change := _change(comparison, row, gap.against))
    ]
    if changes:
        lead += f" {'; '.join(dict.fromkeys(changes))}."
    return _table("Ablations", lead, gaps, "tab:thetasx-ablations")


def _change(comparison: Comparison, row: ResultRow, model: ResultRow) -> str:
    """Give the variant's value of each key that was set differently for the two."""
    ours, theirs = (comparison.summary.row_settings.get(each.model, {}) for each in (row, model))
    differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    values = {key: row.setting(key) or ", ".join(map(str, ours.get(key, ()))) for key in differing}
    return ", ".join(f"{key}={value}" for key, value in values.items() if value)


def of_controls(comparisons: Sequence[Comparison]) -> Table | None:
    lead = "Ablations of the graph. Each indented line is the model above it, on a control graph."
    gaps = {comparison: comparison.control_gaps for comparison in comparisons}
    return _table("Control graphs", lead, gaps, "tab:thetasx-controls")


def _table(title: str, lead: str, every: Gaps, label: str) -> Table | None:
    gaps = {comparison: of_rows for comparison, of_rows in every.items() if of_rows}
    if not gaps:
        return None
    # By a model's name and then by a line's, the cells of each comparison.
    families: dict[str, dict[str, dict[Comparison, list[str]]]] = {}
    for comparison, of_rows in gaps.items():
        for row, gap in of_rows.items():
            is_point = row.model == gap.against.model
            model, name = (
                each.label if is_point else comparison.name_across_datasets(each)
                for each in (gap.against, row)
            )
            lines = families.setdefault(model, collections.defaultdict(dict))
            lines[model][comparison] = [_score(comparison, gap.against), ""]
            size, _ = cells.gap_and_interval(gap, comparison.metric)
            lines[name][comparison] = [_score(comparison, row), size]
    body = [
        Line(
            [name, *(cell for each in gaps for cell in by_comparison.get(each, ["", ""]))],
            minor=name != model,
        )
        for model, lines in families.items()
        for name, by_comparison in lines.items()
    ]
    columns = [MODEL]
    for comparison, heading in wording.headings(list(gaps)).items():
        columns += [Column(heading, overview.score_heading(comparison)), Column(heading, "gap")]
    return Table(title, columns, body, [lead, *_notes(gaps)], label)


def _score(comparison: Comparison, row: ResultRow) -> str:
    return row.marked(cells.score(row, comparison.metric))


def _notes(gaps: Gaps) -> Iterator[str]:
    yield "Scores are mean ± sd. A gap is from that model, and worse is negative."
    if any(gap.tested for of_rows in gaps.values() for gap in of_rows.values()):
        yield (
            f"One marked {DETECTED} is detectable at the {LEVEL:.0%} level, with Bonferroni's "
            "correction within its column."
        )
    else:
        yield "No gap was tested."
    yield from methods.lost_trials([row for of_rows in gaps.values() for row in of_rows])
