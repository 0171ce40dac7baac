"""Intervals and paired tests for scores that repeat over splits and seeds.

With one split, the seeds are the sample, and a result speaks only of that split. With several,
the seeds of a split are averaged and the splits are the sample. Splits share rows, so their
variance gets the correction of Nadeau and Bengio (2003).
"""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

LEVEL = 0.05

# By (split, seed).
Scores = Mapping[tuple[int, int], float]


@dataclass(frozen=True)
class Design:
    """How the scores were sampled.

    `overlap` is the rows that a split scores over the rows that it fits on. `step` is what one
    scored row adds to a score.
    """

    across_splits: bool = False
    overlap: float = 0.0
    step: float = 0.0


@dataclass(frozen=True)
class Estimate:
    """A mean of `count` seeds or splits. One alone has no `sd`, `margin` or `p`.

    The interval is `mean ± margin`. `p` is two-sided, against a mean of 0, and uncorrected.
    """

    mean: float
    count: int
    sd: float | None = None
    margin: float | None = None
    p: float | None = None


def estimate(scores: Scores, design: Design) -> Estimate:
    """The mean of at least one score, with its Student t interval.

    >>> found = estimate({(0, 0): 80.0, (0, 1): 81.0, (0, 2): 82.0}, Design())
    >>> found.mean, found.sd, round(found.margin, 2)
    (81.0, 1.0, 2.48)
    """
    return _estimate(scores, design, rounded=1)


def difference(first: Scores, second: Scores, design: Design) -> Estimate | None:
    """First minus second, on the splits and seeds that both have; None if they share none."""
    paired = {key: score - second[key] for key, score in first.items() if key in second}
    return _estimate(paired, design, rounded=2) if paired else None


def _estimate(scores: Scores, design: Design, rounded: int) -> Estimate:
    units = collections.defaultdict(list)
    for (split, seed), score in scores.items():
        units[split if design.across_splits else seed].append(score)
    sample = np.array([math.fsum(unit) / len(unit) for unit in units.values()])
    mean, count = float(sample.mean()), len(sample)
    if count < 2:
        return Estimate(mean, count)
    variance = float(sample.var(ddof=1))
    # Accuracy moves in whole rows, so a few seeds often agree exactly by chance, and would give
    # p = 0. No variance is taken to be below that of rounding each score to a whole row.
    floor = rounded * design.step**2 / 12
    share = 1 / count + (design.overlap if design.across_splits else 0)
    error = math.sqrt(share * max(variance, floor))
    t = abs(mean) / error if error else math.inf if mean else 0.0
    margin = -float(special.stdtrit(count - 1, LEVEL / 2)) * error
    return Estimate(
        mean, count, math.sqrt(variance), margin, 2 * float(special.stdtr(count - 1, -t))
    )


def holm(differences: Sequence[Estimate]) -> list[float | None]:
    """Each p, corrected for the whole family; None where there is no test."""
    tested = [one.p for one in differences if one.p is not None]
    if not tested:
        return [None] * len(differences)
    from statsmodels.stats.multitest import multipletests

    corrected = iter(multipletests(tested, LEVEL, "holm")[1].tolist())
    return [None if one.p is None else next(corrected) for one in differences]
