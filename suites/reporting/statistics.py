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
# Among `MANY` samples or more, each variance over seeds or splits borrows `BORROWED` degrees of
# freedom from the `QUANTILE` of them all, unless it does better alone at a level that is `STRICTER`
# times stricter. reports/statistics.md shows that the level still holds.
MANY, BORROWED, QUANTILE, STRICTER = 5, 2, 0.75, 5
# The critical difference of ranks is read from this many shuffles of them.
SHUFFLES = 20_000

# A model's scores, by (split, seed).
Scores = Mapping[tuple[int, int], float]


@dataclass(frozen=True)
class Design:
    """How the scores were sampled.

    `overlap` is the rows that a split scores over the rows that it fits on. `step` is what one
    scored row adds to a score, and `rows` is how many a split scores.

    Where the rows come in groups that share their errors, `unit_name` says what those are, and
    `units` how many of equal size they are worth.
    """

    across_splits: bool = False
    overlap: float = 0.0
    step: float = 0.0
    rows: int = 0
    units: float = 0.0
    unit_name: str = ""


@dataclass(frozen=True)
class Estimate:
    """A mean of `count` seeds or splits. One alone has no `sd` or `margin`.

    The interval is `mean ± margin`.
    """

    mean: float
    count: int
    sd: float | None = None
    margin: float | None = None


class Shifts(NamedTuple):
    """How far each row or unit of the data, by its number, moves a model's mean score.

    The squares of the `values` sum to the variance over samples of them. Of that, `noise` is due to
    the seeds, and so is in their variance too.
    """

    values: np.ndarray
    noise: float = 0.0


NO_SHIFTS = Shifts(np.zeros(0))


@dataclass(frozen=True, eq=False)
class Sample:
    """One model's scores and their shifts. One that is not `seeded` has one score on a split.

    A row that is in two units moves both, so `crossing` has the rows that `units` counts twice.
    """

    scores: Scores
    seeded: bool = True
    rows: Shifts = NO_SHIFTS
    units: Shifts = NO_SHIFTS
    crossing: Shifts = NO_SHIFTS


class Gaps(NamedTuple):
    """The gap of each pair of samples, which is the first minus the second, with its margin.

    Each array is [samples, samples], and NaN is a pair with no test.
    `limit` is what is left of the margin after any number of further seeds, or splits.
    """

    mean: np.ndarray
    margin: np.ndarray
    limit: np.ndarray


def _repeats(scores: Scores, design: Design) -> dict[int, float]:
    """Return a score for each split, with its seeds averaged, or else for each seed."""
    grouped = collections.defaultdict(list)
    for (split, seed), score in scores.items():
        grouped[split if design.across_splits else seed].append(score)
    return {key: math.fsum(group) / len(group) for key, group in grouped.items()}


def _least_variance(design: Design) -> float:
    """Return the least variance that is assumed, which is that of rounding to a whole row.

    Accuracy moves in whole rows, so a few seeds often agree exactly by chance.
    """
    return design.step**2 / 12


def _critical_value(freedom: np.ndarray | float, tail: float) -> np.ndarray:
    """Return Student's t for this upper tail, or NaN without a degree of freedom."""
    return np.asarray(-special.stdtrit(np.where(np.greater(freedom, 0), freedom, np.nan), tail))


def _gap_variances(shifts: Sequence[Shifts]) -> np.ndarray:
    """Return the variance of each pair's gap, [samples, samples], without the seeds' noise."""
    size = max(len(values) for values, _ in shifts)
    padded = np.zeros((len(shifts), size))
    for line, (values, _) in zip(padded, shifts, strict=True):
        line[: len(values)] = values
    products = padded @ padded.T
    variances = products.diagonal() - [noise for _, noise in shifts]
    return np.asarray(variances[:, None] + variances - 2 * products)


def _over_rows(samples: Sequence[Sample], design: Design, tail: float) -> np.ndarray:
    """Return each gap's margin for the sample of scored rows, or of their units if that is wider.

    A single unit says nothing of how units vary, and gives NaN.
    """
    variance = _gap_variances([sample.rows for sample in samples]).clip(0)
    margin = _critical_value(max(design.rows - 1, 1), tail) * np.sqrt(variance)
    if not design.units:
        return np.asarray(margin)
    variance = _gap_variances([sample.units for sample in samples])
    variance -= _gap_variances([sample.crossing for sample in samples])
    freedom = max(design.units - 1, 1) if design.units > 1 else 0
    return np.asarray(
        np.maximum(margin, _critical_value(freedom, tail) * np.sqrt(variance.clip(0)))
    )


def gaps(samples: Sequence[Sample], design: Design, tail: float) -> Gaps:
    """Return the gap of each pair of samples.

    A true gap lies above `mean + margin` with a chance of `tail` at most, and likewise below.
    """
    by_rows = _over_rows(samples, design, tail)
    repeats = [_repeats(sample.scores, design) for sample in samples]
    if design.across_splits:
        mean, margin, limit = _over_splits(repeats, design, tail)
        return Gaps(mean, np.maximum(margin, by_rows), np.maximum(limit, by_rows))
    means, by_seeds = _over_seeds(repeats, [sample.seeded for sample in samples], design, tail)
    # Banerjee's sum (1961) holds its level whatever the three variances are. Satterthwaite's
    # does not: three seeds that agree by chance would pass for a known variance.
    margin = np.sqrt(by_seeds[:, None] ** 2 + by_seeds**2 + by_rows**2)
    return Gaps(means[:, None] - means, margin, by_rows)


