"""The options that the contract test leaves at their defaults."""

import pytest
import torch

from tests.unified.cases import (
    KINDS,
    assert_passes,
    assert_same,
    build,
    each_order,
    path,
    random_graph,
)
from unified import Graph, layers, verify
from unified.graph.spectra import UnsuitableGraph

GRAPH = random_graph(10, 25)
NORMALIZATIONS = ["sym", "rw", None]
OPTIONS = [
    *[
        ("chebnet", {"normalization": normalization, "lambda_max": bound, "terms": 5})
        for normalization in NORMALIZATIONS
        for bound in (None, 40, "exact")
    ],
    *[
        ("polynomial", {"normalization": normalization, "terms": 4})
        for normalization in NORMALIZATIONS
    ],
    ("chebnet", {"terms": 1}),
    ("tagcn", {"hops": 0}),
    ("gat", {"heads": 3, "concat": False}),
    ("gat", {"heads": 1, "negative_slope": 0.7, "dropout": 0.5, "feature_dropout": 0.5}),
    ("spline", {"terms": 4}),
    ("spline", {"terms": 25, "normalization": None}),
    ("nonparametric", {"normalization": None}),
]


@pytest.mark.parametrize(("name", "options"), OPTIONS, ids=str)
def test_routes_agree(name, options):
    symmetric = name in ("spline", "nonparametric") or "exact" in options.values()
    for graph in [GRAPH, KINDS["no edges"], KINDS["isolated" if symmetric else "directed"]]:
        layer, x = build(name, graph, batch=(2,), **options)
        for _ in each_order(layer, x, graph):
            assert_passes(verify(layer, x, graph))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("options", "out_shape"),
    [
        ({"shape": 9, "kernel_size": 3, "stride": 2}, (4,)),
        ({"shape": 9, "kernel_size": 4, "padding": "same"}, (9,)),
        ({"shape": (9,), "kernel_size": 2, "dilation": 3, "padding": 4}, (14,)),
        ({"shape": (5, 7), "kernel_size": 3, "padding": "valid"}, (3, 5)),
        ({"shape": (5, 7), "kernel_size": (2, 3), "stride": (1, 2), "padding": (2, 0)}, (8, 3)),
        ({"shape": (5, 7), "kernel_size": (2, 3), "dilation": (3, 2), "padding": "same"}, (5, 7)),
    ],
    ids=str,
)
def test_convolution(options, out_shape):
    layer = layers.Conv(3, 2, **options)
    x = torch.randn(2, torch.Size(layer.shape).numel(), 3)
    assert layer.out_shape == out_shape
    assert_passes(verify(layer, x))
    assert_same(layer.materialize(x, sparse=True).to_dense(), layer.materialize(x))


def test_a_convolution_has_one_shifted_diagonal_per_tap():
    s = layers.Conv(1, 1, shape=5, padding=1).materialize(torch.ones(5, 1))
    assert torch.equal(s, torch.stack([torch.ones(5 - abs(k)).diag(k) for k in (-1, 0, 1)]))


def test_the_per_vertex_layer_needs_no_graph():
    layer, x = layers.Linear(3, 2), torch.randn(5, 3)
    assert torch.equal(layer.materialize(x), torch.eye(5)[None])
    assert_passes(verify(layer, x))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.GCN(0, 2), "in_channels"),
        (lambda: layers.GCN(2, 2.0), "out_channels"),
        (lambda: layers.FC(2, -1), "out_neurons"),
        (lambda: layers.TAGCN(2, 2, hops=-1), "hops"),
        (lambda: layers.ChebNet(2, 2, terms=0), "terms"),
        (lambda: layers.ChebNet(2, 2, lambda_max=0), "lambda_max"),
        (lambda: layers.ChebNet(2, 2, lambda_max=torch.nan), "lambda_max"),
        (lambda: layers.ChebNet(2, 2, lambda_max=torch.ones(2)), "lambda_max"),
        (lambda: layers.ChebNet(2, 2, normalization="none"), "normalization"),
        (lambda: layers.Spline(2, 2, terms=3), "terms"),
        (lambda: layers.Spline(2, 2, normalization="rw"), "random-walk"),
        (lambda: layers.GAT(2, 2, heads=0), "heads"),
        (lambda: layers.GAT(2, 2, dropout=1.5), "dropout"),
        (lambda: layers.GAT(2, 2, negative_slope=torch.inf), "negative_slope"),
        (lambda: layers.Conv(1, 1, shape=(2, 2, 2)), "one or two axes"),
        (lambda: layers.Conv(1, 1, shape=2), "doesn't fit"),
        (lambda: layers.Conv(1, 1, shape=5, stride=(1, 1)), "stride"),
        (lambda: layers.Conv(1, 1, shape=5, stride=2, padding="same"), "stride 1"),
        (lambda: layers.Conv(1, 1, shape=5, padding="full"), "padding"),
    ],
)
def test_a_bad_option_is_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_exact_bound_needs_an_undirected_graph():
    layer, x = build("chebnet", KINDS["directed"], lambda_max="exact")
    for route in (layer, layer.materialize):
        with pytest.raises(UnsuitableGraph, match="undirected"):
            route(x, KINDS["directed"])


def test_the_non_parametric_filter_loads_its_basis_and_its_graph_with_its_weights():
    grid = Graph.grid(3, 3)
    layer, x = build("nonparametric", grid)
    other, _ = build("nonparametric", path(9))
    other.load_state_dict(layer.state_dict())
    assert torch.equal(other(x, grid), layer(x, grid))
    with pytest.raises(ValueError, match="another graph"):
        other(x, path(9))
