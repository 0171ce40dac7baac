import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from suites.config.experiments import Experiment
from suites.data.dataset import Dataset
from suites.plan import planner
from suites.train.trial import run_trial
from unified import Graph

WORDS, CLASSES = 12, 3


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize(
    ("model", "expected"),
    [("svm", LinearSVC(random_state=0)), ("naive_bayes", MultinomialNB(alpha=0.01))],
)
def test_a_classical_row_scores_as_scikit_learn_does(model, expected, refit):
    labels = np.arange(300) % CLASSES
    counts = np.random.default_rng(0).poisson(1 + (np.arange(WORDS) % CLASSES == labels[:, None]))
    x = sp.csr_array(counts, dtype=np.float32)
    data = Dataset("posts", "signal", Graph.grid(1, WORDS), x, labels, tuple("abc"))
    asked = {"models": model, "seeds": 3, "controls": True, "refit": refit, "keep": "last"}
    (spec,) = planner.plan(Experiment().changed(asked), data).specs
    metrics = run_trial(spec, data).record.metrics

    train, validation, test = data.split(0)
    rows = np.union1d(train, validation) if refit else train
    expected.fit(counts[rows], labels[rows])
    assert metrics["test_accuracy"] == expected.score(counts[test], labels[test])
    assert ("validation_accuracy" in metrics) != refit
    assert metrics["parameters"] == CLASSES * (WORDS + 1)
