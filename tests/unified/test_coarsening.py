import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unified.cases import (
    DEVICES,
    KINDS,
    assert_same,
    build,
    path,
    random_graph,
    star,
    undirected,
)
from unified import Graph, coarsen

methods = pytest.mark.parametrize(
    "method", ["graclus", pytest.param("metis", marks=pytest.mark.needs("pymetis"))]
)
GRAPH = random_graph(21, 30)


def assert_is_a_tree_over(graph, levels, depth):
    order, real = levels.order, levels.real
    assert [g.num_vertices for g in levels.graphs] == [len(order) >> k for k in range(depth + 1)]
    assert sorted(order[real[0]].tolist()) == list(range(graph.num_vertices))
    assert (order[~real[0]] == -1).all()
    assert real[-1].all()
    assert torch.equal(levels.graphs[0].dense(), levels.arrange(levels.arrange(graph.dense()).T).T)
    for k in range(depth):
        fine, coarse = levels.graphs[k].dense(), levels.graphs[k + 1].dense()
        assert torch.equal(real[k].view(-1, 2).any(1), real[k + 1])
        assert_same(coarse, fine.view(len(coarse), 2, -1, 2).sum((1, 3)).fill_diagonal_(0))
        assert levels.graphs[k + 1].is_undirected
        assert (fine.diagonal(1)[::2][real[k].view(-1, 2).all(1)] > 0).all()  # siblings are joined


@methods
@pytest.mark.parametrize("depth", [0, 1, 3])
def test_no_vertex_or_weight_is_lost(method, depth):
    for graph in [*KINDS.values(), GRAPH, star(30), Graph.grid(7, 5, neighbours=8)]:
        if graph.is_undirected:
            assert_is_a_tree_over(graph, coarsen(graph, depth, method=method), depth)


@methods
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 30), st.integers(1, 80), st.integers(0, 4), st.integers(0, 99))
def test_no_vertex_or_weight_is_lost_on_generated_graphs(method, vertices, edges, depth, seed):
    graph = random_graph(vertices, edges, seed)
    assert_is_a_tree_over(graph, coarsen(graph, depth, seed=seed, method=method), depth)


@methods
def test_the_seed_decides_the_result(method):
    graph = Graph.grid(8, 8)
    first, again, other = (coarsen(graph, 3, seed=s, method=method).order for s in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@methods
def test_every_vertex_of_a_clique_finds_a_partner(method):
    cliques = Graph.from_scipy(torch.block_diag(*[1 - torch.eye(8)] * 4).numpy())
    levels = coarsen(cliques, 3, method=method)
    assert [graph.num_vertices for graph in levels.graphs] == [32, 16, 8, 4]


def test_metis_keeps_pairs_within_its_parts():
    pytest.importorskip("pymetis")
    # Graclus strands vertices of the path for some seeds; a cut into three equal parts never does.
    sizes = {
        method: {len(coarsen(path(6), seed=seed, method=method).order) for seed in range(20)}
        for method in ("graclus", "metis")
    }
    assert sizes == {"graclus": {6, 8}, "metis": {6}}


@pytest.mark.parametrize("seed", range(4))
def test_graclus_pairs_along_the_heavy_edges(seed):
    ring = undirected([(0, 1), (1, 2), (2, 3), (3, 0)], 4, [1, 9, 1, 9])
    assert sorted(coarsen(ring, seed=seed).order.view(2, 2).tolist()) == [[0, 3], [1, 2]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("filler", [0, 1e9, torch.nan])
@pytest.mark.parametrize(("level", "size"), [(0, 1), (0, 2), (0, 4), (1, 4)])
def test_padding_never_wins_a_pool(level, size, filler, device):
    levels = coarsen(GRAPH, 3)
    real = levels.real[level]
    assert not real.all()
    x = (-1 - torch.rand(2, len(real), 3)).masked_fill(~real[:, None], filler)
    groups = zip(x.split(size, 1), real.split(size), strict=True)
    expected = [
        group[:, mask].amax(1) if mask.any() else torch.zeros(2, 3) for group, mask in groups
    ]
    leaf = x.to(device).requires_grad_()
    y = levels.pool(leaf, level, size)
    assert torch.equal(y.cpu(), torch.stack(expected, 1))
    y.sum().backward()
    assert not leaf.grad[:, ~real].any()
    assert leaf.grad.sum() == y.count_nonzero()


@pytest.mark.parametrize("name", ["gcn", "gat", "chebnet", "tagcn", "polynomial", "spline"])
def test_padding_never_affects_a_layer_and_its_pool_whatever_the_bias(name):
    levels = coarsen(GRAPH, 2)
    layer, x = build(name, GRAPH, batch=(2,))
    layer.bias.data.fill_(100)
    y, real = layer(levels.arrange(x), levels.graphs[0]), levels.real[0]
    assert_same(y[:, real], layer(x, GRAPH)[:, levels.order[real]])
    unpadded = layer(levels.arrange(x)[:, real], levels.unpadded(0))
    assert_same(levels.pool(y, 0, 4), unpadded[:, levels.children(0, 4)].amax(2))


def test_arrange_puts_zeros_on_padding():
    levels = coarsen(path(3), 2)
    arranged = levels.arrange(torch.tensor([[1.0], [2.0], [3.0]]))
    assert arranged.flatten().tolist() == (levels.order + 1).tolist()
    assert len(arranged) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: coarsen(KINDS["directed"]), "undirected"),
        (lambda: coarsen(GRAPH, -1), "levels"),
        (lambda: coarsen(GRAPH, seed=-1), "seed"),
        (lambda: coarsen(GRAPH, 1000), "would pad"),
        (lambda: coarsen(star(3000), 20), "would pad"),
        (lambda: coarsen(GRAPH, method="louvain"), "graclus, metis"),
        (lambda: coarsen(GRAPH).arrange(torch.ones(20, 1)), r"\[..., 21, channels\]"),
        (lambda: coarsen(GRAPH).pool(torch.ones(21, 1)), "level 0 needs"),
        (lambda: coarsen(GRAPH, 2).pool(torch.ones(1), size=3), "power of two"),
        (lambda: coarsen(GRAPH, 2).pool(torch.ones(1), level=1, size=4), "no higher than level 2"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_metis_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(ValueError, match="pip install"):
        coarsen(GRAPH, method="metis")
