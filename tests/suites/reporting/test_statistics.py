import numpy as np
import pytest
from scipy import stats

from suites.reporting import statistics
from suites.reporting.statistics import LEVEL, Design, Estimate, difference, estimate, holm

A, B = [81.0, 82.5, 80.2, 81.9, 83.0], [80.1, 82.0, 80.4, 80.7, 81.6]


def by_seed(scores):
    return {(0, seed): score for seed, score in enumerate(scores)}


def by_split(scores):
    return {(split, 0): score for split, score in enumerate(scores)}


def test_an_interval_over_seeds_is_scipys():
    found = estimate(by_seed(A), Design())
    ends = found.mean - found.margin, found.mean + found.margin
    assert ends == pytest.approx(tuple(stats.ttest_1samp(A, 0).confidence_interval()))
    assert (found.sd, found.count) == (pytest.approx(stats.tstd(A)), 5)


def test_a_difference_is_scipys_paired_test():
    found, expected = difference(by_seed(A), by_seed(B), Design()), stats.ttest_rel(A, B)
    assert found.p == pytest.approx(expected.pvalue)
    assert found.mean + found.margin == pytest.approx(expected.confidence_interval().high)


def test_pairs_are_matched_by_key_and_not_by_position():
    found = difference({(0, 0): 1, (0, 1): 5, (0, 2): 9}, {(0, 2): 7, (0, 1): 4}, Design())
    assert (found.mean, found.count) == (1.5, 2)
    assert difference({(0, 0): 1}, {(0, 1): 1}, Design()) is None


def test_overlapping_splits_widen_the_interval_as_nadeau_and_bengio_say():
    plain = difference(by_split(A), by_split(B), Design(True))
    corrected = difference(by_split(A), by_split(B), Design(True, overlap=0.25))
    assert corrected.margin / plain.margin == pytest.approx(((1 / 5 + 0.25) / (1 / 5)) ** 0.5)


def test_more_seeds_on_the_same_splits_are_not_more_samples():
    repeated = {(split, seed): score for split, score in enumerate(A) for seed in range(8)}
    assert estimate(repeated, Design(True, 0.25)) == estimate(by_split(A), Design(True, 0.25))


def test_one_score_has_no_interval():
    assert estimate(by_seed([80.0]), Design()) == Estimate(80.0, 1)


def test_equal_scores_are_no_difference():
    assert difference(by_seed(A), by_seed(A), Design()).p == 1


def test_seeds_that_agree_by_one_row_prove_nothing():
    found = difference(by_seed([80.1] * 2), by_seed([80.0] * 2), Design(step=0.1))
    assert found.p > LEVEL


def test_holm_steps_down_and_passes_over_what_has_no_test():
    family = [Estimate(0, 3, p=p) for p in (0.04, None, 0.01, 0.03)]
    assert holm(family) == [pytest.approx(0.06), None, pytest.approx(0.03), pytest.approx(0.06)]
    assert holm([Estimate(0, 1)]) == [None]


def test_intervals_cover_the_truth_as_often_as_stated():
    draws = np.random.default_rng(0).normal(80, 1, (1500, 3))
    found = [statistics.estimate(by_seed(scores), Design()) for scores in draws]
    covered = np.mean([abs(one.mean - 80) <= one.margin for one in found])
    assert covered == pytest.approx(1 - LEVEL, abs=0.015)
