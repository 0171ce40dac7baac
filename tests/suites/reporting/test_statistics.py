import itertools

import numpy as np
import pytest
from scipy import stats

from suites.reporting import statistics
from suites.reporting.statistics import LEVEL, Design, Estimate, Sample, estimate

A, B = [81.0, 82.5, 80.2, 81.9, 83.0], [80.1, 82.0, 80.4, 80.7, 81.6]


def by_seed(scores):
    return {(0, seed): score for seed, score in enumerate(scores)}


def by_split(scores):
    return {(split, 0): score for split, score in enumerate(scores)}


def test_an_interval_over_seeds_is_scipys():
    result = estimate(by_seed(A), Design())
    ends = result.mean - result.margin, result.mean + result.margin
    assert ends == pytest.approx(tuple(stats.ttest_1samp(A, 0).confidence_interval()))
    assert (result.sd, result.count) == (pytest.approx(stats.tstd(A)), 5)


def difference(first, second, design):
    """Return the gap of two models whose scores don't depend on the rows, and its margin."""
    gaps = statistics.gaps([Sample(first), Sample(second)], design, LEVEL / 2)
    return gaps.mean[0, 1], gaps.margin[0, 1]


def test_a_difference_over_splits_is_scipys_paired_test():
    mean, margin = difference(by_split(A), by_split(B), Design(True))
    assert mean + margin == pytest.approx(stats.ttest_rel(A, B).confidence_interval().high)


def test_splits_are_matched_by_number_and_not_by_position():
    first, second = {(0, 0): 1, (1, 0): 5, (2, 0): 9}, {(2, 0): 7, (1, 0): 4}
    assert difference(first, second, Design(True))[0] == 1.5


def test_overlapping_splits_widen_the_interval_as_nadeau_and_bengio_say():
    _, plain = difference(by_split(A), by_split(B), Design(True))
    _, corrected = difference(by_split(A), by_split(B), Design(True, overlap=0.25))
    assert corrected / plain == pytest.approx(((1 / 5 + 0.25) / (1 / 5)) ** 0.5)


def test_more_seeds_on_the_same_splits_are_not_more_samples():
    repeated = {(split, seed): score for split, score in enumerate(A) for seed in range(8)}
    assert estimate(repeated, Design(True, 0.25)) == estimate(by_split(A), Design(True, 0.25))


def test_one_score_has_no_interval():
    assert estimate(by_seed([80.0]), Design()) == Estimate(80.0, 1)


def test_seeds_that_agree_by_one_row_prove_nothing():
    mean, margin = difference(by_seed([80.1] * 2), by_seed([80.0] * 2), Design(step=0.1))
    assert margin > mean


@pytest.mark.parametrize(("models", "datasets"), [(2, 4), (2, 5), (2, 9), (3, 3), (3, 5), (4, 3)])
def test_ranks_tell_equal_models_apart_no_more_often_than_the_level(models, datasets):
    orders = list(itertools.permutations(range(1, models + 1)))
    outcomes = np.array(list(itertools.product(orders, repeat=datasets)))
    ranges = np.ptp(outcomes.mean(1), axis=1)
    critical = statistics.critical_difference(outcomes[0])
    assert np.mean(ranges > critical + 1e-9) <= LEVEL
    assert np.mean(ranges > critical - 1e-9) > 0.9 * LEVEL


def test_intervals_cover_the_truth_as_often_as_stated():
    draws = np.random.default_rng(0).normal(80, 1, (1500, 3))
    results = [estimate(by_seed(scores), Design()) for scores in draws]
    covered = np.mean([abs(result.mean - 80) <= result.margin for result in results])
    assert covered == pytest.approx(1 - LEVEL, abs=0.015)
