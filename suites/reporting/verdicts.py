"""Gaps between rows, each with its interval and its verdict."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from suites.reporting import statistics
from suites.reporting.rows import Row
from suites.reporting.statistics import LEVEL, Design, Sample


@dataclass(frozen=True)
class Gap:
    """How much better a row is than the one that it is held `against`. Worse is negative.

    Without a test, the interval is NaN. `reducible` is the share of its width that more seeds, or
    splits, could take away. Rows without predictions have `p`, which then gives the verdict.
    """

    against: Row
    mean: float
    low: float = math.nan
    high: float = math.nan
    reducible: float = math.nan
    p: float | None = None

    @property
    def tested(self) -> bool:
        return not math.isnan(self.low)

    @property
    def behind(self) -> bool:
        return self.high < 0 and (self.p is None or self.p < LEVEL)

    @property
    def ahead(self) -> bool:
        return self.low > 0 and (self.p is None or self.p < LEVEL)

    @property
    def detected(self) -> bool:
        return self.behind or self.ahead


def _samples(rows: Sequence[Row], sign: int) -> list[Sample] | None:
    """With higher as better. The shifts need no sign, since only their products count."""
    found = [row.sample for row in rows if row.sample]
    if len(found) < len(rows):
        return None
    return [replace(one, scores={k: sign * v for k, v in one.scores.items()}) for one in found]


def _reducible(found: statistics.Gaps, at: tuple[int, int]) -> float:
    return float(1 - found.limit[at] / found.margin[at]) if found.margin[at] else 0.0


def contest(ranked: Sequence[Row], design: Design, sign: int) -> dict[Row, Gap]:
    """Each row against the best of the others. One with too few trials takes no part."""
    if len(ranked) < 2:
        return {}
    if not all(row.sample for row in ranked):
        return _every_pair(ranked, design, sign)
    rivals = zip(ranked, [ranked[1], *[ranked[0]] * len(ranked)], strict=False)
    gaps = {row: Gap(rival, sign * (row.mean - rival.mean)) for row, rival in rivals}
    rows = [row for row in ranked if row.estimate and row.estimate.margin is not None]
    if len(rows) < 2 or rows[0] is not ranked[0]:
        return gaps
    low, high, found = statistics.against_best(_samples(rows, sign) or [], design)
    # Where splits were lost, the means of the pairs need not follow the order of the rows.
    means = np.where(np.isnan(found.margin), np.inf, found.mean)
    for n, (row, rival) in enumerate(zip(rows, means.argmin(1), strict=True)):
        if np.isfinite(mean := means[n, rival]):
            share = _reducible(found, (n, rival))
            gaps[row] = Gap(rows[rival], float(mean), float(low[n]), float(high[n]), share)
    return gaps


def _every_pair(ranked: Sequence[Row], design: Design, sign: int) -> dict[Row, Gap]:
    """The best is picked after the fact, so Holm's correction must cover every pair."""
    every = _paired([pair[::-1] for pair in itertools.combinations(ranked, 2)], design, sign)
    gaps = {row: gap for (row, other), gap in every.items() if other is ranked[0]}
    if (second := gaps.get(ranked[1])) is None:
        return gaps
    return {ranked[0]: Gap(ranked[1], -second.mean, -second.high, -second.low, p=second.p)} | gaps


def family(pairs: Sequence[tuple[Row, Row]], design: Design, sign: int) -> dict[Row, Gap]:
    """Each first row against its second. All the intervals hold together, by Bonferroni's bound."""
    pairs = [pair for pair in pairs if all(row.estimate for row in pair)]
    rows = {row: n for n, row in enumerate(dict.fromkeys(itertools.chain(*pairs)))}
    if not (samples := _samples(list(rows), sign)):
        return {row: gap for (row, _), gap in _paired(pairs, design, sign).items()}
    found, gaps = statistics.gaps(samples, design, LEVEL / (2 * len(pairs))), {}
    for row, other in pairs:
        if not np.isnan(mean := float(found.mean[at := (rows[row], rows[other])])):
            margin = float(found.margin[at])
            gaps[row] = Gap(other, mean, mean - margin, mean + margin, _reducible(found, at))
    return gaps


def _paired(
    pairs: Sequence[tuple[Row, Row]], design: Design, sign: int
) -> dict[tuple[Row, Row], Gap]:
    """Without predictions: paired t-tests of the pairs that have trials in common, under Holm."""
    estimates = {
        (a, b): one
        for a, b in pairs
        if (one := statistics.difference(_seeded(a, b), _seeded(b, a), design))
    }
    found, corrected = {}, statistics.holm(list(estimates.values()))
    for (pair, one), p in zip(estimates.items(), corrected, strict=True):
        mean, margin = sign * one.mean, math.nan if one.margin is None else one.margin
        found[pair] = Gap(pair[1], mean, mean - margin, mean + margin, p=p)
    return found


def _seeded(row: Row, other: Row) -> statistics.Scores:
    """A classical model has no seed: its score on a split stands against each of the other's."""
    if row.values("epochs"):
        return row.scores
    return {key: row.scores[key[0], 0] for key in other.scores if (key[0], 0) in row.scores}
