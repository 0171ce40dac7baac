import collections
import dataclasses

import numpy as np
import pytest

from suites.execute import sweep, tuning
from suites.store.records import Record
from suites.store.results import Results
from tests.suites.toys import communities, plan

pytestmark = pytest.mark.needs("optuna")


def tuned(specs, trials, score):
    """The tuned specs and the tried ones, where `score(settings)` stands in for training."""
    tried = []

    def run(some):
        tried.extend(some)
        return [Record(spec.trial_id, spec.plain(), **score(spec.settings)) for spec in some]

    return tuning.tuned(specs, trials, run), tried


def by_dropout(settings):
    metrics = {"validation_accuracy": settings.dropout, "test_accuracy": -settings.dropout}
    return {"status": "ok", "metrics": metrics}


def test_each_model_and_split_gets_the_same_trials_and_keeps_its_best():
    asked = {"models": "gcn,gat,conv,svm", "seeds": 2, "splits": 2, "controls": True}
    specs = plan(communities(), **asked).specs
    best, tried = tuned(specs, 5, by_dropout)
    counts = collections.Counter((spec.model, spec.split) for spec in tried)
    assert counts == {(model, split): 5 for model in ("gcn", "gat") for split in (0, 1)}
    assert {(spec.test, spec.control) for spec in tried} == {(False, "")}
    for before, after in zip(specs, best, strict=True):
        own = [s.settings for s in tried if (s.model, s.split) == (before.model, before.split)]
        expected = max(own, key=lambda settings: settings.dropout, default=before.settings)
        assert after == dataclasses.replace(before, settings=expected)


def test_the_search_begins_at_the_recipe():
    specs = plan(communities(), models="gcn").specs
    assert tuned(specs, 1, by_dropout)[0] == specs


def test_two_classes_are_tuned_on_auc_and_a_failed_trial_never_wins():
    def score(settings):
        metrics = {"validation_auc": settings.dropout, "validation_accuracy": -settings.dropout}
        return {"status": "diverged" if settings.dropout > 0.5 else "ok", "metrics": metrics}

    (best,), tried = tuned(plan(communities(), models="gcn", dropout=0).specs, 12, score)
    rates = [spec.settings.dropout for spec in tried]
    assert best.settings.dropout == max(rate for rate in rates if rate <= 0.5) < max(rates)


def test_a_refit_waits_until_the_search_is_over():
    specs = plan(communities(), models="gcn", refit=True, keep="last").specs
    (best,), tried = tuned(specs, 2, by_dropout)
    assert best.settings.refit
    assert not any(spec.settings.refit for spec in tried)


def test_the_tuner_cannot_see_test_labels(tmp_path):
    data = communities(signal=2.0, splits=1)
    labels, test = data.labels.copy(), data.split(0).test
    labels[test] = (labels[test] + 1) % 3

    def run(data, folder):
        made = plan(data, models="gcn", tune=4, epochs=10)
        (record,) = sweep.Sweep(made, Results(folder)).run()
        studies = Results(folder / "tuning")
        tried = [studies.load(trial) for trial in studies.trial_ids()]
        assert len(tried) == 4
        assert not any({"test_accuracy", "test_loss"} & set(one.metrics) for one in tried)
        return record, sorted(one.metrics["validation_loss"] for one in tried)

    honest, losses = run(data, tmp_path / "honest")
    wrong, other_losses = run(dataclasses.replace(data, labels=labels), tmp_path / "wrong")
    np.testing.assert_array_equal(losses, other_losses)
    assert (honest.spec.settings, honest.curves) == (wrong.spec.settings, wrong.curves)
    assert honest.metrics["test_accuracy"] > 0.8 > 0.2 > wrong.metrics["test_accuracy"]
