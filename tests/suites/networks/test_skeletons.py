import pytest
import torch

from suites.config.recipes import Recipe
from suites.networks import blocks, parts, twins
from suites.runtime.faults import Unsuited
from tests.suites.toys import communities, images, network_of
from unified import Graph, Layer, Sparse, coarsen, layers


def built(cls, data, **settings):
    torch.manual_seed(0)
    return network_of(cls, Recipe().changed(settings), data).eval()


def layers_of(network):
    return [bound.layer for bound in parts.graph_layers(network)]


def test_a_stack_is_kipf_and_wellings_network():
    data = communities()
    network, x = built(layers.GCN, data, width=5, bias=False), torch.from_numpy(data.features)
    first, second = (layer.weight[:, :, 0].T for layer in layers_of(network))
    a = data.graph.dense().float() + torch.eye(len(x))
    s = a / (a.sum(0)[:, None] * a.sum(0)).sqrt()
    torch.testing.assert_close(network(x, data.graph), s @ (s @ x @ first).relu() @ second)


@pytest.mark.parametrize("residual", [False, True])
def test_the_twin_drops_at_the_same_places_with_torchs_dropout(residual):
    def dropouts(network):
        return [(type(m), m.p) for m in network.modules() if isinstance(m, torch.nn.Dropout)]

    ours = built(layers.GCN, communities(), residual=residual, input_dropout=0.25)
    rates = [0.25, *[0.5] * (5 if residual else 1)]
    assert dropouts(ours) == [(blocks.Dropout, rate) for rate in rates]
    assert dropouts(twins.in_pyg(ours)) == [(torch.nn.Dropout, rate) for rate in rates]


@pytest.mark.parametrize("wrap", [torch.clone, Sparse.from_tensor])
def test_dropout_keeps_the_mean_and_rests_in_eval(wrap):
    torch.manual_seed(0)
    module, x = blocks.Dropout(0.75), torch.ones(100, 100)
    y = module(wrap(x)).to_dense()
    assert y.unique().tolist() == [0, 4]
    assert float(y.mean()) == pytest.approx(1, abs=0.1)
    assert torch.equal(module.eval()(wrap(x)).to_dense(), x)


def test_the_last_attention_layer_has_one_head():
    network = built(layers.GAT, communities(), width=8, heads=4, depth=3)
    assert [(layer.heads, layer.out_channels) for layer in layers_of(network)] == [
        (4, 8),
        (4, 8),
        (1, 3),
    ]


def test_only_the_last_layer_may_see_the_graph():
    network = built(layers.APPNP, communities(), graph_layers="last", depth=3)
    assert list(map(type, layers_of(network))) == [layers.Linear, layers.Linear, layers.APPNP]


def test_a_residual_network_has_platonovs_parameters():
    network = built(layers.GCN, communities(), residual=True, norm="layer", width=8, depth=3)
    norm, square = 2 * 8, 8 * 8 + 8
    assert parts.count(network) == (6 * 8 + 8) + 3 * (norm + 2 * square) + norm + (8 * 3 + 3)


def test_pooling_without_padding_is_pooling_on_the_padded_tree():
    data = images()
    network, x = built(layers.ChebNet, data, network="GC3-P2-GC4-P4"), torch.randn(5, 16)
    (first, second), levels = layers_of(network), coarsen(data.graph, 3, seed=0)
    h = levels.pool(first(levels.arrange(x[..., None]), levels.graphs[0]).relu(), 0, 2)
    h = levels.pool(second(h, levels.graphs[1]).relu(), 1, 4)
    torch.testing.assert_close(network(x, data.graph), network[-1](h.flatten(1)))


def test_c_is_a_convolution_whatever_the_model():
    network = built(layers.GCN, images(), network="C3-P4-FC7", kernel_size=3)
    assert list(map(type, layers_of(network))) == [layers.Conv, layers.FC]
    assert parts.count(network) == (9 * 3 + 3) + (4 * 3 * 7 + 7) + (7 * 2 + 2)


@pytest.mark.parametrize(("start", "bias", "head"), [("normal", 0.1, 0.2), ("quiet", 0.0, 0.002)])
def test_the_chebnet_papers_start(start, bias, head):
    network = built(layers.ChebNet, images(), network="GC32", terms=25, start=start)
    (layer,) = layers_of(network)
    assert 0.19 < layer.weight.abs().max() <= 0.2
    assert 0.95 * head < network[-1].weight.abs().max() <= head
    assert torch.equal(layer.bias, torch.full((32,), bias))


def test_a_huge_dense_layer_is_refused_before_it_is_made():
    with pytest.raises(Unsuited, match="FC layer would have over"):
        built(layers.FC, images(), network="FC1000000000")


def test_decay_goes_by_a_parameters_role_and_not_its_name():
    class Scaled(Layer):
        def __init__(self, in_channels, out_channels):
            super().__init__(in_channels, out_channels)
            self.hop_weight = torch.nn.Parameter(torch.ones(()))

    network = built(Scaled, communities(), norm="layer")
    first, second = layers_of(network)
    assert parts.decayed(network, "all") == set(network.parameters())
    assert parts.decayed(network, "first") == set(first.parameters())
    assert parts.decayed(network, "theta") == {
        first.weight, first.bias, second.weight, second.bias,
    }  # fmt: skip

    network = built(layers.GCN, images(), network="GC3-FC4")
    dense = {*layers_of(network)[1].parameters(), *network[-1].parameters()}
    assert parts.decayed(network, "dense") == dense


@pytest.mark.parametrize("linear_input", [False, True])
@pytest.mark.parametrize("wrap", [torch.clone, Sparse.from_tensor])
def test_a_classic_network_trains_as_its_twin_in_pyg(wrap, linear_input):
    data = communities()
    classic = {"block": "classic", "skip": True, "norm": "batch", "loops": True, "dropout": 0}
    ours = built(layers.SAGE, data, width=5, depth=3, linear_input=linear_input, **classic).train()
    twin, x = twins.in_pyg(ours).train(), torch.from_numpy(data.features)
    torch.testing.assert_close(ours(wrap(x), data.graph), twin(x, data.graph), atol=1e-4, rtol=0)
    first = 5 if linear_input else 6
    compared = sum(map(parts.count, parts.placed(ours)))
    assert compared == (2 * first * 5 + 5) + 2 * (2 * 25 + 5)
    around = linear_input * (6 * 5 + 5) + (first * 5 + 5) + 2 * 30 + 3 * 10 + (5 * 3 + 3)
    assert parts.count(ours) - compared == around


def test_loops_are_added_only_where_there_are_none():
    graph = Graph([[0, 0, 1], [0, 1, 2]], 3, torch.tensor([5.0, 2.0, 3.0]))
    assert parts.looped(graph).dense().tolist() == [[5, 0, 0], [2, 1, 0], [0, 3, 1]]
