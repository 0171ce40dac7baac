"""Intervals for scores that repeat over splits and seeds. docs/statistics.md has the methods."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

LEVEL = 0.05
# Among so many samples, each variance over seeds or splits borrows so many degrees of freedom from
# that quantile of them all, unless it does better alone at a level so many times stricter.
# reports/statistics shows that the level still holds.
MANY, BORROWED, QUANTILE, STRICTER = 5, 2, 0.75, 5

# By (split, seed).
Scores = Mapping[tuple[int, int], float]


@dataclass(frozen=True)
class Design:
    """How the scores were sampled.

    `overlap` is the rows that a split scores over the rows that it fits on. `step` is what one
    scored row adds to a score, and `rows` is how many a split scores.
    """

    across_splits: bool = False
    overlap: float = 0.0
    step: float = 0.0
    rows: int = 0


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


@dataclass(frozen=True, eq=False)
class Sample:
    """One model's scores, and how far each row of the data, by its number, moves their mean.

    The squares of `shifts` sum to the variance over samples of rows. Of that, `noise` is due to the
    seeds, and so is in their variance too. A model that is not `seeded` has one score on a split.
    """

    scores: Scores
    shifts: np.ndarray
    noise: float = 0.0
    seeded: bool = True


class Gaps(NamedTuple):
    """Each is [samples, samples], for the first minus the second. NaN is a pair with no test.

    `limit` is what is left of the margin after any number of further seeds, or splits.
    """

    mean: np.ndarray
    margin: np.ndarray
    limit: np.ndarray


def _units(scores: Scores, design: Design) -> dict[int, float]:
    """By split, with its seeds averaged; or by seed."""
    units = collections.defaultdict(list)
    for (split, seed), score in scores.items():
        units[split if design.across_splits else seed].append(score)
    return {key: math.fsum(unit) / len(unit) for key, unit in units.items()}


def _floor(design: Design) -> float:
    """Accuracy moves in whole rows, so a few seeds often agree exactly by chance. No variance is
    taken to be below that of rounding a score to a whole row."""
    return design.step**2 / 12


def _critical(freedom: np.ndarray | float, tail: float) -> np.ndarray:
    """NaN without a degree of freedom."""
    return np.asarray(-special.stdtrit(np.where(np.greater(freedom, 0), freedom, np.nan), tail))


def gaps(samples: Sequence[Sample], design: Design, tail: float) -> Gaps:
    """A true gap lies above `mean + margin` with a chance of `tail` at most, and so below."""
    rows = max(len(sample.shifts) for sample in samples)
    shifts = np.stack([np.pad(one.shifts, (0, rows - len(one.shifts))) for one in samples])
    products, noise = shifts @ shifts.T, np.array([sample.noise for sample in samples])
    own = products.diagonal() - noise
    variance = (own[:, None] + own - 2 * products).clip(0)
    by_rows = _critical(max(design.rows - 1, 1), tail) * np.sqrt(variance)
    units = [_units(sample.scores, design) for sample in samples]
    if design.across_splits:
        mean, margin, limit = _over_splits(units, design, tail)
        return Gaps(mean, np.maximum(margin, by_rows), np.maximum(limit, by_rows))
    means, by_seeds = _over_seeds(units, [sample.seeded for sample in samples], design, tail)
    # Banerjee's sum (1961) holds its level whatever the three variances are. Satterthwaite's
    # does not: three seeds that agree by chance would pass for a known variance.
    margin = np.sqrt(by_seeds[:, None] ** 2 + by_seeds**2 + by_rows**2)
    return Gaps(means[:, None] - means, margin, by_rows)


def _reach(variances: np.ndarray, freedom: np.ndarray, samples: int, tail: float) -> np.ndarray:
    """The critical value times each sd, of which so many `samples` have one. NaN stays so."""
    if samples < MANY:
        return _critical(freedom, tail) * np.sqrt(variances)
    known = freedom > 0
    usual = special.chdtri(freedom[known], 1 - QUANTILE) / freedom[known]
    prior = np.quantile(variances[known] / usual, QUANTILE)
    moderated = np.maximum(
        variances, (BORROWED * prior + freedom * variances) / (BORROWED + freedom.clip(0))
    )
    # Or some wild models would hide every gap between the steady ones.
    alone = _critical(freedom, tail / STRICTER) * np.sqrt(variances)
    return np.minimum(alone, _critical(freedom + BORROWED, tail) * np.sqrt(moderated))


def _over_seeds(
    units: list[dict[int, float]], seeded: list[bool], design: Design, tail: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's mean, and its margin if the rows were fixed."""
    values = [np.array(list(one.values())) for one in units]
    counts = np.array([len(one) for one in values])
    variances = np.array([one.var(ddof=1) if len(one) > 1 else np.nan for one in values])
    reach = _reach(np.maximum(variances, _floor(design)), counts - 1, (counts > 1).sum(), tail)
    margins = reach / np.sqrt(counts)
    return np.array([one.mean() for one in values]), np.where(seeded, margins, 0.0)


