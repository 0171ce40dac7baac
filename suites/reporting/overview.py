"""The tables across comparisons: the one for a paper, the ranks and the effect of a recipe."""

from __future__ import annotations

import collections
import itertools
import statistics
from collections.abc import Iterator, Sequence

from suites.core.messages import listed
from suites.reporting import caption, cells, methods
from suites.reporting.comparison import Comparison
from suites.reporting.grid import DETECTED, MODEL, Column, Line, Table
from suites.reporting.ranks import Ranking
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import LEVEL
from suites.reporting.tables import INTERVAL
from suites.reporting.verdicts import Gap
from suites.reporting.wording import UNDETECTED, headings, short_list

SAME_BUT_FOR_THE_RECIPE = ("problem", "score_name", "terms")


def paper(comparisons: Sequence[Comparison], label: str = "") -> Table | None:
    """Return the table of models by data sets. Its notes are its caption."""
    by_name: dict[str, dict[Comparison, ResultRow]] = collections.defaultdict(dict)
    for comparison in comparisons:
        scored = {row.model for row in comparison.ranked}
        for row in comparison.ordered:
            if row in comparison.ranked or not (row.control or row.model in scored):
                by_name[comparison.name_across_datasets(row)][comparison] = row
    if not by_name:
        return None
    names = sorted(by_name, key=lambda name: _standing(by_name[name]))
    lines = [_model_line(name, by_name[name], comparisons) for name in names]
    lines += _trivial_lines(comparisons)
    columns = [
        MODEL,
        *(Column(top, score_heading(each)) for each, top in headings(comparisons).items()),
    ]
    return Table("All results", columns, lines, caption.sentences(comparisons), label)


def _standing(rows: dict[Comparison, ResultRow]) -> tuple[bool, float]:
    """Return whether a model can't lead somewhere, and its mean place, from 0 for the first."""
    ranked = {comparison: row for comparison, row in rows.items() if row in comparison.ranked}
    places = [
        comparison.ranked.index(row) / len(comparison.ranked) for comparison, row in ranked.items()
    ]
    return not all(row.can_lead for row in ranked.values()), statistics.fmean(places or [1])


def _model_line(
    name: str, rows: dict[Comparison, ResultRow], comparisons: Sequence[Comparison]
) -> Line:
    texts, bold = [name], set()
    for position, comparison in enumerate(comparisons, 1):
        row = rows.get(comparison)
        if row is None:
            texts.append("")
            continue
        score = cells.score(row, comparison.metric)
        texts.append(row.marked(score) if row.finished else score)
        if comparison.among_best(row):
            bold.add(position)
    return Line(texts, bold=frozenset(bold))


def _trivial_lines(comparisons: Sequence[Comparison]) -> Iterator[Line]:
    names = dict.fromkeys(name for comparison in comparisons for name in comparison.trivial_scores)
    for name in names:
        texts = [f"({name})"]
        for comparison in comparisons:
            estimate = comparison.trivial_scores.get(name)
            texts.append(cells.mean_and_sd(estimate, comparison.metric) if estimate else "")
        yield Line(texts)


def score_heading(comparison: Comparison) -> str:
    part = "validation " if comparison.part == "validation" else ""
    return f"{part}{comparison.metric.title} {comparison.metric.unit}".strip()


def rank_finding(ranking: Ranking) -> str:
    """Name the model with the best mean rank, and those that are detectably behind it."""
    first, rank = next(iter(ranking.means.items()))
    critical = ranking.critical
    lead = (
        f"Over {ranking.datasets} data sets under the {ranking.recipe} recipe, {first} has the "
        f"best mean rank ({rank:.2f} of {len(ranking.means)})."
    )
    if ranking.behind:
        behind = short_list(ranking.behind)
        return f"{lead} More than {critical:.2f} behind, and so detectably: {behind}."
    if critical >= len(ranking.means) - 1:
        return f"{lead} So few data sets can't show a difference in rank."
    return f"{lead} No other is behind by the critical difference of {critical:.2f}."


def ranks(ranking: Ranking) -> Table:
    """Return the table of mean ranks."""
    best, behind = min(ranking.means.values()), ranking.behind
    lines = []
    for name, rank in ranking.means.items():
        mark = DETECTED if name in behind else ""
        lines.append(Line([name, f"{rank:.2f}", f"{rank - best:.2f}{mark}"]))
    notes = [
        f"Each data set counts once, and 1 is the best. One marked {DETECTED} is behind by "
        f"more than {ranking.critical:.2f}, the critical difference of a permutation test at the "
        f"{LEVEL:.0%} level."
    ]
    if ranking.left_out:
        notes.append(
            "Not ranked, since on some data set they have no score, failed trials or no stored "
            f"predictions: {listed(ranking.left_out)}."
        )
    columns = [MODEL, Column("mean", "rank"), Column("behind", "the first")]
    return Table(f"Mean ranks, {ranking.recipe} recipe", columns, lines, notes)


def recipes(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """Yield a table for each two recipes on a data set, which holds each model against itself."""
    for first, second in itertools.combinations(comparisons, 2):
        if any(getattr(first, key) != getattr(second, key) for key in SAME_BUT_FOR_THE_RECIPE):
            continue
        if first.recipe == second.recipe:  # they ran on different implementations
            continue
        under_second = {second.name_across_datasets(row): row for row in second.ranked}
        gaps = first.gaps_of_pairs(
            (under_second[first.name_across_datasets(row)], row)
            for row in first.ranked
            if first.name_across_datasets(row) in under_second
        )
        if any(gap.tested for gap in gaps.values()):
            yield _effect_of_recipe(first, second, gaps)


def _effect_of_recipe(first: Comparison, second: Comparison, gaps: dict[ResultRow, Gap]) -> Table:
    """Return the table of the `gaps`, which are of the second's rows from the first's."""
    lines = []
    for row, gap in gaps.items():
        if gap.detected:
            verdict = f"{second.recipe if gap.ahead else first.recipe} is ahead"
        else:
            verdict = UNDETECTED if gap.tested else "not tested"
        name = second.name_across_datasets(row)
        lines.append(Line([name, *cells.gap_and_interval(gap, first.metric), verdict]))
    gain = Column(f"gain of {second.recipe}", f"over {first.recipe}, {first.metric.gap_unit}")
    columns = [MODEL, gain, INTERVAL, Column("verdict", text=True)]
    note = f"The intervals hold together, by Bonferroni's bound. {methods.interval(first)}"
    return Table(f"{first.problem}: the effect of the recipe", columns, lines, [note])
