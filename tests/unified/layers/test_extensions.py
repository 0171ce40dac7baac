"""SGC, APPNP, GPR, SAGE, GATv2 and LearnedArcs: what is particular to each."""

import pytest
import torch
from torch_geometric import nn as pyg

from unified import Graph, from_pyg, layers, to_pyg, verify

# Directed, with a weighted loop, an arc of weight 0, a pure source and an isolated vertex.
AWKWARD = Graph([[0, 1, 1, 2, 3, 4, 2], [1, 0, 2, 2, 1, 0, 4]], 6, [1, 2, 0.5, 3, 1, 0, 4])
PAIR = Graph([[0, 1], [1, 0]], 2)
ARC = Graph([[0], [1]], 2)


def scrambled(module):
    for parameter in module.double().parameters():
        torch.nn.init.normal_(parameter)
    return module


def allocation(layer, graph):
    return layer.double().materialize(torch.ones(graph.num_vertices, 1).double(), graph).detach()


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    ("cls", "options", "in_pyg"),
    [
        (layers.SGC, {"hops": 3}, True),
        (layers.SGC, {"hops": 0}, True),
        (layers.APPNP, {"hops": 4, "alpha": 0.3}, True),
        (layers.APPNP, {"hops": 0}, True),
        (layers.GPR, {"hops": 3}, False),
        (layers.SAGE, {}, True),
        (layers.GATv2, {"heads": 3, "negative_slope": 0.1}, True),
        (layers.GATv2, {"heads": 3, "concat": False}, True),
        (layers.LearnedArcs, {"graph": AWKWARD}, False),
    ],
)
def test_routes_agree_on_an_awkward_graph(cls, options, in_pyg, bias):
    layer = scrambled(cls(3, 2, bias=bias, **options))
    report = verify(layer, torch.randn(2, 6, 3), AWKWARD)
    assert report.passed, report
    assert any("reference" in comparison.routes for comparison in report.comparisons) == in_pyg


@pytest.mark.parametrize(
    ("layer", "graph", "expected"),
    [
        (layers.SGC(1, 1), ARC, [[[1, 0], [1.5 / 2**0.5, 0.25]]]),
        (layers.APPNP(1, 1, hops=2, alpha=0.2), PAIR, [[[0.6, 0.4], [0.4, 0.6]]]),
        (
            layers.SAGE(1, 1),
            Graph([[0, 1], [1, 1]], 2, [9, 1]),
            [[[1, 0], [0, 1]], [[0, 0], [0.5, 0.5]]],
        ),
    ],
)
def test_small_cases_worked_by_hand(layer, graph, expected):
    torch.testing.assert_close(allocation(layer, graph), torch.tensor(expected).double())


@pytest.mark.parametrize(
    ("layer", "start", "name"),
    [
        (
            layers.GPR(1, 1, hops=3, alpha=0.3),
            layers.APPNP(1, 1, hops=3, alpha=0.3),
            "coefficients",
        ),
        (layers.LearnedArcs(1, 1, graph=AWKWARD), layers.GCN(1, 1), "values"),
    ],
)
def test_a_learned_s_starts_as_a_fixed_one_and_can_be_reset(layer, start, name):
    expected = allocation(start, AWKWARD).float()
    torch.testing.assert_close(allocation(layer, AWKWARD).float(), expected)
    layer(torch.randn(6, 1).double(), AWKWARD).square().sum().backward()
    torch.optim.SGD([layer.get_parameter(name)], lr=1).step()
    assert not torch.allclose(allocation(layer, AWKWARD).float(), expected, atol=1e-3)
    layer.reset_parameters()
    torch.testing.assert_close(allocation(layer, AWKWARD).float(), expected)


def test_learned_arcs_has_one_value_per_arc_and_loop_of_its_own_graph():
    layer = layers.LearnedArcs(1, 1, graph=AWKWARD)
    assert len(layer.values) == 7 + 5
    with pytest.raises(ValueError, match="another graph"):
        layer(torch.ones(6, 1), Graph.grid(2, 3))


@pytest.mark.parametrize(
    "module",
    [
        pyg.SGConv(3, 2, K=2),
        pyg.SAGEConv(3, 2),
        pyg.GATv2Conv(3, 2, heads=2),
        pyg.GATv2Conv(3, 2, heads=2, concat=False),
        pyg.GATv2Conv(3, 2, bias=False),
    ],
    ids=str,
)
def test_weights_cross_to_and_from_pyg(module):
    graph, x = Graph(AWKWARD.edge_index, 6), torch.randn(6, 3).double()
    expected = scrambled(module)(x, graph.edge_index)
    layer = from_pyg(module)
    torch.testing.assert_close(layer(x, graph), expected, rtol=0, atol=1e-12)
    torch.testing.assert_close(to_pyg(layer)(x, graph.edge_index), expected, rtol=0, atol=1e-12)


def test_gatv2_keeps_which_parameters_are_frozen():
    assert not any(
        p.requires_grad for p in from_pyg(pyg.GATv2Conv(3, 2).requires_grad_(False)).parameters()
    )
    with torch.no_grad():
        module = to_pyg(layers.GATv2(3, 2))
    assert [name for name, p in module.named_parameters() if not p.requires_grad] == ["lin_l.bias"]


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (pyg.SGConv(3, 2, add_self_loops=False), "add_self_loops"),
        (pyg.SAGEConv(3, 2, aggr="max"), "aggr"),
        (pyg.SAGEConv(3, 2, normalize=True), "normalize"),
        (pyg.SAGEConv((3, 4), 2), "in_channels"),
        (pyg.GATv2Conv(3, 2, share_weights=True), "share_weights"),
        (pyg.GATv2Conv((3, 4), 2), "in_channels"),
    ],
)
def test_other_options_of_pyg_are_refused(module, cause):
    with pytest.raises(ValueError, match=cause):
        from_pyg(module)


@pytest.mark.parametrize("cls", [layers.APPNP, layers.GPR])
@pytest.mark.parametrize(("name", "value"), [("hops", -1), ("hops", 1.5), ("alpha", 1.1)])
def test_bad_options_are_named(cls, name, value):
    with pytest.raises(ValueError, match=name):
        cls(3, 2, **{name: value})