def _over_splits(units: list[dict[int, float]], design: Design, tail: float) -> Gaps:
    """Paired by split. Splits share rows, hence the correction of Nadeau and Bengio (2003)."""
    splits = sorted({split for one in units for split in one})
    table = np.ma.masked_invalid([[one.get(split, np.nan) for split in splits] for one in units])
    paired = table[:, None] - table
    counts = paired.count(2)
    variance = np.maximum(paired.var(2, ddof=1).filled(np.nan), 2 * _floor(design))
    np.fill_diagonal(freedom := counts - 1, 0)
    reach = _reach(variance, freedom, (freedom > 0).any(1).sum(), tail)
    margin = reach * np.sqrt(1 / counts.clip(1) + design.overlap)
    limit = -special.ndtri(tail) * np.sqrt(variance * design.overlap)
    return Gaps(paired.mean(2).filled(np.nan), margin, limit)


def against_best(samples: Sequence[Sample], design: Design) -> tuple[np.ndarray, np.ndarray, Gaps]:
    """Hsu's comparisons with the best, where higher is better: the lowest and the highest that each
    sample's gap from the best of the others can be. One whose highest is below 0 is ruled out.

    Bonferroni's bound stands for Dunnett's, which needs equal variances. Each interval misses with
    a chance of `LEVEL` at most: through any of the others above, or through the true best below.
    """
    found = gaps(samples, design, LEVEL / len(samples))
    np.fill_diagonal(found.margin, np.nan)
    low, high = (np.fmin.reduce(found.mean + side * found.margin, 1) for side in (-1, 1))
    return low, high, found


def margin(sample: Sample, design: Design) -> float | None:
    """Of one mean."""
    nothing = Sample(dict.fromkeys(sample.scores, 0.0), np.zeros_like(sample.shifts), seeded=False)
    found = float(gaps([sample, nothing], design, LEVEL / 2).margin[0, 1])
    return found if math.isfinite(found) else None


def estimate(scores: Scores, design: Design) -> Estimate:
    """The mean of at least one score, with a Student t interval that knows nothing of the rows.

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
    sample = np.array(list(_units(scores, design).values()))
    mean, count = float(sample.mean()), len(sample)
    if count < 2:
        return Estimate(mean, count)
    variance = float(sample.var(ddof=1))
    share = 1 / count + (design.overlap if design.across_splits else 0)
    error = math.sqrt(share * max(variance, rounded * _floor(design)))
    t = abs(mean) / error if error else math.inf if mean else 0.0
    width = float(_critical(count - 1, LEVEL / 2)) * error
    p = 2 * float(special.stdtr(count - 1, -t))
    return Estimate(mean, count, math.sqrt(variance), width, p)


def holm(differences: Sequence[Estimate]) -> list[float | None]:
    """Each p, corrected for the whole family; None where there is no test."""
    ordered = np.sort([one.p for one in differences if one.p is not None])
    stepped = np.maximum.accumulate(ordered * np.arange(len(ordered), 0, -1)).clip(max=1)
    corrected = dict(zip(ordered.tolist(), stepped.tolist(), strict=True))
    return [corrected.get(one.p) for one in differences]


def critical_difference(models: int, datasets: int) -> float:
    """Nemenyi's: by how much two mean ranks must differ (Demšar, 2006).

    >>> round(critical_difference(4, 14), 2)
    1.25
    """
    from scipy.stats import studentized_range

    q = studentized_range.ppf(1 - LEVEL, models, math.inf)
    return float(q * math.sqrt(models * (models + 1) / (12 * datasets)))
