import dataclasses

import pytest
import torch

from suites.config.recipes import Recipe
from suites.data import catalogue, generated
from suites.data.catalogue import DATASETS
from suites.networks import parts
from suites.plan import suite_lookup
from suites.store.manifests import Published
from suites.train.setup import Setup
from tests.suites.toys import communities, images, plan

OF_GRAPHS = ("graphs", "molecules", "molhiv", "zinc", "peptides-func")
SUITES = {
    source.suite: source.protocol for source in reversed(DATASETS.values()) if source.protocol
}
LAYER_OPTIONS = dict.fromkeys(("terms", "hops", "kernel_size"))


@pytest.fixture
def suite(monkeypatch):
    """Plans a built-in suite, with a toy in place of each data set."""

    def planned(name, **asked):
        toy = images() if name in ("digits", "mnist", "20news") else communities(splits=10)
        toy = generated.compounds("toy", None, 20) if name in OF_GRAPHS else toy
        if name == "peptides-func":
            toy = dataclasses.replace(
                toy, target="labels", labels=1.0 * (toy.labels > toy.labels.mean())
            )
        monkeypatch.setattr(catalogue, "load", lambda name, _: dataclasses.replace(toy, name=name))
        return plan(suite=name, **asked)

    return planned


@pytest.mark.parametrize("name", SUITES)
def test_every_row_of_every_suite_can_be_built(suite, name):
    planned = suite(name, datasets=catalogue.suites()[name][:1], splits=1)
    assert [spec.model for spec in planned.specs] == list(SUITES[name].models)
    assert {spec.model for spec in planned.specs if spec.skip_reason} <= {"conv", "forest"}


@pytest.mark.parametrize("name", ["molhiv", "zinc", "peptides-func"])
def test_the_long_recipes_give_every_row_the_same_encoding(suite, name):
    planned = suite(name, recipe="tuned")
    assert {spec.settings.data.encoding for spec in planned.specs} == {"rwse"}
    assert {spec.model for spec in planned.specs if spec.skip_reason} <= {"forest"}
    assert not planned.selections


def test_the_deep_graph_networks_of_mnist_share_a_start_that_keeps_their_maps_alive(suite):
    starts = {spec.model: spec.settings.network.start for spec in suite("mnist").specs}
    deep = ("chebnet", "spline", "nonparametric", "gcn", "gat", "tagcn")
    assert {starts.pop(model) for model in deep} == {"glorot"}
    assert set(starts.values()) == {"normal"}


@pytest.mark.parametrize("name", ["citation", "semi-supervised", "heterophilous"])
def test_matched_models_differ_only_in_their_layer(suite, name):
    planned = suite(
        name, datasets=catalogue.suites()[name][:1], recipe="matched", seeds=2, splits=2
    )
    specs = [spec for spec in planned.specs if not spec.skip_reason]
    assert len({spec.settings.changed(LAYER_OPTIONS) for spec in specs}) == 1
    for model in {spec.model for spec in specs}:
        repeats = [(spec.split, spec.seed) for spec in specs if spec.model == model]
        assert repeats == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_the_paper_recipe_is_each_models_own(suite):
    planned = suite("citation", models="gcn,gat,sgc")
    recipes = {(spec.dataset, spec.model): spec.settings for spec in planned.specs}
    gcn, gat = recipes["cora", "gcn"], recipes["cora", "gat"]
    assert (gcn["width"], gcn["bias"], gcn["decay_on"], gcn["input_dropout"]) == (
        16,
        False,
        "first",
        0.5,
    )
    assert (gat["width"], gat["heads"], gat["rate"], gat["patience"]) == (64, 8, 0.005, 100)
    assert (recipes["cora", "sgc"].training.epochs, recipes["citeseer", "sgc"].training.epochs) == (
        100,
        150,
    )
    assert planned.summaries["citeseer"].published["gcn"] == [
        Published(70.3, "Kipf and Welling 2017")
    ]


