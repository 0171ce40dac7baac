"""What the ChebNet paper claims of graph filters: spectral meaning, locality and isotropy."""

import inspect

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import shortest_path

from tests.unified.cases import NAMES, assert_same, build, path, random_graph
from unified import Graph, fourier, layers

GRAPH = random_graph(12, 30)
# These tie parameters to particular vertices, or to one choice of basis.
ISOTROPIC = [
    name
    for name in NAMES
    if not {"graph", "shape", "in_neurons"}
    & set(inspect.signature(layers.REGISTRY[name]).parameters)
]


@pytest.mark.parametrize("normalization", ["sym", None])
@pytest.mark.parametrize("order", ["mix-first", "propagate-first"])
def test_chebyshev_filtering_is_a_product_in_the_fourier_basis(normalization, order):
    options = {"terms": 6, "lambda_max": "exact", "normalization": normalization, "bias": False}
    layer, x = build("chebnet", GRAPH, 1, 1, **options)
    layer.order = order
    basis = fourier(GRAPH, normalization)
    scaled = (2 * basis.frequencies / basis.frequencies[-1] - 1).numpy()
    response = np.polynomial.chebyshev.chebval(scaled, layer.theta.detach().flatten().numpy())
    assert_same(
        layer(x, GRAPH), basis.inverse(torch.tensor(response)[:, None] * basis.transform(x))
    )


def test_the_non_parametric_filter_scales_each_frequency():
    layer, x = build("nonparametric", GRAPH, 1, 1, bias=False)
    basis = fourier(GRAPH)
    assert_same(basis.transform(layer(x, GRAPH)), layer.theta.view(-1, 1) * basis.transform(x))


def test_the_splines_sum_to_the_identity():
    layer, x = build("spline", GRAPH, terms=7)
    assert_same(layer.materialize(x, GRAPH).sum(0), torch.eye(12).double())


@pytest.mark.parametrize("order", ["auto", "mix-first", "propagate-first"])
@pytest.mark.parametrize(
    ("name", "options", "degree"),
    [
        ("gcn", {}, 1),
        ("gat", {}, 1),
        ("chebnet", {"terms": 4}, 3),
        ("polynomial", {"terms": 5}, 4),
        ("tagcn", {"hops": 2}, 2),
    ],
)
def test_a_filter_is_exactly_zero_beyond_its_degree(name, options, degree, order):
    graph = Graph.grid(5, 6)
    hops = torch.tensor(shortest_path(graph.adjacency(), unweighted=True))
    layer, x = build(name, graph, 1, 1, bias=False, **options)
    layer.order = order
    responses = layer(torch.eye(30).double()[..., None], graph).any(2)
    for reached in (responses, layer.materialize(x, graph).any(0)):
        assert not reached[hops > degree].any()
        assert reached[hops == degree].all()


@pytest.mark.parametrize("name", ["spline", "nonparametric"])
def test_the_other_spectral_filters_are_not_local(name):
    layer, x = build(name, path(12), 1, 1, bias=False)
    assert layer.materialize(x, path(12))[:, 0, 6:].abs().max() > 1e-6


@pytest.mark.parametrize("name", ISOTROPIC)
def test_graph_layers_commute_with_a_relabelling(name):
    layer, x = build(name, GRAPH)
    order = torch.randperm(12)
    assert_same(layer(x[order], GRAPH.subgraph(order)), layer(x, GRAPH)[order])


def turn(x):
    return x.unflatten(0, (5, 5)).rot90().flatten(0, 1)


@pytest.mark.parametrize("name", ISOTROPIC)
def test_graph_layers_commute_with_a_quarter_turn_of_the_grid(name):
    graph = Graph.grid(5, 5, neighbours=8)
    layer, x = build(name, graph)
    assert_same(layer(turn(x), graph), turn(layer(x, graph)))


def test_a_convolution_does_not_commute_with_a_quarter_turn():
    layer, x = layers.Conv(3, 2, shape=(5, 5), padding=1), torch.randn(25, 3)
    assert (layer(turn(x)) - turn(layer(x))).norm() > 0.5 * layer(x).norm()