def _critical_times_sd(
    variances: np.ndarray, freedom: np.ndarray, samples: int, tail: float
) -> np.ndarray:
    """Return each sd times its critical value, or NaN. The sds come from so many `samples`."""
    if samples < MANY:
        return _critical_value(freedom, tail) * np.sqrt(variances)
    known = freedom > 0
    usual = special.chdtri(freedom[known], 1 - QUANTILE) / freedom[known]
    prior = np.quantile(variances[known] / usual, QUANTILE)
    moderated = np.maximum(
        variances, (BORROWED * prior + freedom * variances) / (BORROWED + freedom.clip(0))
    )
    # Or some wild models would hide every gap between the steady ones.
    alone = _critical_value(freedom, tail / STRICTER) * np.sqrt(variances)
    return np.minimum(alone, _critical_value(freedom + BORROWED, tail) * np.sqrt(moderated))


def _over_seeds(
    repeats: list[dict[int, float]], seeded: list[bool], design: Design, tail: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's mean, and its margin if the rows were fixed."""
    by_sample = [np.array(list(by_seed.values())) for by_seed in repeats]
    means = np.array([scores.mean() for scores in by_sample])
    counts = np.array([len(scores) for scores in by_sample])
    variances = np.array(
        [scores.var(ddof=1) if len(scores) > 1 else np.nan for scores in by_sample]
    )
    variances = np.maximum(variances, _least_variance(design))
    critical_sd = _critical_times_sd(variances, counts - 1, (counts > 1).sum(), tail)
    return means, np.where(seeded, critical_sd / np.sqrt(counts), 0.0)


def _over_splits(repeats: list[dict[int, float]], design: Design, tail: float) -> Gaps:
    """Return the gaps of scores that are paired by split.

    Splits share rows, hence the correction of Nadeau and Bengio (2003).
    """
    splits = sorted({split for by_split in repeats for split in by_split})
    table = np.ma.masked_invalid(
        [[by_split.get(split, np.nan) for split in splits] for by_split in repeats]
    )
    paired = table[:, None] - table
    counts = paired.count(2)
    variance = np.maximum(paired.var(2, ddof=1).filled(np.nan), 2 * _least_variance(design))
    freedom = counts - 1
    np.fill_diagonal(freedom, 0)
    critical_sd = _critical_times_sd(variance, freedom, (freedom > 0).any(1).sum(), tail)
    margin = critical_sd * np.sqrt(1 / counts.clip(1) + design.overlap)
    limit = -special.ndtri(tail) * np.sqrt(variance * design.overlap)
    return Gaps(paired.mean(2).filled(np.nan), margin, limit)


def against_best(samples: Sequence[Sample], design: Design) -> tuple[np.ndarray, np.ndarray, Gaps]:
    """Make Hsu's comparisons with the best, where higher is better.

    Return the lowest and the highest that each sample's gap from the best of the others can be,
    and the gaps of all pairs. A sample whose highest is below 0 is ruled out.

    Bonferroni's bound stands for Dunnett's, which needs equal variances. Each interval misses with
    a chance of `LEVEL` at most: through any of the others above, or through the true best below.
    """
    pairs = gaps(samples, design, LEVEL / len(samples))
    np.fill_diagonal(pairs.margin, np.nan)
    low = np.fmin.reduce(pairs.mean - pairs.margin, 1)
    high = np.fmin.reduce(pairs.mean + pairs.margin, 1)
    return low, high, pairs


def margin(sample: Sample, design: Design) -> float | None:
    """Return the margin of one sample's mean, if it has one."""
    zero = Sample(dict.fromkeys(sample.scores, 0.0), seeded=False)
    from_zero = float(gaps([sample, zero], design, LEVEL / 2).margin[0, 1])
    return from_zero if math.isfinite(from_zero) else None


def estimate(scores: Scores, design: Design) -> Estimate:
    """Return the mean of one score or more, with a t interval that knows nothing of the rows.

    >>> result = estimate({(0, 0): 80.0, (0, 1): 81.0, (0, 2): 82.0}, Design())
    >>> result.mean, result.sd, round(result.margin, 2)
    (81.0, 1.0, 2.48)
    """
    repeats = np.array(list(_repeats(scores, design).values()))
    mean, count = float(repeats.mean()), len(repeats)
    if count < 2:
        return Estimate(mean, count)
    variance = float(repeats.var(ddof=1))
    share = 1 / count + (design.overlap if design.across_splits else 0)
    error = math.sqrt(share * max(variance, _least_variance(design)))
    critical = float(_critical_value(count - 1, LEVEL / 2))
    return Estimate(mean, count, math.sqrt(variance), error * critical)


def critical_difference(ranks: np.ndarray) -> float:
    """Return how far apart two mean ranks of equal models come, with a chance of `LEVEL` at most.

    `ranks` is [data sets, models], and each data set's are shuffled. This is Nemenyi's test without
    its normal approximation, which fails on few data sets. Two models need six to differ:

    >>> critical_difference(np.array([[1, 2]] * 5)), critical_difference(np.array([[1, 2]] * 6))
    (1.0, 0.6666666666666666)
    """
    generator, sums = np.random.default_rng(0), np.zeros((SHUFFLES, ranks.shape[1]))
    for on_dataset in np.sort(ranks, 1):
        sums += generator.permuted(np.broadcast_to(on_dataset, sums.shape), axis=1)
    # Three standard errors, so that the luck of the shuffles can't raise the level.
    level = LEVEL - 3 * math.sqrt(LEVEL * (1 - LEVEL) / SHUFFLES)
    return float(np.quantile(np.ptp(sums, axis=1), 1 - level, method="higher") / len(ranks))
