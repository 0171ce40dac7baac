import dataclasses
import itertools
import math
import tracemalloc

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import suites
from suites.data import catalogue, links, structure
from suites.data.dataset import Dataset
from suites.tasks.links import Links
from tests.suites.toys import plan
from unified import Graph

pytestmark = pytest.mark.usefixtures("untimed", "unchecked")


def of_edges(edges, count, directed=False, **fields):
    ends = np.array(edges).T
    graph = Graph(ends if directed else np.hstack([ends, ends[::-1]]), count)
    x = structure.of_one_graph(graph, [])
    data = Dataset("toy", "vertex", graph, x, np.full(count, -1), (), structural=True, **fields)
    return links.as_link_task(data)


def unordered(pairs):
    return [frozenset(pair) for pair in np.asarray(pairs).tolist()]


def sides(data, part):
    """The edges of a part, and its pairs that are none."""
    rows = getattr(data.stored_splits[0], part)
    return [unordered(data.pairs[rows[data.labels[rows, 0] == side]]) for side in (1, 0)]


@pytest.mark.parametrize("directed", [False, True])
def test_a_held_out_edge_is_never_in_the_graph_and_no_pair_is_in_two_parts(directed):
    ring = [(v, (v + 1) % 5) for v in range(5)]
    whole = of_edges(ring + [(1, 0), (3, 2)] * directed, 5, directed)
    tested = set()
    for seed in range(100):
        data = links.held_out(whole, seed)
        edges, others = zip(*(sides(data, p) for p in ("train", "validation", "test")), strict=True)
        assert [*map(len, edges)] == [*map(len, others)] == [3, 1, 1]
        assert set(unordered(data.graph.edge_index.T)) == set(edges[0])
        assert set(itertools.chain(*edges)) == set(unordered(ring))
        assert len(set(itertools.chain(*edges, *others))) == 10
        tested |= set(edges[2])
    assert len(tested) == 5


def test_the_only_pair_that_is_no_edge_is_found_and_a_second_is_refused():
    edges = np.array([pair for pair in itertools.combinations(range(4), 2) if pair != (0, 3)]).T
    keys, generator = links.keys_of(edges, 4), np.random.default_rng(0)
    assert divmod(links.non_edges(keys, 4, 1, generator).item(), 4) == (0, 3)
    with pytest.raises(ValueError, match=r"2 pairs that are no edge are needed.* has 1"):
        links.non_edges(keys, 4, 2, generator)
    with pytest.raises(ValueError, match="too dense"):
        plan(of_edges(edges.T, 4))


def test_features_made_from_the_graph_and_those_of_the_edges_lack_the_held_out_ones():
    edges = np.random.default_rng(0).integers(40, size=(150, 2))
    whole = of_edges(edges, 40)
    names = links.keys_of(whole.graph.edge_index.numpy(), 40)[:, None].astype(np.float32)
    data = links.held_out(dataclasses.replace(whole, edge_attr=names), 0)
    assert (data.features != structure.of_one_graph(data.graph, [], True)).nnz == 0
    assert not np.array_equal(data.features.toarray(), whole.features.toarray())
    assert (
        data.edge_attr[:, 0].tolist() == links.keys_of(data.graph.edge_index.numpy(), 40).tolist()
    )


def test_each_epoch_draws_new_pairs_that_are_neither_edges_nor_held_out():
    data = links.held_out(of_edges(np.random.default_rng(0).integers(12, size=(25, 2)), 12), 0)
    task, seen = Links(data, 0, "cpu", batch=1), set()
    for _ in range(50):
        batch = task.batch(*task.batches("train"))
        seen |= set(unordered(batch.rows[batch.target[:, 0] == 0]))
        assert unordered(batch.rows[batch.target[:, 0] == 1]) == sides(data, "train")[0]
    barred = {*sides(data, "train")[0], *itertools.chain(*sides(data, "validation"))}
    barred |= set(itertools.chain(*sides(data, "test")))
    assert seen == set(unordered(list(itertools.combinations(range(12), 2)))) - barred


def test_the_heuristics_are_networkxs_on_the_training_graph(monkeypatch):
    monkeypatch.setattr("suites.data.features.pairs.CHUNK", 100)
    nx = pytest.importorskip("networkx")
    data = links.held_out(catalogue.load("friends"), 0)
    rows = data.split(0).test
    graph, pairs = nx.from_scipy_sparse_array(data.graph.adjacency()), data.pairs[rows].tolist()
    scores = Links.trivial(data, None, rows)
    common = [len(nx.common_neighbors(graph, *pair)) for pair in pairs]
    assert scores["common neighbours"][:, 0].tolist() == common
    weighed = [score for *_, score in nx.adamic_adar_index(graph, pairs)]
    assert scores["Adamic–Adar"][:, 0] == pytest.approx(weighed)


def test_a_hub_costs_the_heuristics_no_more_memory_than_its_edges():
    count = 10_000
    spokes = [(0, leaf) for leaf in range(1, count)]
    data = links.held_out(of_edges([*spokes, (1, 2)], count), 0)
    tracemalloc.start()
    Links.trivial(data, None, data.split(0).test)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5e6  # a copy of the hub's row for each of its 1,000 pairs takes 100 MB


def on_a_random_graph(models, features):
    """By how many standard errors each score, and each heuristic's, is above chance."""
    generator, count = np.random.default_rng(0), 500
    ends = np.stack(np.triu(generator.random((count, count)) < 0.03, 1).nonzero())
    x = torch.tensor(generator.normal(size=(count, features)), dtype=torch.float32)
    data = Data(x=x, edge_index=torch.tensor(np.hstack([ends, ends[::-1]])))
    table = suites.compare(data, models, task="link", seeds=1, epochs=40, threads=1)
    scores = [*table[table.status != "skipped"].test_auc]
    scores += [splits[0]["test_auc"] for splits in table.attrs["trivial"]["data"].values()]
    return (np.array(scores) - 0.5) / math.sqrt(1 / 6 / (0.1 * ends.shape[1]))


@pytest.mark.parametrize("features", [32, 0])
def test_on_a_random_graph_every_model_is_at_chance(features):
    scores = on_a_random_graph("core,sage", features)
    assert len(scores) == 8
    assert abs(scores).max() < 3.5


def test_held_out_edges_that_stayed_in_the_graph_would_be_seen_there(monkeypatch):
    def leaky(data, number, sound=links.held_out):
        return dataclasses.replace(sound(data, number), graph=data.graph)

    monkeypatch.setattr(links, "held_out", leaky)
    assert on_a_random_graph("gcn", 32)[0] > 3.5


def test_any_one_graph_has_links_and_many_graphs_have_none():
    for name in ("digits", "digits_knn", "warmth"):
        (data,) = plan(datasets=[name], task="link", models=["gcn"]).datasets.values()
        assert (data.task, data.features.shape[0]) == ("link", data.graph.num_vertices)
    with pytest.raises(ValueError, match="needs one graph, and colourings has 300"):
        plan(datasets=["colourings"], task="link")
    with pytest.raises(ValueError, match="was read as a vertex task"):
        plan(datasets=["warmth"], task="graph")