def test_settings_override_every_recipe(suite):
    planned = suite("citation", models="gat,sgc", recipe="paper,matched", epochs=7)
    assert {spec.settings.training.epochs for spec in planned.specs} == {7}


def test_a_run_without_test_scores_holds_its_validation_rows_out(suite):
    assert suite("20news", models="softmax").specs[0].settings.training.refit
    assert not suite("20news", models="softmax", test=False).specs[0].settings.training.refit


def test_a_data_set_names_its_suite_and_repeats_count_once(suite):
    planned = suite("", datasets="Cora,cora", models="GCN,gcn", recipe="paper,paper")
    assert (planned.experiment.suite, len(planned.specs)) == ("citation", 1)


def test_lists_are_swept_and_label_the_recipe():
    specs = plan(communities(), models="gcn,gat", width=[4, 8], gat={"heads": [1, 2]}).specs
    assert [(spec.model, spec.recipe_label) for spec in specs] == [
        ("gcn", "paper width=4"),
        ("gcn", "paper width=8"),
        *(("gat", f"paper width={w} heads={h}") for w in (4, 8) for h in (1, 2)),
    ]
    assert [spec.settings.network.width for spec in specs] == [4, 8, 4, 4, 8, 8]


@pytest.mark.parametrize(
    ("data", "settings"),
    [(communities(), {}), (communities(), {"residual": True}), (images(), {})],
    ids=["stack", "residual", "signals"],
)
def test_a_budget_gives_the_nearest_width(data, settings):
    budget = 20_000
    planned = plan(data, models="fc,chebnet,gcn,gat,tagcn,learned", budget=budget, **settings)
    for spec in planned.specs:
        assert not spec.skip_reason
        width, step = spec.settings.network.width, 4 if spec.model == "gat" else 1
        nearby = (spec.changed({"width": width + shift}) for shift in (0, -step, step))
        sizes = [parts.count(Setup(other, data).network()) for other in nearby]
        chosen, *around = (abs(size - budget) for size in sizes)
        assert chosen <= min(0.05 * budget, *around)


@pytest.mark.parametrize(
    ("data", "asked", "reason"),
    [
        (communities(), {"budget": 5}, "5% of 5 parameters: the nearest is 13, at width 1"),
        (communities(), {"budget": 999, "depth": 1}, "the nearest is 21"),
        (images(), {"budget": 999, "network": "GC4"}, "GC4 fixes its own"),
    ],
)
def test_a_budget_that_cannot_be_met_says_so(data, asked, reason):
    (spec,) = plan(data, models="gcn", seeds=3, **asked).specs
    assert reason in spec.skip_reason


def test_controls_go_to_the_models_that_use_the_graph():
    specs = plan(communities(), models="fc,conv,gcn", controls=True, budget=2000).specs
    controls = ["", "no-edges", "rewired", "shuffled"]
    expected = [("fc", ""), ("conv", ""), *(("gcn", control) for control in controls)]
    assert [(spec.model, spec.control) for spec in specs] == expected
    assert len({spec.settings for spec in specs[2:]}) == 1


def test_planning_leaves_the_random_generator_alone():
    before = torch.get_rng_state()
    plan(communities(), models="gcn", controls=True, budget=2000, implementation="pyg")
    assert torch.equal(torch.get_rng_state(), before)


def test_a_trial_id_follows_all_that_affects_the_result():
    data = communities()
    relabelled = dataclasses.replace(data, labels=data.labels[::-1].copy())

    def trial_id(data=data, **asked):
        return plan(data, models="gcn", **asked).specs[0].trial_id

    assert trial_id() == trial_id(communities(), seeds=3, rate=Recipe().training.rate)
    others = [trial_id(relabelled), trial_id(threads=2), trial_id(rate=1), trial_id(test=False)]
    assert len({trial_id(), *others}) == 5


def test_too_many_trials_are_refused_with_their_controls(monkeypatch):
    monkeypatch.setattr(suite_lookup, "MAX_TRIALS", 10)
    with pytest.raises(ValueError, match="trials: split it up"):
        plan(communities(), models="gcn", seeds=3, controls=True)
