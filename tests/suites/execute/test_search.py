"""Successive halving, over architectures for `--search` and over three settings for `--tune`."""

import collections
import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pytest

from suites.config.spaces import TUNED
from suites.execute import search, sweep
from suites.plan import candidates
from suites.store.manifests import Origin
from suites.store.records import Record
from suites.store.results import Results
from tests.suites import toys
from tests.suites.toys import communities, plan

pytestmark = pytest.mark.usefixtures("untimed", "unchecked")

SMALL = {"depth": "1..2", "width": [8, 16]}


def halved(specs, entrants, score):
    """Return the chosen specs and each round's, where `score(settings)` stands in for training."""
    rounds = []

    def run(trials):
        rounds.append(trials)
        return [Record(spec.trial_id, spec, **score(spec.settings)) for spec in trials]

    return search.selected(specs, entrants, run), rounds


def architectures(planned, spec):
    return planned.selections[spec].candidates if spec in planned.selections else []


def searched(planned, score):
    return halved(planned.specs, [architectures(planned, spec) for spec in planned.specs], score)


def tuned(planned, score):
    keys = {spec: selection.tuned_keys for spec, selection in planned.selections.items()}
    count = planned.experiment.tune
    entrants = [candidates.for_tuning(spec, keys.get(spec, {}), count) for spec in planned.specs]
    return halved(planned.specs, entrants, score)


def by_dropout(settings):
    metrics = {"validation_accuracy": settings["dropout"], "test_accuracy": -settings["dropout"]}
    return {"status": "ok", "metrics": metrics}


def test_each_model_and_split_gets_the_same_effort_and_poor_trials_are_pruned():
    asked = {"models": "gcn,gat,conv,svm", "seeds": 2, "splits": 2, "controls": True}
    planned = plan(communities(), search=12, epochs=900, ranges=SMALL, **asked)
    best, rounds = searched(planned, by_dropout)
    for trials, count, epochs in zip(rounds, (11, 4, 3), (100, 300, 900), strict=True):
        counts = collections.Counter((spec.model, spec.split) for spec in trials)
        assert counts == dict.fromkeys(itertools.product(("gcn", "gat"), (0, 1)), count)
        assert {(s.settings["epochs"], s.test, s.control, s.seed) for s in trials} == {
            (epochs, False, "", 0)
        }
    for before, after in zip(planned.specs, best, strict=True):
        tried = [spec.settings for spec in architectures(planned, before) or [before]]
        expected = max(tried, key=lambda settings: settings["dropout"])
        assert after == dataclasses.replace(before, settings=expected)


def test_the_recipes_own_network_is_never_pruned():
    def slow_start(settings):
        late = settings["block"] == "plain" and settings["epochs"] == 900
        return {"status": "ok", "metrics": {"validation_accuracy": 1 if late else settings["rate"]}}

    planned = plan(communities(), models="gcn", search=8, epochs=900, ranges=SMALL)
    assert searched(planned, slow_start)[0] == planned.specs


def test_a_trial_that_stopped_early_is_not_trained_again_and_a_failed_one_never_wins():
    def score(settings):
        metrics = {"validation_accuracy": settings["dropout"], "epochs": 5}
        return {"status": "diverged" if settings["dropout"] > 0.6 else "ok", "metrics": metrics}

    planned = plan(communities(), models="gcn", search=12, epochs=900, ranges=SMALL)
    (best,), rounds = searched(planned, score)
    assert list(map(len, rounds)) == [11, 0, 1]
    assert 0.55 < best.settings["dropout"] <= 0.6


def test_where_every_finalist_diverges_the_best_pruned_candidate_that_does_not_wins():
    def score(settings):
        late = settings["epochs"] == 900 and (
            settings["dropout"] > 0.3 or settings["block"] == "plain"
        )
        return by_dropout(settings) | {"status": "diverged" if late else "ok"}

    planned = plan(communities(), models="gcn", search=12, epochs=900, ranges=SMALL)
    (best,), _ = searched(planned, score)
    rates = [spec.settings["dropout"] for spec in architectures(planned, planned.specs[0])[1:]]
    assert best.settings["dropout"] == max(rate for rate in rates if rate <= 0.3)


