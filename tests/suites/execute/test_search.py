import collections
import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pytest

from suites.config import experiments, spaces
from suites.config.experiments import Experiment
from suites.execute import search, sweep
from suites.models import registry
from suites.networks import parts
from suites.plan import specs
from suites.store.records import Record
from suites.store.results import Results
from suites.train.setup import Setup
from tests.suites import toys
from tests.suites.toys import communities, plan

SMALL = {"depth": "1..2", "width": [8, 16]}


def searched(made, score):
    """The chosen specs and each round's, where `score(settings)` stands in for training."""
    rounds = []

    def run(some):
        rounds.append(some)
        return [Record(spec.trial_id, spec.plain(), **score(spec.settings)) for spec in some]

    return search.searched(made.specs, made.candidates, run), rounds


def by_dropout(settings):
    metrics = {"validation_accuracy": settings.dropout, "test_accuracy": -settings.dropout}
    return {"status": "ok", "metrics": metrics}


def candidates(data=None, **asked):
    made = plan(data or communities(), **{"models": "gcn", "search": 13, **asked})
    return made.candidates[made.specs[0]]


def test_each_model_and_split_gets_the_same_effort_and_poor_trials_are_pruned():
    asked = {"models": "gcn,gat,conv,svm", "seeds": 2, "splits": 2, "controls": True}
    made = plan(communities(), search=12, epochs=900, ranges=SMALL, **asked)
    best, rounds = searched(made, by_dropout)
    for some, count, epochs in zip(rounds, (11, 4, 3), (100, 300, 900), strict=True):
        counts = collections.Counter((spec.model, spec.split) for spec in some)
        assert counts == dict.fromkeys(itertools.product(("gcn", "gat"), (0, 1)), count)
        assert {(s.settings.epochs, s.test, s.control, s.seed) for s in some} == {
            (epochs, False, "", 0)
        }
    for before, after in zip(made.specs, best, strict=True):
        own = [one.settings for one in made.candidates.get(before, [before])]
        expected = max(own, key=lambda settings: settings.dropout)
        assert after == dataclasses.replace(before, settings=expected)


def test_the_recipes_own_network_is_never_pruned():
    def slow_start(settings):
        late = settings.block == "plain" and settings.epochs == 900
        return {"status": "ok", "metrics": {"validation_accuracy": 1 if late else settings.rate}}

    made = plan(communities(), models="gcn", search=8, epochs=900, ranges=SMALL)
    assert searched(made, slow_start)[0] == made.specs


def test_a_trial_that_stopped_early_is_not_trained_again_and_a_failed_one_never_wins():
    def score(settings):
        metrics = {"validation_accuracy": settings.dropout, "epochs": 5}
        return {"status": "diverged" if settings.dropout > 0.6 else "ok", "metrics": metrics}

    made = plan(communities(), models="gcn", search=12, epochs=900, ranges=SMALL)
    (best,), rounds = searched(made, score)
    assert list(map(len, rounds)) == [11, 0, 1]
    assert 0.55 < best.settings.dropout <= 0.6


def test_where_every_finalist_diverges_the_best_pruned_candidate_that_does_not_wins():
    def score(settings):
        late = settings.epochs == 900 and (settings.dropout > 0.3 or settings.block == "plain")
        return by_dropout(settings) | {"status": "diverged" if late else "ok"}

    made = plan(communities(), models="gcn", search=12, epochs=900, ranges=SMALL)
    (best,), _ = searched(made, score)
    rates = [one.settings.dropout for one in made.candidates[made.specs[0]][1:]]
    assert best.settings.dropout == max(rate for rate in rates if rate <= 0.3)


def test_the_space_has_the_skeleton_and_the_layers_own_options():
    def varied(model, data=None):
        found = [
            dataclasses.asdict(one.settings) | one.options for one in candidates(data, models=model)
        ]
        return {key for key in found[1] if len({one[key] for one in found[1:]}) > 1}

    skeleton = {"depth", "width", "norm", "skip", "dropout", "rate"}
    assert varied("gcn") == skeleton
    assert varied("chebnet") == skeleton | {"terms"}
    assert varied("fagcn") == skeleton | {"eps"}
    assert varied("gcn", toys.images()) == {"depth", "width", "rate"}


@pytest.mark.parametrize("layer", spaces.LAYERS)
def test_each_declared_option_is_one_of_its_layer(layer):
    model = registry.BUILT_IN[layer]
    settings, options = specs.parted(next(spaces.points(spaces.LAYERS[layer])))
    recipe = plan(communities(), models="gcn").specs[0].settings.changed(settings)
    assert not settings.keys() & model.idle(recipe, "vertex", "unified").keys()
    assert options.keys() <= model.kind.keywords.keys()


def test_the_draws_are_those_that_stored_searches_replay():
    first = list(itertools.islice(spaces.points(spaces.SKELETON | {"depth": "1..4"}), 11))
    assert {
        "depth": 2, "width": 256, "norm": "none", "skip": True, "dropout": 0.7, "rate": 0.012,
    } in first  # fmt: skip
    assert candidates(search=5) == candidates(search=13)[:5]


