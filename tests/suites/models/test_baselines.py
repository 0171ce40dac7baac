import dataclasses
import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torch_geometric.data import Data
from torch_geometric.nn import LabelPropagation

import suites
from suites.data import catalogue, generated, links
from suites.data.features import FEATURES
from suites.data.io import load
from suites.models.estimators import tabular, trees
from suites.models.estimators.tree_arrays import Trees
from suites.reporting.report import Report
from suites.store.results import Results
from suites.train import trial
from suites.train.setup import Setup
from tests.suites.toys import communities, images, plan, pyg_data, pyg_graphs
from unified import Graph

pytestmark = pytest.mark.usefixtures("scratch", "untimed", "unchecked", "no_workers")
QUICK = {"seeds": 1, "threads": 1, "device": "cpu"}
SMALL = {"forest": {"n_estimators": 20}, "boosting": {"max_iter": 40}}


def table(name, data):
    features = FEATURES[name].of(data, np.arange(len(data.labels)))
    return features if isinstance(features, np.ndarray) else features.toarray()


def test_a_vertexs_features_are_the_same_to_the_last_bit_in_any_order_of_the_vertices():
    data, order = communities(), np.random.default_rng(0).permutation(60)
    graph = Graph(np.argsort(order)[data.graph.edge_index.numpy()], 60)
    shuffled = dataclasses.replace(
        data, graph=graph, features=data.features[order], labels=data.labels[order]
    )
    np.testing.assert_array_equal(table("neighbours", shuffled), table("neighbours", data)[order])


# The trees


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("model", ["HistGradientBoosting", "RandomForest"])
def test_the_stored_trees_predict_as_scikit_learns(model, classes):
    random = np.random.default_rng(0)
    x, new = random.normal(size=(2, 200, 5)).astype(np.float32)
    y = (3 * x[:, 0] + x[:, 1]).astype(int) % classes if classes else x[:, 0] * x[:, 1]
    fitted = getattr(ensemble, model + ("Classifier" if classes else "Regressor"))().fit(x, y)
    copied = (trees.averaged_trees if model == "RandomForest" else trees.boosted_trees)(fitted)
    rows = np.vstack([x, new])
    outputs = Trees.restored(copied.stored())(rows)
    if classes:
        probabilities = torch.tensor(outputs).softmax(1)
        np.testing.assert_allclose(probabilities, fitted.predict_proba(rows), atol=1e-5)
    else:
        np.testing.assert_allclose(outputs[:, 0], fitted.predict(rows), atol=1e-9)


def test_boosting_is_cut_by_our_validation_rows():
    data = communities(300, signal=2.0)
    misleading = data.labels.copy()
    misleading[data.split(0).validation] = (misleading[data.split(0).validation] + 1) % 3
    sizes = []
    for labels in (data.labels, misleading):
        labelled = dataclasses.replace(data, labels=labels, stored_splits=(data.split(0),))
        network = trial.solved(Setup(plan(labelled, models="boosting").specs[0], labelled))[0]
        sizes.append(len(network.predictors[0].roots))
    assert sizes[1] == 3 < sizes[0]


@pytest.mark.parametrize("model", ["boosting", "forest", "propagation"])
def test_no_test_label_reaches_a_prediction(model, monkeypatch):
    monkeypatch.setattr(tabular, "MOST_COLUMNS", 5)
    data, outputs = communities(splits=1), []
    test = data.split(0).test
    for shift in (0, 1):
        labels = data.labels.copy()
        labels[test] = (labels[test] + shift) % 3
        changed = dataclasses.replace(data, labels=labels)
        network, task, _ = trial.solved(Setup(plan(changed, models=model).specs[0], changed))
        outputs.append(task.predict(network, torch.tensor(test)))
    assert outputs[0].equal(outputs[1])


@pytest.mark.parametrize(
    "dataset", ["digits_500", "warmth", "tags", "waves", "colourings", "compounds", "friends"]
)
def test_they_beat_the_trivial_row_on_every_task_and_load_without_a_pickle(dataset, monkeypatch):
    trials = suites.compare(dataset, "boosting,forest", out="out", **SMALL, **QUICK)
    (comparison,) = Report(Results(Path("out"))).comparisons
    trivial = comparison.trivial_scores[comparison.summary.constant_row or "common neighbours"]
    for row in comparison.rows:
        assert comparison.metric.sign * (row.mean - trivial.mean) > 0
    monkeypatch.setattr(trial, "solved", None)
    monkeypatch.setattr(pickle, "loads", None)
    for trial_id, score in zip(trials.trial_id, trials.test_score, strict=True):
        trained = suites.load("out", trial_id)
        test = trained.data.split(0).test
        again = comparison.metric.score(
            trained.predict()[test], torch.tensor(trained.data.labels[test])
        )
        assert float(again) == pytest.approx(score)