def test_tuning_gives_each_model_and_split_the_same_trials_and_keeps_its_best():
    asked = {"models": "gcn,gat,conv,svm", "seeds": 2, "splits": 2, "controls": True}
    planned = plan(communities(), tune=5, **asked)
    best, rounds = tuned(planned, by_dropout)
    tried = collections.defaultdict(set)
    for spec in itertools.chain(*rounds):
        assert (spec.test, spec.control) == (False, "")
        tried[spec.model, spec.split].add(tuple(spec.settings[key] for key in TUNED))
    assert tried.keys() == set(itertools.product(("gcn", "gat"), (0, 1)))
    assert {len(points) for points in tried.values()} == {5}
    for before, after in zip(planned.specs, best, strict=True):
        point = max(tried[before.model, before.split], key=lambda point: point[-1], default=())
        assert after == before.changed(dict(zip(TUNED, point, strict=False)))


def test_tuning_begins_at_the_recipe():
    planned = plan(communities(), models="gcn", tune=1)
    assert tuned(planned, by_dropout)[0] == planned.specs


@pytest.mark.parametrize(("metric", "pick"), [("", max), ("accuracy", min)])
def test_two_classes_are_tuned_on_auc_or_the_metric_and_a_failed_trial_never_wins(metric, pick):
    def score(settings):
        metrics = {
            "validation_auc": settings["dropout"],
            "validation_accuracy": -settings["dropout"],
        }
        return {"status": "diverged" if settings["dropout"] > 0.5 else "ok", "metrics": metrics}

    planned = plan(communities(classes=2), models="gcn", tune=12, dropout=0.3, metric=metric)
    (best,), rounds = tuned(planned, score)
    rates = [spec.settings["dropout"] for spec in itertools.chain(*rounds)]
    assert best.settings["dropout"] == pick(rate for rate in rates if rate <= 0.5) < max(rates)


def test_a_refit_waits_until_the_search_is_over():
    planned = plan(communities(), models="gcn", tune=2, refit=True, keep="last")
    (best,), rounds = tuned(planned, by_dropout)
    assert best.settings["refit"]
    assert not any(spec.settings["refit"] for spec in itertools.chain(*rounds))


@pytest.mark.parametrize(
    ("name", "asked"), [("search", {"search": 4, "ranges": SMALL}), ("tuning", {"tune": 4})]
)
def test_a_search_cannot_see_test_labels_and_a_rerun_trains_nothing(tmp_path, name, asked):
    data = communities(signal=2.0, splits=1)
    labels, test = data.labels.copy(), data.split(0).test
    labels[test] = (labels[test] + 1) % 3

    def run(data, folder):
        (record,) = sweep.Sweep(plan(data, models="gcn", epochs=30, **asked), Results(folder)).run()
        trials = list(Results(folder / name).records())
        assert len(trials) == 5  # three short ones, then the best of them and the recipe's own
        assert not any({"test_accuracy", "test_loss"} & set(trial.metrics) for trial in trials)
        return record, trials

    def losses(trials):
        return sorted(trial.metrics["validation_loss"] for trial in trials)

    honest, honest_trials = run(data, tmp_path / "honest")
    wrong, wrong_trials = run(dataclasses.replace(data, labels=labels), tmp_path / "wrong")
    np.testing.assert_array_equal(losses(honest_trials), losses(wrong_trials))
    assert (honest.spec.settings, honest.curves) == (wrong.spec.settings, wrong.curves)
    assert honest.metrics["test_accuracy"] > 0.8 > 0.2 > wrong.metrics["test_accuracy"]
    assert run(data, tmp_path / "honest") == (honest, honest_trials)


@pytest.mark.parametrize("dataset", ["warmth", "waves", "colourings", "friends"])
def test_the_command_searches_every_task(scratch, dataset):
    ranges = ["--range", "depth=1..2", "--range", "width=[4,8]"]
    table = toys.run("--datasets", dataset, "--models", "sage", "--search", "3", *ranges)
    manifest = Results(Path("out")).manifest()
    assert list(table.status) == ["ok"]
    assert manifest.datasets[dataset].origins == {
        "paper": {"sage": Origin("a search of 3 trials", True)}
    }
    assert {"depth", "rate"} <= set(manifest.searched)
