import math

import numpy as np
import pytest
import torch
from sklearn import metrics as reference

from suites.core.metrics import METRICS, merit

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(2, size=200)
MARGIN = (RANDOM.normal(size=200) + LABELS).round()  # with ties
TWO = np.stack([np.zeros(200), MARGIN], 1)
MANY, NUMBERS = RANDOM.normal(size=(200, 5)), RANDOM.normal(size=(200, 5))
CASES = {
    "auc": (TWO, LABELS, reference.roc_auc_score(LABELS, MARGIN)),
    "ap": (TWO, LABELS, reference.average_precision_score(LABELS, MARGIN)),
    "accuracy": (MANY, LABELS, reference.accuracy_score(LABELS, MANY.argmax(1))),
    "rmse": (MANY, NUMBERS, math.sqrt(reference.mean_squared_error(NUMBERS, MANY))),
    "mae": (MANY, NUMBERS, reference.mean_absolute_error(NUMBERS, MANY)),
    "mrr": (MANY, LABELS, reference.label_ranking_average_precision_score(np.eye(5)[LABELS], MANY)),
}


@pytest.mark.parametrize("name", METRICS)
def test_each_is_scikit_learns(name):
    outputs, target, expected = CASES[name]
    found = METRICS[name].score(torch.tensor(outputs), torch.tensor(target))
    assert float(found) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", ["auc", "ap"])
def test_a_ranking_without_positives_has_no_score(name):
    assert METRICS[name].score(torch.tensor(TWO), torch.zeros(200, dtype=torch.long)).isnan()


def test_merit_follows_the_first_metric_and_its_direction():
    assert merit({"validation_accuracy": 0.9, "validation_auc": 0.7}) == 0.7
    assert merit({"validation_rmse": 1.0}) > merit({"validation_rmse": 2.0}) > merit({})