def test_of_too_many_columns_those_that_tell_the_training_labels_are_kept():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(200, 30)), random.integers(2, size=200)
    x[:, 3], x[:, 17], x[:, 20] = 1e-3 * (x[:, 3] + 3 * y) + 5, x[:, 17] - 3 * y, 1
    assert tabular._telling_columns(x, y, 2).tolist() == [3, 17]
    assert 20 not in tabular._telling_columns(x, y, 100)


@pytest.mark.parametrize("flag", ["search", "tune"])
def test_they_get_as_many_trials_as_a_network_and_each_is_fitted_once(flag):
    trials = suites.compare(pyg_data(), "boosting,propagation", out="out", **{flag: 4}, **QUICK)
    tried = list(Results(Path("out", "search" if flag == "search" else "tuning")).records())
    assert sorted(record.spec.model for record in tried) == ["boosting"] * 4 + ["propagation"] * 4
    assert {"learning_rate", "alpha"} <= {column.removeprefix("layer.") for column in trials}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"boosting": {"learning_rat": 1}}, "learning_rate"),
        ({"boosting": {"learning_rate": -1}}, "learning_rate"),
        ({"boosting": {"features": "morgen"}}, "morgan"),
        ({"propagation": {"alpha": 0.0}}, "alpha"),
    ],
)
def test_a_wrong_option_is_refused_before_any_trial(asked, message):
    with pytest.raises(ValueError, match=message):
        plan(communities(), models="boosting,propagation", **asked)


# The features


def test_a_vertex_has_its_place_and_the_aggregates_of_its_neighbours():
    data = communities()
    graph = nx.Graph(data.graph.edge_index.T.tolist())
    own, mean, largest, least = np.hsplit(table("neighbours", data), 4)
    np.testing.assert_array_equal(own[:, 6:], data.features)
    for vertex in graph:
        near = own[list(graph[vertex])]
        place = graph.degree[vertex], nx.clustering(graph, vertex), nx.core_number(graph)[vertex]
        np.testing.assert_allclose(own[vertex, [0, 3, 5]], place, rtol=1e-6)
        np.testing.assert_allclose(mean[vertex], near.mean(0), atol=1e-5)
        assert (largest[vertex] == near.max(0)).all()
        assert (least[vertex] == near.min(0)).all()


def test_a_training_edge_has_the_heuristics_that_it_would_have_if_it_were_held_out():
    data = links.held_out(links.as_link_task(communities()), 0)
    features, ends = table("pairs", data), data.graph.edge_index.numpy()
    for row in range(5):
        others = data.pairs[row] != np.sort(ends, 0).T
        without = type(data.graph)(ends[:, others.any(1)], 60)
        assert without.num_arcs == data.graph.num_arcs - 2
        expected = table("pairs", dataclasses.replace(data, graph=without))[row]
        np.testing.assert_allclose(features[row], expected, rtol=1e-6)


def test_colour_counts_tell_graphs_apart_as_weisfeiler_and_lehman_do():
    graphs = [graph for graph in nx.graph_atlas_g()[1:209] if graph.number_of_edges()]
    graphs += [nx.relabel_nodes(g, {v: len(g) - 1 - v for v in g}) for g in graphs[-20:]]
    listed = [
        Data(
            edge_index=torch.tensor(list(g.to_directed().edges)).T, x=torch.ones(len(g), 1), y=n % 2
        )
        for n, g in enumerate(graphs)
    ]
    rows = [row.tobytes() for row in table("colours", load.in_memory(listed))]
    for graph in graphs:
        nx.set_node_attributes(graph, 1, "label")
    hashes = [nx.weisfeiler_lehman_graph_hash(g, node_attr="label", iterations=3) for g in graphs]
    assert (
        len(set(rows)) == len(set(hashes)) == len(set(zip(rows, hashes, strict=True))) < len(rows)
    )


@pytest.mark.needs("rdkit")
def test_molecules_get_fingerprints_and_new_smiles_are_predicted():
    smiles = [f"{'C' * length}{end}" for length in range(1, 21) for end in ("O", "N", "Cl")]
    lines = [
        f"{text},{text.endswith('O'):d},{('train', 'train', 'valid', 'test')[n % 4]}"
        for n, text in enumerate(smiles)
    ]
    Path("m.csv").write_text("\n".join(["smiles,alcohol,split", *lines]))
    data = load.files({"smiles": "m.csv", "label": "alcohol"})
    (trial_id,) = suites.api._run_and_keep(
        [plan(data, models="forest")], Results(Path("out")), True
    )
    trained = suites.load("out", trial_id.trial_id)
    assert "Morgan counts" in trained.record.network.description
    predicted = trained.predictions(["C" * 25 + "O", "C" * 25 + "N", "no molecule"])
    assert predicted.predicted.tolist()[:2] == ["1", "0"]
    assert "can't read" in predicted.note[2]

    sweep = plan(data, models="forest", edge_noise=[0.0, 0.5]).specs
    assert {Setup(spec, data).layout.standard_features for spec in sweep} == {"colours"}


