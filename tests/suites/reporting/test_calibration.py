"""On simulated models, the verdicts are wrong no more often than the stated level."""

import dataclasses

import numpy as np
import pytest

from reports.statistics import simulate
from suites.reporting import statistics
from suites.reporting.comparison import compare
from suites.reporting.statistics import LEVEL, Design, difference
from tests.suites.reporting.made_up import manifest, trial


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
    found = simulate.rates(models, repeats, case, experiments)
    assert max(1 - found.kept, 1 - found.covered, found.apart) <= allowed(experiments)


def test_a_model_that_is_five_points_behind_is_mostly_ruled_out():
    assert simulate.power(5, (1, 3), 5, 100) > 0.75
    assert simulate.power(17, (1, 10), 5, 30) > 0.95


def test_the_seeds_alone_would_tell_equal_models_apart():
    random, design = np.random.default_rng(0), Design(step=0.25, rows=simulate.ROWS)
    drawn = [simulate.trials(np.full(2, 0.85), np.zeros(2), (1, 10), random) for _ in range(200)]
    by_seeds = np.mean([difference(a.scores, b.scores, design).p < LEVEL for a, b in drawn])
    with_rows = np.mean([statistics.against_best(both, design)[1].min() < 0 for both in drawn])
    assert by_seeds > 0.3
    assert with_rows <= allowed(200)


def share_declared(scores, scored_rows=1000):
    """Of these experiments [experiment, model, seed] without predictions, those with a verdict."""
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
        declared.append(len(compare(records, asked)[0].best) < models)
    return np.mean(declared)


@pytest.mark.parametrize(("models", "seeds", "experiments"), [(2, 3, 1000), (5, 10, 400)])
def test_without_predictions_equal_models_rarely_have_a_winner(models, seeds, experiments):
    random = np.random.default_rng(0)
    luck = random.normal(0, 0.01, (experiments, 1, seeds))
    scores = 0.8 + luck + random.normal(0, 0.01, (experiments, models, seeds))
    assert 2 * LEVEL - allowed(experiments) <= share_declared(scores) <= allowed(experiments)


def test_scores_that_move_in_whole_rows_do_not_inflate_the_rate():
    right = np.random.default_rng(0).normal(350, 0.8, (400, 4, 3)).round()
    assert share_declared(right / 360, scored_rows=360) <= LEVEL


def test_without_predictions_a_real_difference_is_found():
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
