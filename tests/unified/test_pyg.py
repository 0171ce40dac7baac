import inspect
import pickle

import pytest
import torch
import torch_geometric.nn as gnn
from torch import nn

from tests.unified.cases import KINDS, NAMES, Heat, assert_same, build
from unified import Graph, from_pyg, layers, to_pyg, verify
from unified.pyg.conversion import replaced

GRAPH = KINDS["directed"]
ARCS = GRAPH.edge_index
WEIGHTED = (ARCS, GRAPH.weight)


def trained(module):
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    return module.double().eval()


def assert_round_trip(module, layer):
    back = to_pyg(layer)
    torch.testing.assert_close(back.state_dict(), module.state_dict(), rtol=0, atol=0)
    assert not layer.training
    assert not back.training
    assert sum(p.numel() for p in layer.parameters()) == sum(p.numel() for p in module.parameters())
    return back


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    ("cls", "options", "arcs"),
    [
        (gnn.GCNConv, {}, WEIGHTED),
        (gnn.GCNConv, {"aggr": "sum"}, WEIGHTED),
        (gnn.TAGConv, {"K": 2}, WEIGHTED),
        (gnn.GraphConv, {}, WEIGHTED),
        (gnn.SSGConv, {"alpha": 0.3, "K": 3}, WEIGHTED),
        (gnn.LEConv, {}, WEIGHTED),
        (gnn.MixHopConv, {}, WEIGHTED),
        (gnn.MFConv, {"max_degree": 1}, (ARCS,)),
        (gnn.TransformerConv, {"heads": 2}, (ARCS,)),
        (gnn.FeaStConv, {"heads": 3}, (ARCS,)),
        (gnn.ResGatedGraphConv, {}, (ARCS,)),
        (gnn.ARMAConv, {"num_stacks": 2, "num_layers": 3}, WEIGHTED),
        (gnn.ChebConv, {"K": 4}, WEIGHTED),
        (gnn.ChebConv, {"K": 3, "normalization": "rw"}, WEIGHTED),
        (gnn.GATConv, {"heads": 3, "dropout": 0.6}, (ARCS,)),
        (gnn.GATConv, {"heads": 2, "concat": False, "negative_slope": 0.5}, (ARCS,)),
    ],
)
def test_graph_layers_swap_in_and_back(cls, options, arcs, bias):
    module, x = trained(cls(3, 2, bias=bias, **options)), torch.randn(4, 3).double()
    layer = from_pyg(module)
    assert_same(layer(x, GRAPH), module(x, *arcs))
    back = assert_round_trip(module, layer)
    assert type(back) is cls
    assert getattr(back, "dropout", 0) == options.get("dropout", 0)
    assert_same(back(x, *arcs), module(x, *arcs))


FEATURES = (ARCS, torch.linspace(0, 1, 10).view(5, 2).double())


def perceptron(*sizes):
    return nn.Sequential(nn.Linear(*sizes[:2]), nn.Tanh(), nn.Linear(*sizes[1:]))


@pytest.mark.parametrize(
    ("make", "arcs"),
    [
        (lambda: gnn.GINConv(gnn.MLP([3, 5, 2]), 0.3), (ARCS,)),
        (lambda: gnn.GINConv(perceptron(3, 5, 2), train_eps=True), (ARCS,)),
        (lambda: gnn.GINEConv(gnn.MLP([3, 5, 2]), 0.3, edge_dim=2), FEATURES),
        (lambda: gnn.GINEConv(perceptron(3, 5, 2), train_eps=True, edge_dim=2), FEATURES),
        (lambda: gnn.GINEConv(perceptron(3, 5, 2)), (ARCS, torch.randn(5, 3).double())),
        (lambda: gnn.DirGNNConv(gnn.SAGEConv(3, 2), 0.2), (ARCS,)),
        (lambda: gnn.EGConv(3, 8), (ARCS,)),
        (lambda: gnn.GatedGraphConv(3, 2), WEIGHTED),
        (lambda: gnn.AntiSymmetricConv(3, num_iters=3), WEIGHTED),
        (lambda: gnn.GPSConv(3, gnn.GCNConv(3, 3), 3), (ARCS,)),
        (lambda: gnn.RGCNConv(3, 2, 2, num_bases=1), (ARCS, torch.arange(5) % 2)),
        (lambda: gnn.GMMConv(3, 2, 2, 4), FEATURES),
        (lambda: gnn.NNConv(3, 2, perceptron(2, 4, 6)), FEATURES),
        (lambda: gnn.PDNConv(3, 2, 2, 4), FEATURES),
        (lambda: gnn.GATConv(3, 2, 2, edge_dim=2), FEATURES),
        (lambda: gnn.GATv2Conv(3, 2, 2, edge_dim=2), FEATURES),
    ],
)
def test_layers_with_parts_of_their_own_swap_in_and_back_as_copies(make, arcs):
    module, x = trained(make()), torch.randn(4, 3).double()
    layer, expected = from_pyg(module), module(x, *arcs)
    for parameter in module.parameters():
        parameter.data.zero_()
    assert_same(layer(x, *arcs), expected)
    assert_same(to_pyg(layer)(x, *arcs), expected)


