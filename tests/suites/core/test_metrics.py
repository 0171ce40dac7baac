import numpy as np
import pytest
import torch
from scipy.stats import rankdata
from sklearn import metrics as reference

from suites.core.metrics import HITS_AT, METRICS, merit

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(2, size=200)
MARGIN = (RANDOM.normal(size=200) + LABELS).round()  # with ties
TWO = np.stack([np.zeros(200), MARGIN], 1)
MANY, NUMBERS = RANDOM.normal(size=(200, 5)), RANDOM.normal(size=(200, 5))
NEGATIVE, POSITIVE = MARGIN[LABELS == 0], MARGIN[LABELS == 1]
# Of links, the edges come first.
PAIRS = np.r_[POSITIVE, NEGATIVE][:, None], np.sort(LABELS)[::-1, None] * 1.0
CASES = {
    "auc": (TWO, LABELS, reference.roc_auc_score(LABELS, MARGIN)),
    "ap": (TWO, LABELS, reference.average_precision_score(LABELS, MARGIN)),
    "accuracy": (MANY, LABELS, reference.accuracy_score(LABELS, MANY.argmax(1))),
    "balanced_accuracy": (TWO, LABELS, reference.balanced_accuracy_score(LABELS, MARGIN > 0)),
    "skill": (TWO, LABELS, reference.balanced_accuracy_score(LABELS, MARGIN > 0, adjusted=True)),
    "rmse": (MANY, NUMBERS, reference.root_mean_squared_error(NUMBERS, MANY)),
    "mae": (MANY, NUMBERS, reference.mean_absolute_error(NUMBERS, MANY)),
    "mrr": (*PAIRS, np.mean([1 / rankdata(-np.r_[margin, NEGATIVE])[0] for margin in POSITIVE])),
    **{
        f"hits_at_{k}": (*PAIRS, np.mean(np.sort(np.r_[NEGATIVE, [-np.inf] * k])[-k] < POSITIVE))
        for k in HITS_AT
    },
}


@pytest.mark.parametrize("name", METRICS)
def test_each_is_scikit_learns_or_scipys(name):
    outputs, target, expected = CASES[name]
    score = METRICS[name].score(torch.tensor(outputs), torch.tensor(target))
    assert float(score) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", ["auc", "ap"])
def test_a_ranking_without_positives_has_no_score(name):
    assert METRICS[name].score(torch.tensor(TWO), torch.zeros(200, dtype=torch.long)).isnan()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", METRICS)
def test_one_output_that_is_not_finite_leaves_no_score(name, value):
    outputs, target, _ = CASES[name]
    outputs = torch.tensor(outputs)
    outputs[LABELS.argmax(), -1] = value
    assert METRICS[name].score(outputs, torch.tensor(target)).isnan()


def test_a_class_may_be_ruled_out_with_minus_infinity():
    outputs = torch.tensor([[1.0, 0, -np.inf], [0, 1, -np.inf]])
    assert METRICS["accuracy"].score(outputs, torch.tensor([0, 2])) == 0.5


def test_a_tie_is_never_a_hit():
    outputs, target = torch.full((5, 1), 0.5), torch.tensor([[1.0], [0], [0], [0], [0]])
    scores = {name: float(METRICS[name].score(outputs, target)) for name in ("mrr", "auc", "ap")}
    assert scores == pytest.approx({"mrr": 1 / 3, "auc": 0.5, "ap": 0.2})


@pytest.mark.parametrize(
    ("name", "peer"), [("auc", reference.roc_auc_score), ("ap", reference.average_precision_score)]
)
def test_several_labels_are_averaged_over_those_with_both_values_and_without_the_gaps(name, peer):
    truth = np.where(np.random.default_rng(1).random((200, 5)) < 0.3, np.nan, NUMBERS > 0)
    truth[:, 3], truth[:, 4] = 1, np.nan
    known = ~np.isnan(truth)
    expected = np.mean([peer(truth[known[:, k], k], MANY[known[:, k], k]) for k in range(3)])
    assert METRICS[name].score(torch.tensor(MANY), torch.tensor(truth)) == pytest.approx(expected)


def test_merit_follows_the_ranking_metric_and_its_direction():
    scores = {"validation_accuracy": 0.9, "validation_auc": 0.7}
    assert (merit(scores, "auc"), merit(scores, "accuracy")) == (0.7, 0.9)
    low, high = {"validation_rmse": 1.0}, {"validation_rmse": 2.0}
    assert merit(low, "rmse") > merit(high, "rmse") > merit({}, "rmse")


def test_where_the_ranking_metric_is_undefined_another_score_or_the_loss_stands_in():
    assert merit({"validation_accuracy": 0.9, "validation_loss": 0.3}, "auc") == 0.9
    assert merit({"validation_loss": 0.3}, "auc") == -0.3


def jackknife_shifts(name, outputs, target, strata):
    """Return how far each row moves the score when it is left out, scaled as the jackknife does.

    The squares sum to the jackknife's variance, where each stratum is a sample of a fixed size.
    """
    outputs, target, rows = torch.tensor(outputs), torch.tensor(target), np.arange(len(target))
    score = METRICS[name].score
    without = np.array([float(score(outputs[rows != row], target[rows != row])) for row in rows])
    shifts = np.empty(len(rows))
    for stratum in np.unique(strata):
        members = strata == stratum
        size = members.sum()
        shifts[members] = np.sqrt((size - 1) / size) * (without[members].mean() - without[members])
    return shifts


@pytest.mark.parametrize("columns", [1, 3])
def test_the_influence_on_the_mae_is_the_jackknifes(columns):
    outputs, target = MANY[:, :columns], NUMBERS[:, :columns]
    shifts = METRICS["mae"].influence({"outputs": outputs, "target": target})
    expected = jackknife_shifts("mae", outputs, target, np.zeros(200))
    np.testing.assert_allclose(shifts, expected, atol=1e-12)


def test_a_row_moves_the_mae_only_of_the_outputs_that_it_has():
    outputs, target = MANY[:, :3], NUMBERS[:, :3].copy()
    target[::4, 0] = target[::3, 1] = target[:, 2] = np.nan
    shifts = METRICS["mae"].influence({"outputs": outputs, "target": target})
    assert not shifts[::12].any()
    # The jackknife's scale counts all the rows, and ours those of each output.
    expected = jackknife_shifts("mae", outputs, target, np.zeros(200))
    np.testing.assert_allclose(shifts, expected, atol=2e-3 * abs(expected).max())


def test_the_influence_on_the_balanced_accuracy_is_the_jackknifes_within_each_class():
    """The classes are of very unequal size, and two that are predicted never occur."""
    target = np.repeat([0, 1, 3], [150, 40, 10])
    outputs = MANY + np.eye(5)[target]
    arrays = {"predicted": outputs.argmax(1), "target": target}
    expected = jackknife_shifts("balanced_accuracy", outputs, target, target)
    np.testing.assert_allclose(METRICS["balanced_accuracy"].influence(arrays), expected, atol=1e-12)
