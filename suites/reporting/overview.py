"""The tables across comparisons: the one for a paper, the ranks and the effect of a recipe."""

from __future__ import annotations

import collections
import itertools
import statistics
from collections.abc import Iterator, Sequence

from suites.reporting import findings, methods, tables
from suites.reporting.comparison import Comparison
from suites.reporting.ranks import Ranking
from suites.reporting.statistics import LEVEL
from suites.reporting.tables import MODEL, Column, Line, Table


def paper(comparisons: Sequence[Comparison], label: str = "") -> Table | None:
    """Models by data sets. Its notes are its caption."""
    cells: dict[str, dict[Comparison, str]] = collections.defaultdict(dict)
    places: dict[str, list[float]] = collections.defaultdict(list)
    bold: dict[str, set[int]] = collections.defaultdict(set)
    for n, one in enumerate(comparisons, 1):
        scored = {row.model for row in one.ranked}
        for row in one.ordered:
            if row in one.ranked or not (row.control or row.model in scored):
                name = one.entrant(row)
                cells[name][one] = tables.score(row, one.metric)
                if row.mark and row.finished:
                    cells[name][one] += f" ({row.mark})"
                places[name] += [one.ranked.index(row) / len(one.ranked)] if row.estimate else []
                bold[name] |= {n} if one.upheld(row) else set()
    if not cells:
        return None
    barred = {one.entrant(row) for one in comparisons for row in one.ranked if not row.can_lead}
    order = sorted(cells, key=lambda name: (name in barred, statistics.fmean(places[name] or [1])))
    for one in comparisons:
        for name, floor in one.floors.items():
            cells[f"({name})"][one] = tables.spread(floor, one.metric)
    several = len({one.recipe for one in comparisons}) > 1
    columns = [
        Column(
            f"{one.dataset} {one.summary.qualifier}".strip(),
            f"{f'{one.recipe}, ' * several}{one.metric.title} {one.metric.unit}".strip(),
        )
        for one in comparisons
    ]
    lines = [
        Line([name, *(cells[name].get(one, "") for one in comparisons)], bold=frozenset(bold[name]))
        for name in dict.fromkeys([*order, *cells])
    ]
    notes = [
        methods.protocol(comparisons),
        methods.networks(comparisons),
        methods.bold(comparisons),
    ]
    notes += methods.lost_trials([row for one in comparisons for row in one.ranked])
    notes.append(methods.unconverged(comparisons))
    notes += dict.fromkeys(map(findings.warned, comparisons))
    notes += [tables.TRIVIAL] * any(one.floors for one in comparisons)
    return Table("All results", [MODEL, *columns], lines, list(filter(None, notes)), label)


def ranks(ranking: Ranking) -> Table:
    top, behind = min(ranking.means.values()), ranking.behind
    lines = [
        Line([name, f"{rank:.2f}", f"{rank - top:.2f}" + tables.DETECTED * (name in behind)])
        for name, rank in ranking.means.items()
    ]
    notes = [
        f"Each data set counts once, and 1 is the best. One marked {tables.DETECTED} is behind by "
        f"more than {ranking.critical:.2f}, the critical difference of a permutation test at the "
        f"{LEVEL:.0%} level."
    ]
    if ranking.left_out:
        notes.append(
            "Not ranked, since on some data set they have no score, failed trials or no stored "
            f"predictions: {findings.listed(ranking.left_out)}."
        )
    columns = [MODEL, Column("mean", "rank"), Column("behind", "the first")]
    return Table(f"Mean ranks, {ranking.recipe} recipe", columns, lines, notes)


def recipes(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """What the recipe alone changes: each model under one against itself under another."""
    for one, other in itertools.combinations(comparisons, 2):
        if (one.dataset, one.score) != (other.dataset, other.score):
            continue
        twins = {other.entrant(row): row for row in other.ranked}
        gaps = one.family((twins[n], row) for row in one.ranked if (n := one.entrant(row)) in twins)
        if not any(gap.tested for gap in gaps.values()):
            continue
        lines = []
        for row, gap in gaps.items():
            winner = f"{other.recipe if gap.ahead else one.recipe} is ahead"
            verdict = (
                winner if gap.detected else findings.UNDETECTED if gap.tested else "not tested"
            )
            lines.append(Line([other.entrant(row), *tables.gap_cells(gap, one.metric), verdict]))
        gain = Column(f"gain of {other.recipe}", f"over {one.recipe}, {one.metric.gap_unit}")
        columns = [MODEL, gain, tables.INTERVAL, Column("verdict", text=True)]
        note = f"The intervals hold together, by Bonferroni's bound. {methods.interval(one)}"
        yield Table(f"{one.dataset}: the effect of the recipe", columns, lines, [note])
