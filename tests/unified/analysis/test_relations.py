import copy

import pytest
import scipy.linalg
import torch
from torch import nn
from torch_geometric import nn as pyg

from unified import Graph, layers, relate

GRID = Graph.grid(3, 4)
LOOPED = Graph(torch.cat([GRID.edge_index, torch.tensor([[0], [0]])], 1), 12)
RING = Graph([[*range(7), *range(1, 7), 0], [*range(1, 7), 0, *range(7)]], 7)


def scrambled(module):
    torch.manual_seed(0)
    for parameter in module.double().parameters():
        nn.init.normal_(parameter)
    return module


@pytest.mark.parametrize(
    ("a", "b", "graph", "kind"),
    [
        (layers.ChebNet(3, 2, terms=3), layers.TAGCN(3, 2, hops=2), GRID, "equal"),
        (pyg.ChebConv(3, 2, 3), pyg.TAGConv(5, 1, K=2), GRID, "equal"),
        (layers.ChebNet(3, 2, terms=3), layers.TAGCN(3, 2, hops=2), LOOPED, "neither"),
        (layers.ChebNet(3, 2, terms=2), pyg.TAGConv(3, 2, K=2), GRID, "within"),
        (layers.TAGCN(3, 2, hops=2), layers.ChebNet(3, 2, terms=2), GRID, "contains"),
        (layers.GCN(3, 2), layers.TAGCN(3, 2), GRID, "neither"),
        (layers.TAGCN(3, 2), layers.GCN(3, 2), GRID, "neither"),
        (layers.GCN(3, 2), layers.TAGCN(3, 2), RING, "within"),  # only where degrees are equal
        (pyg.APPNP(4, 0.1), layers.GPR(3, 2, hops=4), GRID, "within"),
        (pyg.APPNP(5, 0.1), layers.GPR(3, 2, hops=4), GRID, "neither"),
        (layers.Conv(1, 1, shape=(3, 4), padding=1), layers.FC(12, 12), GRID, "within"),
    ],
)
def test_known_relations_hold(a, b, graph, kind):
    assert relate(a, b, graph).kind == kind


def test_angles_are_scipys():
    pair = layers.ChebNet(1, 1, terms=4), layers.SAGE(1, 1)
    x = torch.ones(12, 1).double()
    columns = [layer.double().materialize(x, GRID).flatten(1).T.numpy() for layer in pair]
    relation = relate(*pair, GRID)
    assert relation.angles[0] < 1e-12  # both hold I
    assert relation.angles[1] == pytest.approx(scipy.linalg.subspace_angles(*columns)[0])
    assert (relation.dimensions, relation.shared) == ((4, 2), 1)


def test_a_small_difference_is_a_difference():
    assert relate(layers.APPNP(1, 1), layers.APPNP(1, 1, alpha=0.1001), GRID).kind == "neither"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (pyg.ChebConv(3, 2, 3), layers.TAGCN(3, 2, hops=4)),
        (pyg.TAGConv(3, 2, K=2, bias=False), layers.ChebNet(3, 2, lambda_max=1.5, bias=False)),
        (pyg.ChebConv(3, 2, 3), layers.NonParametric(3, 2, graph=GRID)),
        (pyg.SAGEConv(1, 1), layers.FC(12, 12)),
        (pyg.TAGConv(3, 2, K=1), layers.TAGCN(3, 2, hops=14)),  # more slices than vertices
    ],
    ids=lambda module: type(module).__name__,
)
def test_the_weights_make_b_compute_a(a, b):
    before = copy.deepcopy(b.double().state_dict())
    relation = relate(scrambled(a), b, GRID)
    torch.testing.assert_close(b.state_dict(), before, rtol=0, atol=0)
    b.load_state_dict(relation.weights)
    x = torch.randn(12, b.in_channels).double()
    expected = a(x, GRID.edge_index)
    torch.testing.assert_close(b(x, GRID), expected, rtol=0, atol=1e-10)


BIAS_FIRST = pyg.Sequential("x, e", [(nn.Linear(3, 2), "x -> x"), (pyg.LGConv(), "x, e -> x")])


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (layers.TAGCN(3, 2), layers.Linear(3, 2), "not lie within"),
        (layers.GCN(3, 2), pyg.GCNConv(3, 2), "free Θ"),
        (layers.SGC(3, 2), layers.GPR(3, 2, hops=2), "free Θ"),
        (layers.GCN(3, 2), layers.GCN(3, 4), "3 channels to 2, and b 3 to 4"),
        (layers.GCN(3, 2), layers.GCN(3, 2, bias=False), "b has no bias"),
        (BIAS_FIRST, layers.TAGCN(3, 2), "from vertex to vertex"),
    ],
)
def test_missing_weights_are_explained(a, b, cause):
    relation = relate(scrambled(a), b, GRID)
    assert relation.weights is None
    assert cause in relation.note


def test_a_lazy_module_is_related_and_stays_lazy():
    module = pyg.GCNConv(-1, 2)
    relation = relate(module, layers.GCN(3, 2), GRID)
    assert (relation.kind, relation.weights) == ("equal", None)
    assert nn.parameter.is_lazy(module.lin.weight)


def test_layers_with_different_outputs_are_refused():
    with pytest.raises(ValueError, match="2 output vertices"):
        relate(layers.Conv(1, 1, shape=(3, 4)), layers.GCN(1, 1), GRID)
