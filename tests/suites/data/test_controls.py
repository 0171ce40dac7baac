import dataclasses
import gc
import weakref

import numpy as np
import pytest
import torch

from suites.data import controls
from suites.train.setup import Setup
from suites.train.trial import run_trial
from tests.suites import toys
from tests.suites.toys import communities, plan
from unified import Graph


@pytest.fixture(params=["undirected", "directed"])
def graph(request):
    """Weighted, with loops."""
    random = np.random.default_rng(0)
    a = random.uniform(1, 2, (30, 30)) * (random.random((30, 30)) < 0.15)
    assert a.diagonal().any()
    return Graph.from_scipy(a if request.param == "directed" else np.maximum(a, a.T))


def control(name, graph, seed=0):
    return controls.CONTROLS[name](graph, seed, None)


def test_no_edges_keeps_the_vertices(graph):
    empty = control("no-edges", graph)
    assert (empty.num_vertices, empty.num_arcs) == (30, 0)


@pytest.mark.needs("igraph")
def test_rewiring_keeps_each_vertexs_degrees_and_loop(graph):
    a, b = graph.dense(weighted=False), control("rewired", graph).dense(weighted=False)
    assert torch.equal(a.sum(0), b.sum(0))
    assert torch.equal(a.sum(1), b.sum(1))
    assert torch.equal(a.diagonal(), b.diagonal())
    assert (a * b).sum() < a.sum() / 2


def test_shuffling_keeps_the_graph_up_to_its_numbering(graph):
    a, b = graph.dense(), control("shuffled", graph).dense()
    ours, theirs = a.sum(1).argsort(), b.sum(1).argsort()
    assert torch.equal(a[ours][:, ours], b[theirs][:, theirs])


@pytest.mark.parametrize("name", ["rewired", "shuffled", "random"])
@pytest.mark.needs("igraph")
def test_a_control_is_seeded_and_keeps_the_weights(graph, name):
    first, again, other = (control(name, graph, seed) for seed in (0, 0, 1))
    assert first.fingerprint == again.fingerprint
    assert len({graph.fingerprint, first.fingerprint, other.fingerprint}) == 3
    assert first.is_undirected == graph.is_undirected
    assert torch.equal(first.weight.sort().values, graph.weight.sort().values)


@pytest.mark.parametrize("name", ["rewired", "shuffled", "random"])
@pytest.mark.parametrize("count", [1, 2, 3, 6])
@pytest.mark.parametrize("filled", [0, 1])
@pytest.mark.needs("igraph")
def test_a_complete_or_empty_graph_is_its_own_control(name, count, filled):
    graph = Graph.from_scipy(filled * (1 - np.eye(count)))
    assert control(name, graph).fingerprint == graph.fingerprint


@pytest.mark.needs("igraph")
def test_controls_lose_what_only_the_graph_knows():
    data = communities(count=300, signal=0.7)
    specs = plan(data, models="gcn", controls=True, epochs=30, width=16).specs
    records = [run_trial(dataclasses.replace(spec, test=False), data).record for spec in specs]
    real, *others = (record.metrics["validation_accuracy"] for record in records)
    assert len(others) == 3
    assert real > max(others) + 0.2


@pytest.mark.needs("igraph")
def test_each_split_has_a_rewired_graph_of_its_own_and_none_is_kept():
    data = toys.communities()
    specs = toys.plan(data, models=["gcn"], splits=3, controls=True).specs
    graphs = [Setup(spec, data).data.graph for spec in specs if spec.control == "rewired"]
    assert len({graph.fingerprint for graph in graphs}) == 3
    assert graphs[0].fingerprint == controls.apply(data, "rewired", 0).graph.fingerprint
    assert [spec.draw for spec in specs if spec.control == "rewired"] == [0, 1, 2]
    references = list(map(weakref.ref, graphs))
    del graphs
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
