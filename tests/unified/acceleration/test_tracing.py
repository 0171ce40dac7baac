import pytest
import torch
import torch_geometric.nn as gnn
from torch.nn import functional

from tests.unified.acceleration.comparing import ENDS, C, E, N, Passing, drawn, positive, trained
from unified import Graph, Sparse, from_pyg, trace
from unified.acceleration.sparse_features import SparseFeatures

GRID = Graph.grid(3, 3)
COUNTS = torch.zeros(N, N).double().index_put(tuple(ENDS.flip(0)), torch.ones(E).double(), True)


@pytest.mark.parametrize(
    "make",
    [lambda: gnn.GCNConv(C, 4), lambda: gnn.GATConv(C, 4, 2), lambda: gnn.GATv2Conv(C, 4, 3)],
)
def test_s_is_that_of_the_same_layer_in_the_catalogue(make):
    module, x = trained(make()), drawn(9, C)
    (s,) = trace(module, x, GRID.edge_index)
    torch.testing.assert_close(s.to_dense(), from_pyg(module).materialize(x, GRID).detach())


def test_s_has_constant_factors_a_means_division_and_the_targets_part():
    layer = trained(Passing(lambda m, i, j, w, _: 3 * m.beta * (j - i) * m.gain, "mean"))
    (s,) = trace(layer, drawn(N, C), ENDS, positive(E))
    degrees = COUNTS.sum(1)
    expected = 3 * layer.beta.detach() * (COUNTS - degrees.diag()) / degrees.clamp(min=1)[:, None]
    torch.testing.assert_close(s.to_dense(), expected[None])


@pytest.mark.parametrize(
    ("function", "scales"),
    [
        (lambda m, i, j, w, _: torch.cat([j, -j], 1), [1, -1]),
        (lambda m, i, j, w, _: m.gain * j - m.gain.exp() * j, [1, -1]),
        (lambda m, i, j, w, _: m.lin(3 * j), [3]),
    ],
)
def test_parts_of_a_message_share_a_slice_only_if_they_share_theta(function, scales):
    (s,) = trace(trained(Passing(function)), drawn(N, C), ENDS, positive(E))
    torch.testing.assert_close(s.to_dense(), torch.stack([scale * COUNTS for scale in scales]))


def test_each_aggregation_is_listed_in_order_and_one_that_is_not_fused_is_left_out():
    convs = [gnn.GraphConv(C, C), gnn.SAGEConv(C, C, "max"), gnn.LEConv(C, C)]
    model = gnn.Sequential("x, edge_index", [(conv, "x, edge_index -> x") for conv in convs])
    first, second = (s.to_dense() for s in trace(model.double(), drawn(N, C), ENDS))
    torch.testing.assert_close(first, COUNTS[None])
    torch.testing.assert_close(second, torch.stack([COUNTS, -COUNTS.sum(1).diag()]))


def test_s_of_a_bipartite_call_is_rectangular():
    (s,) = trace(gnn.GraphConv(C, C).double(), (drawn(N, C), drawn(6, C)), ENDS)
    torch.testing.assert_close(s.to_dense(), COUNTS[None, :6])


def test_sparse_features_stay_sparse_through_dropout_and_a_linear_map():
    torch.manual_seed(0)
    dense = (torch.rand(300, C) < 0.1).double()
    x, linear = SparseFeatures.of(Sparse.from_tensor(dense)), trained(torch.nn.Linear(C, 3))
    dropped = functional.dropout(x, 0.75)
    outputs = linear(dropped), dropped @ linear.weight.T
    assert [x.is_built, dropped.is_built] == [False, False]
    values = dropped + 0
    assert values.unique().tolist() == [0, 4]
    assert 0.15 < values.count_nonzero() / dense.count_nonzero() < 0.35
    assert (values <= 4 * dense).all()
    for ours, theirs in zip(outputs, (linear(values), values @ linear.weight.T), strict=True):
        torch.testing.assert_close(ours, theirs)
        gradients = (torch.autograd.grad(y.sin().sum(), linear.weight) for y in (ours, theirs))
        torch.testing.assert_close(*gradients)
    x[0] = 7
    torch.testing.assert_close(linear(x)[0], linear(torch.full((C,), 7.0).double()))
