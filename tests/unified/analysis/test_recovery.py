import copy

import pytest
import torch
from torch import nn
from torch_geometric import nn as pyg

from unified import Graph, layers, recover
from unified.analysis import recovery

# Directed and weighted, with a loop and an isolated vertex.
GRAPH = Graph([[0, 1, 1, 2, 3, 4, 2], [1, 0, 2, 2, 1, 0, 4]], 6, [1, 2, 0.5, 3, 1, 2, 4])


def projector(slices):
    flat = slices.flatten(1)
    return torch.linalg.pinv(flat) @ flat


def s_of(layer):
    return layer.double().materialize(torch.ones(6, layer.in_channels).double(), GRAPH)


@pytest.mark.parametrize(
    ("module", "ours"),
    [
        (pyg.GCNConv(3, 2), layers.GCN(1, 1)),
        (pyg.GCNConv(-1, 2), layers.GCN(1, 1)),
        (pyg.TAGConv(3, 1, K=3), layers.TAGCN(1, 1, hops=3)),
        (pyg.ChebConv(3, 2, 3, "rw"), layers.ChebNet(1, 1, normalization="rw")),
        (pyg.SAGEConv(3, 2), layers.SAGE(1, 1)),
        (pyg.APPNP(3, 0.2), layers.APPNP(1, 1, hops=3, alpha=0.2)),
        (nn.Sequential(nn.Dropout(), nn.Linear(3, 2)), layers.Linear(1, 1)),
        (layers.SGC(3, 2), layers.SGC(1, 1)),
    ],
    ids=lambda module: type(module).__name__,
)
def test_the_basis_is_orthonormal_and_spans_the_true_slices(module, ours):
    basis, s = recover(module, GRAPH, 3), s_of(ours)
    assert basis.shape == s.shape
    torch.testing.assert_close(basis.flatten(1) @ basis.flatten(1).T, torch.eye(len(s)).double())
    torch.testing.assert_close(projector(basis), projector(s), rtol=0, atol=1e-10)


def test_parameters_inside_s_are_drawn_until_nothing_is_new():
    basis = recover(layers.LearnedArcs(1, 1, graph=GRAPH), GRAPH, 1)
    free = GRAPH.dense(weighted=False).fill_diagonal_(1)
    torch.testing.assert_close(projector(basis), free.flatten().diag())


def test_dependent_slices_count_once():
    triangle = Graph([[0, 1, 1, 2, 2, 0], [1, 0, 2, 1, 0, 2]], 3)  # two distinct eigenvalues
    assert len(recover(pyg.TAGConv(2, 2, K=5), triangle, 2)) == 2
    assert len(recover(layers.TAGCN(2, 2, hops=5), triangle, 2)) == 2
    assert len(recover(pyg.LGConv(), Graph([[], []], 3), 2)) == 0


def test_nearly_dependent_slices_are_refused():
    with pytest.raises(ValueError, match="nearly dependent"):
        recover(layers.Polynomial(1, 1, terms=25), Graph.grid(1, 40), 1)


@pytest.mark.parametrize("cls", [pyg.GCNConv, pyg.SGConv])
def test_a_cache_from_another_graph_is_ignored_and_the_module_is_untouched(cls):
    module, x = cls(3, 2, cached=True), torch.randn(6, 3, requires_grad=True)
    before = module(x, Graph.grid(2, 3).edge_index)
    state, generator = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    basis = recover(module, GRAPH, 3)
    assert torch.equal(torch.get_rng_state(), generator)
    torch.testing.assert_close(projector(basis), projector(s_of(layers.GCN(1, 1))))
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
    assert module.training
    assert torch.equal(module(x, GRAPH.edge_index), before)


class Clipped(layers.GCN):
    def forward(self, x, graph):
        return super().forward(x, graph).clamp(-500, 500)


@pytest.mark.parametrize(
    "module",
    [
        pyg.GATConv(3, 2),
        pyg.SAGEConv(3, 2, aggr="max"),
        pyg.SAGEConv(3, 2, normalize=True),
        pyg.Sequential("x, edge_index", [(pyg.GCNConv(3, 2), "x, edge_index -> x"), nn.ReLU()]),
        layers.GATv2(3, 2),
        Clipped(3, 2),
    ],
    ids=lambda module: type(module).__name__,
)
def test_a_module_that_is_not_linear_is_refused(module):
    with pytest.raises(ValueError, match="not linear in x"):
        recover(module, GRAPH, 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((pyg.GCNConv(3, 2), GRAPH, 4), "check in_channels"),
        ((pyg.GCNConv(3, 2), GRAPH, 0), "in_channels must be"),
        ((pyg.GCNConv(3, 2), GRAPH.edge_index, 3), "unified.Graph"),
        ((pyg.GCNConv, GRAPH, 3), "torch.nn.Module"),
        ((nn.Flatten(0), GRAPH, 3), "must return a tensor"),
        ((pyg.GCNConv(3, 2), Graph.grid(1, 513), 3), "past 512 vertices"),
        ((layers.FC(100, 100), Graph.grid(10, 10), 1), "over 256 MiB"),
    ],
)
def test_refusals_name_their_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        recover(*arguments)


def test_sampling_stops_at_the_budget(monkeypatch):
    monkeypatch.setattr(recovery, "BUDGET", 5 * 6 * 6 * 8)
    with pytest.raises(ValueError, match="smaller graph"):
        recover(layers.LearnedArcs(1, 1, graph=GRAPH), GRAPH, 1)