def test_a_users_ranges_replace_and_extend_the_space_and_a_set_key_stays():
    ranges = {"depth": "3..4", "norm": ["batch"], "gat": {"negative_slope": "0.0..0.5"}}
    _, *found = candidates(models="gat", ranges=ranges, width=16)
    assert {(one.settings.depth, one.settings.norm, one.settings.width) for one in found} == {
        (3, "batch", 16), (4, "batch", 16),
    }  # fmt: skip
    slopes = [one.options["negative_slope"] for one in found]
    assert 0 <= min(slopes) < 0.05
    assert 0.45 < max(slopes) <= 0.5


def test_a_range_that_is_not_searched_is_noted():
    asked = {"ranges": {"width": [8], "momentum": "0.1..0.9"}, "width": 4, "search": 2}
    notes = " ".join(plan(communities(), models="gcn", **asked).notes)
    assert "gcn has width set, so its range is not searched" in notes
    assert "momentum does nothing for gcn, so its range is not searched" in notes


@pytest.mark.parametrize("model", ["gcn", "gat", "chebnet"])
def test_the_budget_holds_for_every_candidate(model):
    data = communities()
    found = candidates(data, models=model, budget=20_000, search=8)
    assert len(found) == 8
    assert len({one.settings.depth for one in found}) > 2
    for one in found:
        assert parts.count(Setup(one, data).network()) == pytest.approx(20_000, rel=0.05)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"ranges": {"depth": "4..2"}}, "no lower"),
        ({"ranges": {"depth": "1.5..3"}}, "whole number"),
        ({"ranges": {"depth": 3}}, "a list, or LOW..HIGH"),
        ({"ranges": {"depth": "deep"}}, "a list, or LOW..HIGH"),
        ({"ranges": {"depth": []}}, "empty list"),
        ({"ranges": {"dropout": "0..1"}}, "below 1"),
        ({"ranges": {"dept": [1]}}, "did you mean 'depth'"),
        ({"ranges": {"seeds": [1]}}, "can't have a range"),
        ({"ranges": {"gcn": {"eps": [1]}}}, "unknown key 'eps'"),
        ({"ranges": {"depth": [1]}, "search": 0}, "add --search"),
        ({"search": 10**6}, "the limit is 1,000"),
        ({"against": "gnc"}, "unknown row for --against 'gnc'"),
    ],
)
def test_bad_requests_are_refused_with_their_cause(asked, words):
    with pytest.raises(ValueError, match=words):
        plan(communities(), **{"models": "gcn", "search": 2, **asked})


def test_ranges_come_back_from_an_experiment_file(tmp_path):
    ranges = {"dropout": "0..0.5", "gat": {"heads": [2], "layer": {"dropout": "0.1..0.2"}}}
    asked = Experiment().changed({"search": 3, "against": "gat", "ranges": ranges})
    assert asked.ranges_for("gat") == {
        "dropout": "0.0..0.5", "heads": [2], "layer.dropout": "0.1..0.2",
    }  # fmt: skip
    (tmp_path / "e.toml").write_text(experiments.as_toml(asked))
    assert experiments.read(tmp_path / "e.toml") == asked


def test_the_search_cannot_see_test_labels_and_a_rerun_trains_nothing(tmp_path):
    data = communities(signal=2.0, splits=1)
    labels, test = data.labels.copy(), data.split(0).test
    labels[test] = (labels[test] + 1) % 3

    def run(data, folder):
        made = plan(data, models="gcn", search=4, epochs=30, ranges=SMALL)
        (record,) = sweep.Sweep(made, Results(folder)).run()
        studies = Results(folder / "search")
        tried = [studies.load(trial) for trial in studies.trial_ids()]
        assert not any({"test_accuracy", "test_loss"} & set(one.metrics) for one in tried)
        return record, tried

    honest, tried = run(data, tmp_path / "honest")
    wrong, others = run(dataclasses.replace(data, labels=labels), tmp_path / "wrong")
    np.testing.assert_array_equal(
        *(sorted(one.metrics["validation_loss"] for one in some) for some in (tried, others))
    )
    assert honest.spec.settings == wrong.spec.settings
    assert honest.metrics["test_accuracy"] > 0.8 > 0.2 > wrong.metrics["test_accuracy"]
    assert run(data, tmp_path / "honest") == (honest, tried)


@pytest.mark.parametrize("dataset", ["warmth", "waves", "colourings", "friends"])
def test_the_command_searches_every_task(scratch, dataset):
    ranges = ["--range", "depth=1..2", "--range", "width=[4,8]"]
    table = toys.run("--datasets", dataset, "--models", "sage", "--search", "3", *ranges)
    manifest = Results(Path("out")).manifest()
    assert list(table.status) == ["ok"]
    assert manifest.origins == {dataset: {"paper": {"sage": "a search of 3 trials"}}}
    assert {"depth", "rate"} <= set(manifest.tuned)
