"""No value of a held-out signal or graph changes what a model is trained on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import suites
from suites.data.io.load import files, in_memory
from suites.data.scaling import Scaling
from suites.tasks import TASKS
from suites.train.setup import Setup
from tests.suites import toys

PARTS = ["train"] * 12 + ["validation"] * 4 + ["test"] * 4


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def signals(last, **flags):
    """Write signals with a gap in a training row, and `last` in a cell of the last test row."""
    x = np.random.default_rng(0).normal(5, 3, (20, 6)).round(2)
    x[0, 1], x[-1, 1] = np.nan, last
    table = pd.DataFrame(x, columns=list("abcdef")).assign(label=[0, 1] * 10, split=PARTS)
    table.to_csv("signals.csv", index=False)
    return {"signals": "signals.csv", **flags}


def pixels(last):
    return signals(last, shape=[2, 3])


def nearest(last):
    return signals(last, neighbours=2)


def tables_of_graphs(last):
    generator = np.random.default_rng(0)
    nodes = pd.DataFrame({"graph": np.arange(20).repeat(2), "id": [0, 1] * 20})
    nodes["size"], nodes["lit"] = generator.normal(size=40), generator.integers(2, size=40)
    nodes["label"], nodes["split"] = nodes.graph % 2, np.repeat(PARTS, 2)
    edges = pd.DataFrame({"graph": range(20), "source": 0, "target": 1, "km": generator.random(20)})
    nodes.loc[0, ["size", "lit"]], edges.loc[0, "km"] = np.nan, np.nan
    nodes.loc[39, ["size", "lit"]], edges.loc[19, "km"] = last, last
    nodes.to_csv("nodes.csv", index=False)
    edges.to_csv("edges.csv", index=False)
    files = {"nodes": "nodes.csv", "edges": "edges.csv"}
    return files | {"graph_id": "graph", "edge_features": ["km"]}


def tu_folder(last):
    """The graph that gets `last` is a test graph of the seeded split 0."""
    labels = np.arange(20) % 2
    attributes = np.random.default_rng(0).normal(size=(40, 2))
    attributes[2 * toys.images(20).split(0).test[0], 0] = last
    contents = {
        "A": np.arange(1, 41).reshape(20, 2),
        "graph_indicator": np.arange(1, 21).repeat(2),
        "graph_labels": labels,
        "node_labels": np.arange(40) % 3,
        "node_attributes": attributes,
    }
    Path("toy").mkdir(exist_ok=True)
    for name, values in contents.items():
        np.savetxt(f"toy/toy_{name}.txt", values, "%g", ",")
    return {"graphs": "toy"}


@pytest.mark.parametrize("write", [nearest, pixels, tables_of_graphs, tu_folder])
def test_a_test_cell_changes_no_other_row_and_not_the_graph(write):
    plain, outlier = (files(write(last)) for last in (1, 9999))
    assert plain.fingerprint != outlier.fingerprint
    plain, outlier = (TASKS[data.task].at(data, 0) for data in (plain, outlier))
    assert np.array_equal(plain.scaling, outlier.scaling)
    assert plain.graph.fingerprint == outlier.graph.fingerprint
    assert (plain.features != outlier.features).any(1).sum() == 1
    if plain.edge_attr is not None:
        assert np.array_equal(plain.edge_attr[:-2], outlier.edge_attr[:-2])
        assert plain.edge_attr[0] == pytest.approx(plain.edge_attr[2:24].mean(), abs=1e-6)


def test_each_split_has_its_own_scaling():
    data = files(signals(1, ignore=["split"]))
    for number in range(2):
        seen = TASKS["signal"].at(data, number).features[data.split(number).train]
        np.testing.assert_allclose(seen.mean(0), 0, atol=1e-6)
        np.testing.assert_allclose(seen.std(0), 1, rtol=1e-6)


def test_a_category_that_no_training_row_has_becomes_0():
    marks = np.eye(3)[[0, 1, 0, 2]]
    scaling = Scaling.fit(marks, "standard unless binary", np.arange(3), np.zeros(3, bool))
    features = scaling.apply(marks)
    assert features.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 0, 0]]


def test_new_signals_are_scaled_as_the_training_rows_were():
    signals(9999)
    table = toys.run("--signals", "signals.csv", "--models", "gcn", "--splits", "1")
    trained = suites.load("out", table.trial_id.item())
    values = pd.read_csv("signals.csv")[list("abcdef")]
    np.testing.assert_allclose(trained.data.scaling.centre, values[:12].mean())
    torch.testing.assert_close(trained.predict(values[1:].to_numpy()), trained.predict()[1:])


def test_pna_takes_its_typical_degree_from_the_training_graphs():
    graphs = toys.pyg_graphs(12)
    crowded = graphs[-1].clone()
    crowded.edge_index = torch.ones(crowded.num_nodes, crowded.num_nodes).nonzero().T
    crowded.edge_attr = torch.zeros(crowded.num_edges, 1).long()
    degrees = []
    for last in (graphs[-1], crowded):
        data = in_memory({"train": graphs[:8], "val": graphs[8:11], "test": [last]})
        (spec,) = toys.plan(data, models=["pna"], splits=1).specs
        state = Setup(spec, data).network().state_dict()
        degrees.append(next(value for key, value in state.items() if "avg_deg_log" in key))
    assert degrees[0] == degrees[1]