@pytest.mark.parametrize("cls", [nn.Linear, gnn.Linear])
def test_linear_modules(cls):
    module, x = trained(cls(3, 2)), torch.randn(5, 3).double()
    assert_same(from_pyg(module)(x[..., None])[..., 0], module(x))
    assert_same(from_pyg(module, per_vertex=True)(x), module(x))
    for per_vertex in (False, True):
        assert_round_trip(module, from_pyg(module, per_vertex=per_vertex))


@pytest.mark.parametrize(("cls", "shape"), [(nn.Conv1d, (9,)), (nn.Conv2d, (7, 9))])
def test_convolutions_are_equal_up_to_layout(cls, shape):
    module = trained(cls(3, 2, 3, stride=2, padding=1, dilation=2))
    layer, x = from_pyg(module, shape=shape), torch.randn(4, 3, *shape).double()
    assert_same(layer(x.flatten(2).mT), module(x).flatten(2).mT)
    assert_same(assert_round_trip(module, layer)(x), module(x))


def test_lambda_max_is_given_on_the_way_in_and_kept_on_the_way_out():
    module, x = trained(gnn.ChebConv(3, 2, 3)), torch.randn(4, 3).double()
    layer = from_pyg(module, lambda_max=torch.tensor(1.5))
    assert_same(layer(x, GRAPH), module(x, *WEIGHTED, lambda_max=1.5))
    back = pickle.loads(pickle.dumps(to_pyg(layer)))
    assert isinstance(back, gnn.ChebConv)
    assert_same(back(x, *WEIGHTED), module(x, *WEIGHTED, lambda_max=1.5))
    assert_same(back(x, *WEIGHTED, lambda_max=3.0), module(x, *WEIGHTED, lambda_max=3.0))


@pytest.mark.parametrize("normalization", ["sym", "rw", None])
def test_the_exact_lambda_max_is_kept_for_each_graph_of_a_batch(normalization):
    triangle_and_pair = torch.tensor([[0, 1, 2, 3], [1, 2, 0, 4]])
    arcs = torch.cat([triangle_and_pair, triangle_and_pair.flip(0)], 1)
    weight = torch.tensor([1.0, 2.0, 3.0, 4.0]).repeat(2).double()
    layer = layers.ChebNet(3, 2, lambda_max="exact", normalization=normalization).double()
    x = torch.randn(5, 3).double()
    for batch in (None, torch.tensor([0, 0, 0, 1, 1])):
        expected = layer(x, Graph(arcs, 5, weight, parts=batch))
        assert_same(to_pyg(layer)(x, arcs, weight, batch), expected)


@pytest.mark.parametrize("name", NAMES)
def test_weights_are_copied_and_stay_frozen_and_no_random_number_is_drawn(name):
    layer, _ = build(name, KINDS["star"], 3, 3)
    if layer.reference() is None:
        with pytest.raises(ValueError, match="no counterpart"):
            to_pyg(layer)
        return
    layer.weight.requires_grad_(False)
    state = torch.get_rng_state()
    module = to_pyg(layer)
    options = {"conv": {"shape": 4}, "linear": {"per_vertex": True}}.get(name, {})
    if type(module).__module__.startswith("unified"):
        pytest.skip("its reference joins several of PyG's layers, and from_pyg takes one")
    back = from_pyg(module, **options)
    assert torch.equal(torch.get_rng_state(), state)
    for parameter in module.parameters():
        parameter.data.zero_()
    assert type(back) is type(layer)
    for ours, again in zip(layer.parameters(), back.parameters(), strict=True):
        assert ours.any()
        assert torch.equal(ours, again)
        assert ours.requires_grad == again.requires_grad


