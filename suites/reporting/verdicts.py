"""Gaps between rows, each with its interval and its verdict."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from suites.reporting import statistics
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import LEVEL, Design, Sample


@dataclass(frozen=True)
class Gap:
    """How much better a row is than the one that it is held `against`. Worse is negative.

    Without a test, the interval is NaN. `reducible` is the share of its width that more seeds, or
    splits, could take away.
    """

    against: ResultRow
    mean: float
    low: float = math.nan
    high: float = math.nan
    reducible: float = math.nan

    @property
    def tested(self) -> bool:
        return not math.isnan(self.low)

    @property
    def behind(self) -> bool:
        return self.high < 0

    @property
    def ahead(self) -> bool:
        return self.low > 0

    @property
    def detected(self) -> bool:
        return self.behind or self.ahead

    def within(self, largest: float) -> Gap:
        """Cut the interval to the gaps that the metric allows."""
        low, high = np.clip([self.low, self.high], -largest, largest).tolist()
        return replace(self, low=low, high=high)


def _samples(rows: Iterable[ResultRow], sign: int) -> list[Sample]:
    """Return the rows' samples, with higher as better.

    The shifts need no sign, since only their products count.
    """
    return [
        replace(row.sample, scores={key: sign * score for key, score in row.sample.scores.items()})
        for row in rows
        if row.sample
    ]


def _reducible(gaps: statistics.Gaps, pair: tuple[int, int]) -> float:
    return float(1 - gaps.limit[pair] / gaps.margin[pair]) if gaps.margin[pair] else 0.0


def _untested(row: ResultRow, other: ResultRow, sign: int) -> Gap:
    return Gap(other, sign * (row.mean - other.mean))


def from_best(ranked: Sequence[ResultRow], design: Design, sign: int) -> dict[ResultRow, Gap]:
    """Hold each row against the best of the others that can be tested.

    Nothing is tested where the first of those has too few trials: the rest would seem the best.
    """
    if len(ranked) < 2:
        return {}
    first, second, *_ = ranked
    gaps = {row: _untested(row, second if row is first else first, sign) for row in ranked}
    testable = [row for row in ranked if row.testable]
    rows = [row for row in testable if row.estimate and row.estimate.margin is not None]
    if len(rows) < 2 or rows[0] is not testable[0]:
        return gaps
    low, high, pairs = statistics.against_best(_samples(rows, sign), design)
    # Where splits are missing, the means of the pairs need not follow the order of the rows.
    means = np.where(np.isnan(pairs.margin), np.inf, pairs.mean)
    for n, (row, rival) in enumerate(zip(rows, means.argmin(1), strict=True)):
        mean = means[n, rival]
        if np.isfinite(mean):
            share = _reducible(pairs, (n, rival))
            gaps[row] = Gap(rows[rival], float(mean), float(low[n]), float(high[n]), share)
    return gaps


def of_pairs(
    pairs: Sequence[tuple[ResultRow, ResultRow]], design: Design, sign: int
) -> dict[ResultRow, Gap]:
    """Hold each first row against its second. By Bonferroni's bound, all intervals hold at once."""
    gaps = {row: _untested(row, other, sign) for row, other in pairs if row.scores and other.scores}
    pairs = [(row, other) for row, other in pairs if row.testable and other.testable]
    if not pairs:
        return gaps
    places = {row: n for n, row in enumerate(dict.fromkeys(itertools.chain(*pairs)))}
    tested = statistics.gaps(_samples(places, sign), design, LEVEL / (2 * len(pairs)))
    for row, other in pairs:
        pair = places[row], places[other]
        mean, margin = float(tested.mean[pair]), float(tested.margin[pair])
        if not math.isnan(mean):
            gaps[row] = Gap(other, mean, mean - margin, mean + margin, _reducible(tested, pair))
    return gaps
