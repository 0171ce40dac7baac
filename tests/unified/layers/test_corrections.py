"""Where Bontonou et al.'s formulas, as printed, differ from the models that they describe."""

import pytest
import torch

from tests.unified.cases import (
    assert_passes,
    assert_same,
    build,
    by_definition,
    path,
    random_graph,
    star,
    undirected,
)
from unified import Layer, contract, laplacian, layers, to_pyg, verify
from unified.layer import TooLarge

GRAPH = random_graph(12, 30)


class SummedChebNet(Layer):
    """S = Σ T_c, in one slice."""

    def allocation(self, x, graph):
        return layers.ChebNet(1, 1, terms=3).allocation(x, graph).sum(0, keepdim=True)


class PrintedTAGCN(Layer):
    """Powers 1 … C of GCN's matrix."""

    def allocation(self, x, graph):
        a = layers.GCN(1, 1).allocation(x, graph)[0]
        return torch.stack([a.matrix_power(c + 1) for c in range(self.slices)])


def test_the_laplacian_is_scaled_by_two_over_lambda_max():
    graph = star(5)  # D − A has λmax = 5
    layer, x = build("chebnet", graph, terms=2, normalization=None, lambda_max="exact")
    printed = 5 / 2 * torch.tensor(laplacian(graph, None).toarray()) - torch.eye(5)
    ours = layer.materialize(x, graph)[1]
    assert torch.linalg.eigvalsh(ours)[[0, -1]].tolist() == pytest.approx([-1, 1])
    assert torch.linalg.eigvalsh(printed)[-1] == pytest.approx(11.5)


def test_chebnet_needs_one_slice_per_term():
    layer, x = build("chebnet", GRAPH, terms=3, bias=False)
    summed = SummedChebNet(3, 2, bias=False).double()
    assert_passes(verify(summed, x, GRAPH))
    features, y = summed.materialize(x, GRAPH)[0] @ x, layer(x, GRAPH).detach()
    closest = features @ torch.linalg.lstsq(features, y).solution
    assert (closest - y).norm() > 0.3 * y.norm()
    layer.weight.data.copy_(summed.weight.expand(-1, -1, 3))
    assert_same(layer(x, GRAPH), summed(x, GRAPH))


def test_gcn_multiplies_by_the_normalised_matrix():
    graph = star(5)
    layer, x = build("gcn", graph, bias=False)
    printed = (graph.dense() + torch.eye(5))[None]
    y = to_pyg(layer)(x, graph.edge_index)
    assert_same(by_definition(layer, x, graph), y)
    assert (contract(layer.theta, printed, x) - y).norm() > y.norm()


def test_gat_masks_with_minus_infinity():
    graph = path(3)
    layer, x = build("gat", graph, heads=1)
    for vector in (layer.att_src, layer.att_dst):
        torch.nn.init.zeros_(vector)
    # Every score is now 0, so a mask of 0 would give each vertex of the graph a third.
    assert layer.materialize(x, graph)[0, 0].tolist() == [0.5, 0.5, 0]


def test_gat_allocation_has_a_batch_axis_and_carries_gradient():
    layer, x = build("gat", GRAPH, batch=(2,), bias=False)
    s = layer.materialize(x, GRAPH)
    assert s.shape == (2, 2, 12, 12)
    y, detached = layer(x, GRAPH), contract(layer.theta, s.detach(), x)
    assert_same(detached, y)
    direction = torch.randn_like(y)
    right, wrong = (torch.autograd.grad(out, layer.weight, direction)[0] for out in (y, detached))
    assert (right - wrong).norm() > 0.1 * right.norm()


def test_tagcn_starts_at_power_zero_and_adds_no_loops():
    graph = undirected([(0, 1)], 2)
    layer, x = build("tagcn", graph, hops=1)
    printed = PrintedTAGCN(3, 2, slices=2).double()
    assert_passes(verify(printed, x, graph))
    assert layer.materialize(x, graph).tolist() == [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    assert_same(printed.materialize(x, graph), torch.full((2, 2, 2), 0.5).double())


def test_a_dense_allocation_can_be_too_large_to_build(monkeypatch):
    layer, x = layers.FC(784, 512), torch.ones(784, 1)
    monkeypatch.setattr(layers.FC, "allocation", None)
    with pytest.raises(TooLarge, match="645 GB"):
        layer.materialize(x)
    s = layer.materialize(x, sparse=True)
    assert (s.shape, len(s.values())) == ((784 * 512, 512, 784), 784 * 512)
    assert layer.materialize(x, slices=[3 * 784 + 5]).nonzero().tolist() == [[0, 3, 5]]