def half_frozen():
    module = gnn.TAGConv(3, 2)
    module.lins[0].requires_grad_(False)
    return module


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: gnn.GCNConv(3, 2, improved=True), {}, "improved=True"),
        (lambda: gnn.GCNConv(3, 2, normalize=False), {}, "normalize=False"),
        (lambda: gnn.GCNConv(3, 2, add_self_loops=False), {}, "add_self_loops=False"),
        (lambda: gnn.GCNConv(3, 2, aggr="max"), {}, "aggr='max'"),
        (lambda: gnn.GCNConv(3, 2, flow="target_to_source"), {}, "flow"),
        (lambda: gnn.GCNConv(-1, 2), {}, "lazy"),
        (lambda: gnn.GCNConv(3, 2), {"shape": 4}, "shape"),
        (lambda: gnn.TAGConv(3, 2, normalize=False), {}, "normalize=False"),
        (lambda: gnn.ChebConv(3, 2, 2, aggr="mean"), {}, "aggr='mean'"),
        (lambda: gnn.GATConv(3, 2, edge_dim=1, fill_value=0), {}, "fill_value=0"),
        (lambda: gnn.GATConv(3, 2, residual=True), {}, "residual=True"),
        (lambda: gnn.GATConv(3, 2, add_self_loops=False), {}, "add_self_loops=False"),
        (lambda: gnn.GATConv((3, 4), 2), {}, "bipartite"),
        (lambda: nn.Conv2d(2, 2, 3), {}, "shape="),
        (lambda: nn.Conv2d(2, 2, 3), {"shape": 25}, "kernel_size"),
        (lambda: nn.Conv1d(2, 2, 3, groups=2), {"shape": 5}, "groups=2"),
        (lambda: nn.Conv1d(2, 2, 3, padding_mode="circular"), {"shape": 5}, "circular"),
        (lambda: gnn.GENConv(3, 2), {}, "GENConv; supported: .*GCNConv"),
        (lambda: type("Mine", (gnn.GCNConv,), {})(3, 2), {}, "no layer replaces Mine"),
        (lambda: nn.utils.spectral_norm(nn.Linear(3, 2)), {}, "weight_orig"),
        (half_frozen, {}, "frozen"),
    ],
)
def test_an_unsupported_option_is_refused_by_name(make, options, message):
    module = make()
    with pytest.raises(ValueError, match=message):
        from_pyg(module, **options)


CACHING = {
    gnn.GCNConv: (3, 2),
    gnn.SGConv: (3, 2),
    gnn.SSGConv: (3, 2, 0.1),
    gnn.GCN2Conv: (3, 0.1),
    gnn.EGConv: (3, 8),
}


def test_every_class_with_a_cache_is_refused_while_it_has_one():
    assert set(CACHING) == {
        cls for cls in replaced() if "cached" in inspect.signature(cls).parameters
    }
    for cls, sizes in CACHING.items():
        from_pyg(cls(*sizes))
        module, x = cls(*sizes, cached=True), torch.randn(4, 3)
        with pytest.raises(ValueError, match="cached=True"):
            from_pyg(module)
        module(*[x] * (2 if cls is gnn.GCN2Conv else 1), ARCS)
        module.cached = False  # PyG goes on reading what it has kept
        with pytest.raises(ValueError, match="cached=True"):
            from_pyg(module)


def test_a_cache_in_an_inner_layer_is_refused():
    inner = gnn.GCNConv(3, 3, cached=True, bias=False)
    for module in (gnn.GPSConv(3, inner), gnn.AntiSymmetricConv(3, inner)):
        with pytest.raises(ValueError, match="GCNConv with cached=True"):
            from_pyg(module)


def test_an_unnormalised_chebconv_converts_only_with_a_lambda_max():
    """Without one, PyG scales a path by the degree of the star in its batch."""
    ends = torch.tensor([[0, 0, 0, 4], [1, 2, 3, 5]])
    ends, batch = torch.cat([ends, ends.flip(0)], 1), torch.tensor([0, 0, 0, 0, 1, 1])
    module, x = trained(gnn.ChebConv(3, 2, 3, None)), torch.randn(6, 3).double()
    with pytest.raises(ValueError, match="lambda_max"):
        from_pyg(module)
    with pytest.raises(ValueError, match="lambda_max"):
        to_pyg(layers.ChebNet(3, 2, normalization=None))
    layer, expected = from_pyg(module, lambda_max=6), module(x, ends, batch=batch)
    assert_same(layer(x, ends, batch=batch), expected)
    assert_same(to_pyg(layer)(x, ends, batch=batch), expected)


def test_what_pyg_cannot_hold_is_said():
    with pytest.raises(ValueError, match="Heat has no counterpart"):
        to_pyg(Heat(3, 2))
    layer, x = layers.GAT(3, 2, feature_dropout=0.5), torch.randn(4, 3)
    with pytest.raises(ValueError, match=r"feature_dropout: call layer\.eval"):
        to_pyg(layer)
    assert_same(to_pyg(layer.eval())(x, ARCS), layer(x, GRAPH))


@pytest.mark.parametrize("concat", [True, False])
def test_gatv2_under_attention_dropout_trains_as_pygs_does(concat):
    module = trained(gnn.GATv2Conv(3, 2, heads=2, concat=concat, dropout=0.5)).train()
    layer, x = from_pyg(module), torch.randn(4, 3).double()
    outputs = []
    for version in (module, layer, to_pyg(layer)):
        torch.manual_seed(0)
        outputs.append(version(x, ARCS))
        outputs[-1].square().sum().backward()
    assert_same(outputs[1], outputs[0])
    assert_same(outputs[2], outputs[0])
    assert_same(layer.value_bias.grad, module.lin_l.bias.grad)
    assert verify(layer, x, GRAPH).passed
