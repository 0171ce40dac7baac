"""Paths that only a larger input takes."""

import pytest
import torch

from tests.unified.cases import (
    assert_passes,
    build,
    directed,
    each_order,
    every_backend,
    random_graph,
    star,
)
from unified import Graph, verify
from unified.kernels import featured, pages
from unified.kernels.rows import PIECE

N = PIECE + 44


@every_backend
@pytest.mark.parametrize("name", ["gcn", "tagcn", "chebnet", "gat", "gine"])
def test_a_hub_with_more_arcs_than_one_piece(name, backend, device):
    if (backend, device) == ("triton", "cpu"):
        pytest.skip("too many rows for the interpreter: the kernels' own tests give it hubs")
    inward = [(i, 0) for i in range(1, N)]
    graph = directed([*inward, *[(1, j) for j in range(2, N)], (0, 1)], N)
    for hubs in (graph, star(N)):
        layer, x = build(name, hubs)
        layer.backend = backend
        for _ in each_order(layer, x, hubs):
            assert_passes(verify(layer.to(device), x.to(device), hubs))


@pytest.mark.parametrize("name", ["gcn", "chebnet", "gat"])
def test_results_on_huge_pages(name, monkeypatch):
    monkeypatch.setattr(pages, "HUGE_PAGE", 4096)
    monkeypatch.setattr(pages, "LARGE", 4 * 4096)
    graph = random_graph(70, 200)
    options = {"terms": 4} if name == "chebnet" else {}
    layer, x = build(name, graph, 16, 17, batch=(2,), **options)
    for _ in each_order(layer, x, graph):
        assert_passes(verify(layer, x, graph, dtypes=[torch.float64]))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("gat", "gatv2", "transformer", "agnn", "fagcn", "resgated")),
        *((name, {"edge_dim": 1}) for name in ("gat", "gatv2", "gine")),
    ],
)
def test_no_tensor_of_arcs_by_channels_is_kept(name, options):
    graph = random_graph(60, 1500)
    layer, x = build(name, graph, 32, 32, **options)
    saved_sizes = []

    def record(tensor):
        saved_sizes.append(tensor.numel())
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record, lambda tensor: tensor):
        layer(x.requires_grad_(), graph)
    assert max(saved_sizes) <= 4 * graph.num_arcs


def test_attention_within_large_graphs_runs_on_the_fused_kernel():
    two_graphs = Graph([[0, 200], [1, 201]], 330, parts=[0] * 200 + [1] * 130)
    for graph in (two_graphs, Graph(two_graphs.edge_index, 330)):
        assert_passes(verify(*build("gps", graph, 8, 8), graph))


def test_scores_from_features_are_the_same_in_chunks(monkeypatch):
    monkeypatch.setitem(featured.CHUNK, "cpu", 50)
    graph = random_graph(9, 30)
    assert_passes(verify(*build("gatv2", graph, batch=(2,), edge_dim=1), graph))