# Propagation


def test_propagation_gives_pygs_classes():
    data = communities(90, splits=1)
    network, task, _ = trial.solved(Setup(plan(data, models="propagation").specs[0], data))
    y, train = torch.tensor(data.labels), torch.tensor(data.split(0).train)
    theirs = LabelPropagation(50, 0.9)(y, data.graph.edge_index, train, post_step=lambda x: x)
    reached = theirs.sum(1) > 0
    ours = task.predict(network, torch.arange(90)).softmax(1)[reached]
    expected = (theirs / theirs.sum(1, keepdim=True))[reached]
    torch.testing.assert_close(ours.float(), expected, atol=1e-4, rtol=0)


def test_propagation_finds_the_training_vertices_of_a_new_graph_by_their_ids():
    data = pyg_data(ids=np.arange(100, 160))
    (trial_id,) = suites.compare(data, "propagation", out="out", **QUICK).trial_id
    trained, order = suites.load("out", trial_id), torch.arange(60).flip(0)
    turned = pyg_data().subgraph(order)
    with pytest.raises(ValueError, match="no vertex here has the id"):
        trained.predict(turned)
    turned.ids = data.ids[::-1].copy()
    torch.testing.assert_close(trained.predict(turned), trained.predict()[order])
    turned.ids = np.random.default_rng(0).permutation(data.ids)
    with pytest.raises(ValueError, match="its vertices are others"):
        trained.predict(turned)


# Any estimator


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        ensemble.ExtraTreesClassifier(10),
        LinearSVC,
        "sklearn:GaussianNB",
    ],
)
def test_any_estimator_is_a_model_whose_pickle_needs_trust(model):
    data = pyg_data(communities(signal=3.0))
    (row,) = suites.compare(data, model, out="out", **QUICK).itertuples()
    assert row.test_score > 0.9
    with pytest.raises(ValueError, match="trust"):
        suites.load("out", row.trial_id)
    columns = suites.load("out", row.trial_id, trust=True).predictions().columns
    assert ("score_0" if model is LinearSVC else "probability_0") in columns


def test_an_estimator_in_a_file_takes_options_and_each_seed_is_another_fit():
    Path("mine.py").write_text(
        "from sklearn.ensemble import RandomForestRegressor\n"
        "model = RandomForestRegressor(5, random_state=7)\n"
    )
    asked = QUICK | {"seeds": 2, "mine": {"max_depth": [1, 5]}}
    trials = suites.compare(pyg_graphs(60), "mine=mine.py:model", **asked)
    assert trials.test_score.nunique() == 4


def test_an_estimator_with_nothing_to_search_gets_a_note():
    notes = plan(communities(), models="gcn,bayes=sklearn:GaussianNB", search=2).notes
    assert [note.subject for note in notes if note.code == "nothing_to_search"] == ["bayes"]


def test_an_estimator_is_refitted_whatever_epoch_the_networks_keep():
    assert plan(communities(), models="boosting", refit=True).specs[0].settings["refit"]


def test_a_recipe_for_numbers_is_refused_on_classes():
    with pytest.raises(ValueError, match="--like zinc ranks by mae"):
        plan(communities(), like="zinc")


def test_a_regressor_is_skipped_on_classes():
    (row,) = suites.compare(pyg_data(), Ridge(), **QUICK).itertuples()
    assert (row.status, "regressor" in row.reason) == ("skipped", True)


# Where they run


@pytest.mark.parametrize(
    ("data", "asked", "expected"),
    [
        (communities(), {}, {"boosting", "forest", "propagation"}),
        (communities(), {"task": "link"}, {"boosting", "forest"}),
        (images(), {}, {"boosting", "forest"}),
        (generated.compounds("toy", None, 20), {}, {"boosting", "forest"}),
        (communities(), {"like": "cora"}, {"boosting", "forest", "propagation"}),
        (communities(), {"models": "gcn"}, set()),
        (None, {"datasets": "digits_500"}, set()),
    ],
)
def test_they_are_default_rows_on_a_users_own_data(data, asked, expected):
    models = {spec.model for spec in plan(data, **asked).specs}
    assert models & {"boosting", "forest", "propagation"} == expected
    assert catalogue.DATASETS["digits"].protocol.models.keys().isdisjoint(expected)
