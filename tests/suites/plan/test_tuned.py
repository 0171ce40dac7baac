import dataclasses

import pytest
import scipy.sparse as sp

import suites
from suites.config.protocols import tuned
from suites.config.suite import Tuned
from suites.data import catalogue
from suites.train.setup import Setup
from tests.suites.toys import communities, images, plan, pyg_data


def origins(result):
    (summary,) = result.summaries.values()
    return {model: origin.text for model, origin in summary.origins["tuned"].items()}


@pytest.fixture
def planned(monkeypatch):
    """Plans the tuned recipe for a built-in data set, with small data in its place."""

    def plan_tuned(dataset, models, **asked):
        data = dataclasses.replace(communities(), name=dataset)
        monkeypatch.setattr(catalogue, "load", lambda *_: data)
        return plan(datasets=dataset, models=models, recipe="tuned", splits=1, **asked)

    return plan_tuned


@pytest.mark.parametrize(
    ("dataset", "model", "row"),
    [
        ("minesweeper", "gcn", (12, 64, 0.01, 0, 0.2, "batch", True, 2000)),
        ("minesweeper", "sage", (15, 64, 0.01, 0, 0.2, "batch", True, 2000)),
        ("minesweeper", "gat", (15, 64, 0.01, 0, 0.2, "batch", True, 2000)),
        ("cora", "gcn", (3, 512, 0.001, 5e-4, 0.7, "none", False, 500)),
    ],
)
def test_the_papers_settings_owe_nothing_to_the_suites(planned, dataset, model, row):
    result = planned(dataset, model)
    settings = result.specs[0].settings.flat()
    keys = ("depth", "width", "rate", "weight_decay", "dropout", "norm", "skip", "epochs")
    assert tuple(map(settings.get, keys)) == row
    assert settings.items() >= {
        "block": "classic", "optimiser": "adam", "activation": "relu", "input_dropout": 0,
        "heads": 1, "keep": "score", "bias": model != "gat", "loops": model == "sage",
    }.items()  # fmt: skip
    assert origins(result) == {model: tuned.LUO}


@pytest.mark.parametrize(("dataset", "model"), [("cora", "gat"), ("citeseer", "gcn")])
def test_the_papers_recipe_stands_where_it_won_on_validation_data(planned, dataset, model):
    result = planned(dataset, model)
    assert result.specs[0].settings == plan(datasets=dataset, models=model).specs[0].settings
    assert tuned.LUO not in origins(result)[model]


def test_other_rows_inherit_gcns_skeleton_and_say_so(planned):
    result = planned("cora", "gcn,gatv2,fc")
    gcn, other, _ = (spec.settings for spec in result.specs)
    assert other == gcn
    assert list(origins(result).values()) == [
        tuned.LUO, "GCN's tuned recipe or the paper recipe", tuned.SEARCHED,
    ]  # fmt: skip


def test_settings_that_were_changed_are_not_laid_to_their_source(planned):
    result = planned("cora", "gcn", depth=3, epochs=2, budget=2000)
    assert origins(result) == {"gcn": f"{tuned.LUO} (epochs, width changed)"}


def test_data_without_settings_borrows_them_with_a_note(planned):
    result = planned("texas", "sage")
    assert origins(result) == {"sage": "GCN's tuned recipe on minesweeper or the paper recipe"}
    assert [(note.code, note.dataset) for note in result.notes] == [("borrowed_settings", "texas")]


def test_their_figures_stand_beside_ours_only_where_the_split_is_the_same(planned):
    assert planned("minesweeper", "gcn").summaries["minesweeper"].published == {
        "gcn": [(97.86, tuned.LUO)]
    }
    assert tuned.LUO not in str(planned("cora", "gcn").summaries["cora"].published)


def test_other_tasks_are_sent_to_the_search():
    with pytest.raises(ValueError, match="is for vertices"):
        plan(dataclasses.replace(images(), name="signal"), models="gcn", recipe="tuned")


def test_raw_features_reach_only_the_trials_that_ask():
    data = communities()
    both = dataclasses.replace(data, raw_features=sp.csr_array(7 * data.features))
    assert both.fingerprint == data.fingerprint
    plain, strong = plan(both, models="gcn", recipe="paper,tuned").specs
    assert Setup(plain, both).data.features is data.features
    assert Setup(strong, both).data.features is both.raw_features


def test_a_loaded_trial_gets_raw_features_by_the_data_sets_name_too(scratch, monkeypatch):
    data = dataclasses.replace(communities(), name="cora")
    both = dataclasses.replace(data, raw_features=7 * data.features)
    monkeypatch.setattr(catalogue, "load", lambda *_: both)
    asked = {"task": "link", "raw_features": True, "seeds": 1, "epochs": 1}
    (trial,) = suites.compare("cora", "fc", out="out", **asked).trial_id
    trained, pairs = suites.load("out", trial), [[0, 1], [2, 5]]
    assert trained.predict("cora", pairs).equal(trained.predict(pairs=pairs))


def test_a_published_figure_goes_with_the_layer_and_not_with_the_rows_name(planned):
    summary = planned("minesweeper", "gcn=gat", width=4).summaries["minesweeper"]
    assert [figure.score for figure in summary.published["gcn"]] == [97.73]


def test_a_users_data_gets_no_published_figure_by_its_name_or_by_like():
    data = dataclasses.replace(communities(), name="photo")
    result = plan(data, models="sage", like="photo")
    assert result.specs[0].settings.network.depth == 6
    assert not result.summaries["photo"].published


@pytest.mark.parametrize(("rate", "block"), [(0.05, "classic"), (1e-9, "plain")])
def test_borrowed_settings_are_kept_only_if_they_beat_the_papers(rate, block, scratch, monkeypatch):
    lent = Tuned("", {"block": "classic", "rate": rate, "dropout": 0})
    monkeypatch.setitem(tuned.CITATION["cora"], "gcn", lent)
    asked = {"recipe": ["paper", "tuned"], "seeds": 1, "width": 8, "epochs": 30}
    data = pyg_data(communities(150, signal=3.0))
    paper, strong = suites.compare(data, "gcn", out="out", **asked).itertuples()
    assert strong.validation_score >= paper.validation_score
    assert suites.load("out", strong.trial_id).spec.settings.network.block == block
