"""On simulated models, the verdicts are wrong no more often than the stated level."""

import numpy as np
import pytest
from scipy import stats

from reports.scripts import clustered, simulate
from suites.reporting import statistics
from suites.reporting.statistics import LEVEL, Design, Sample


def allowed(experiments):
    return LEVEL + 2.5 * (LEVEL * (1 - LEVEL) / experiments) ** 0.5


@pytest.mark.parametrize(
    ("models", "repeats", "case", "experiments"),
    [
        (2, (1, 3), "a noisy best", 400),
        (5, (1, 3), "a third are noisy", 400),
        (5, (3, 1), "a third are noisy", 200),
        (5, (1, 10), "equal", 300),
        (45, (1, 3), "a quiet best", 120),
        (45, (1, 10), "unequal", 60),
    ],
)
def test_the_best_set_holds_the_best_model(models, repeats, case, experiments):
    rates = simulate.rates(models, repeats, case, experiments)
    assert max(1 - rates.best_kept, 1 - rates.covered, rates.told_apart) <= allowed(experiments)


def test_a_model_that_is_five_points_behind_is_mostly_ruled_out():
    assert simulate.power(5, (1, 3), 5, 100) > 0.75
    assert simulate.power(17, (1, 10), 5, 30) > 0.95


def test_the_seeds_alone_would_tell_equal_models_apart():
    random, design = np.random.default_rng(0), Design(step=0.25, rows=simulate.ROWS)
    drawn = [simulate.trials(np.full(2, 0.85), np.zeros(2), (1, 10), random) for _ in range(200)]
    scores = np.array([[list(sample.scores.values()) for sample in both] for both in drawn])
    by_seeds = np.mean(stats.ttest_rel(scores[:, 0], scores[:, 1], axis=1).pvalue < LEVEL)
    with_rows = np.mean([statistics.against_best(both, design)[1].min() < 0 for both in drawn])
    assert by_seeds > 0.3
    assert with_rows <= allowed(200)


@pytest.mark.parametrize(
    "case", ["20 of unequal sizes", "a plane", "4 held-out graphs", "links in 20 communities"]
)
def test_errors_that_neighbours_share_do_not_tell_equal_models_apart(case):
    by_rows, by_units = clustered.told_apart(case, (1, 10), 150)
    assert by_units <= allowed(150) < by_rows


def test_units_cost_little_where_no_errors_are_shared():
    by_rows, by_units = clustered.told_apart("20 communities, no shared errors", (1, 10), 100, 5)
    assert by_units > 0.85 * by_rows > 0.6


def test_overlapping_splits_need_the_correction():
    """Two models are equal in the population, and each split scores a quarter of one sample."""
    random, declared = np.random.default_rng(0), {0: [], 1 / 3: []}
    for _ in range(600):
        right = 100.0 * (random.random((2, 400)) < 0.8)
        tests = [random.permutation(400)[:100] for _ in range(10)]
        a, b = ({(n, 0): model[rows].mean() for n, rows in enumerate(tests)} for model in right)
        for overlap, outcomes in declared.items():
            _, highest, _ = statistics.against_best(
                [Sample(a), Sample(b)], Design(True, overlap, 1)
            )
            outcomes.append(highest.min() < 0)
    assert np.mean(declared[0]) > 4 * LEVEL
    assert np.mean(declared[1 / 3]) == pytest.approx(LEVEL, abs=0.025)
