"""On simulated equal models, a winner is declared about as rarely as the stated level."""

import dataclasses
import gc

import numpy as np
import pytest

from suites.reporting.comparison import compare
from suites.reporting.statistics import LEVEL, Design, difference
from tests.suites.reporting.made_up import manifest, trial


@pytest.fixture(autouse=True)
def _small_heap():
    """statsmodels collects garbage in each call, which walks all that torch has imported."""
    gc.freeze()
    yield
    gc.unfreeze()


def share_declared(scores, scored_rows=1000):
    """Of these experiments [experiment, model, seed], the share with any detected difference."""
    _, models, seeds = scores.shape
    blanks = [trial(f"m{m}", seed=s) for m in range(models) for s in range(seeds)]
    asked, declared = manifest(blanks), []
    for experiment in scores:
        records = [
            dataclasses.replace(
                blank, metrics=blank.metrics | {"test_accuracy": score, "test_rows": scored_rows}
            )
            for blank, score in zip(blanks, experiment.ravel(), strict=True)
        ]
        declared.append(any(pair.detected for pair in compare(records, asked)[0].pairs))
    return np.mean(declared)


@pytest.mark.parametrize(("models", "seeds", "experiments"), [(2, 3, 1000), (5, 10, 400)])
def test_equal_models_rarely_have_a_winner(models, seeds, experiments):
    random = np.random.default_rng(0)
    luck = random.normal(0, 0.01, (experiments, 1, seeds))
    scores = 0.8 + luck + random.normal(0, 0.01, (experiments, models, seeds))
    error = (LEVEL * (1 - LEVEL) / experiments) ** 0.5
    assert share_declared(scores) == pytest.approx(LEVEL, abs=2.5 * error)


def test_scores_that_move_in_whole_rows_do_not_inflate_the_rate():
    right = np.random.default_rng(0).normal(350, 0.8, (400, 4, 3)).round()
    assert share_declared(right / 360, scored_rows=360) <= LEVEL


def test_a_real_difference_is_found():
    scores = np.random.default_rng(0).normal([[0.80], [0.82]], 0.01, (100, 2, 10))
    assert share_declared(scores) > 0.9


def test_overlapping_splits_need_the_correction():
    """Two models are equal in the population, and each split scores a quarter of one sample."""
    random, declared = np.random.default_rng(0), {0: [], 1 / 3: []}
    for _ in range(600):
        right = 100.0 * (random.random((2, 400)) < 0.8)
        tests = [random.permutation(400)[:100] for _ in range(10)]
        a, b = ({(n, 0): model[rows].mean() for n, rows in enumerate(tests)} for model in right)
        for overlap, found in declared.items():
            found.append(difference(a, b, Design(True, overlap, step=1)).p < LEVEL)
    assert np.mean(declared[0]) > 4 * LEVEL
    assert np.mean(declared[1 / 3]) == pytest.approx(LEVEL, abs=0.025)
