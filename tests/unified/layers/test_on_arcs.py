"""The contract, continued: PyG's arguments, values on the arcs, and batches of graphs."""

import copy
import pickle

import numpy as np
import pytest
import torch
from scipy.interpolate import BSpline
from torch_geometric.data import Batch, Data

from tests.unified.cases import (
    KINDS,
    NAMES,
    NEED_UNDIRECTED,
    Heat,
    assert_passes,
    assert_same,
    build,
    by_definition,
    each_order,
    every_backend,
    path,
    random_graph,
    star,
    undirected,
)
from unified import Graph, fourier, layers, verify
from unified.graph import edge_index_cache
from unified.graph.pattern import Arcs
from unified.graph.spectra import UnsuitableGraph
from unified.pyg.reference import reference_of

# A repeated arc, a repeated loop, a vertex with no arc into it and one with none at all.
ENDS = torch.tensor([[0, 1, 2, 0, 3, 0, 1, 1, 2], [1, 2, 0, 2, 0, 1, 1, 1, 1]])
BOTH_WAYS = torch.cat([ENDS, ENDS.flip(0)], 1)
N = 5
ON_GRAPHS = [name for name in NAMES if name not in ("fc", "conv")]
ON_ANY_GRAPH = [name for name in ON_GRAPHS if name not in ("learned", "nonparametric")]
ON_ARCS = [
    *((name, {"edge_dim": 2}) for name in ("monet", "nnconv", "pdn", "splinecnn", "gat", "gatv2")),
    ("gine", {"edge_dim": 2}),
    ("gine", {"edge_dim": 2, "eps": 0.3, "train_eps": True, "hidden_channels": 5}),
    ("nnconv", {"edge_dim": 2, "average": True}),
    ("splinecnn", {"edge_dim": 2, "degree": 3, "closed": True}),
    ("gat", {"edge_dim": 2, "concat": False}),
    *(("rgcn", {"relations": 3, **more}) for more in ({}, {"bases": 2}, {"blocks": 2})),
]


def uniform(*shape):
    """Return seeded numbers between 0.1 and 0.9."""
    return torch.rand(*shape, generator=torch.Generator().manual_seed(0)).double() * 0.8 + 0.1


def arc_values(options, count):
    return uniform(count, 2) if "edge_dim" in options else torch.arange(count) % 3


def graph_with(ends, values):
    """Return a graph whose arcs carry these features or, if they are integers, these types."""
    return Graph(ends, N, **{"features" if values.is_floating_point() else "types": values})


@pytest.mark.parametrize("name", ON_ANY_GRAPH)
def test_repeated_arcs_count_as_they_do_in_pyg(name):
    ends = BOTH_WAYS if name in NEED_UNDIRECTED else ENDS
    weight = uniform(9).repeat(ends.shape[1] // 9)
    graph = Graph(ends, N, weight, merge=False)
    layer, x = build(name, graph, batch=(2,))
    for _ in each_order(layer, x, graph):
        assert_passes(verify(layer, x, graph))
    if layer.arc_input == "weight":
        assert_same(layer(x, ends, weight), layer(x, graph))
    assert_same(layer(x, edge_index=ends.int()), layer(x, Graph(ends, N, merge=False)))


@pytest.mark.parametrize("name", ON_GRAPHS)
def test_an_edge_index_with_no_repeats_is_its_graph(name):
    graph = random_graph(6, 9)
    layer, x = build(name, graph)
    shuffled = torch.randperm(graph.num_arcs)
    weight = None if name == "rgcn" else graph.weight[shuffled]
    keywords = {}
    if name == "splinecnn":  # it needs features in [0, 1]
        keywords["edge_attr"] = weight / 2
        graph = Graph(graph.edge_index, 6, features=graph.weight / 2)
    assert_same(layer(x, graph.edge_index[:, shuffled], weight, **keywords), layer(x, graph))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ON_ANY_GRAPH if name not in ("spline", "rgcn")),
        ("chebnet", {"normalization": None}),
        ("chebnet", {"normalization": "rw"}),
    ],
)
def test_the_weights_get_their_gradient_on_every_call(name, options):
    ends = ENDS[:, ENDS[0] != ENDS[1]]
    ends = torch.cat([ends, torch.tensor([[1], [1]])], 1)
    layer, x = build(name, Graph(ends, N), **options)
    weight, direction = uniform(8).requires_grad_(), uniform(8).cos()

    def loss(weight):
        return layer(x, ends, weight).square().sum()

    for _ in range(2):
        (gradient,) = torch.autograd.grad(loss(weight), weight, materialize_grads=True)
        with torch.no_grad():
            slope = (loss(weight + 1e-6 * direction) - loss(weight - 1e-6 * direction)) / 2e-6
            torch.testing.assert_close(gradient @ direction, slope, rtol=1e-5, atol=1e-7)
            weight *= 0.9


@pytest.mark.parametrize(
    "make",
    [
        lambda: Heat(3, 2),
        lambda: layers.Spline(3, 2),
        lambda: layers.ChebNet(3, 2, lambda_max="exact"),
    ],
)
def test_the_weights_get_their_gradient_with_no_form_or_with_one_from_scipy(make):
    layer, x, ends = make().double(), uniform(4, 3), path(4).edge_index
    edge = torch.minimum(*ends)
    assert torch.autograd.gradcheck(lambda w: layer(x, ends, w[edge]), uniform(3).requires_grad_())


@every_backend
@pytest.mark.parametrize(("name", "options"), ON_ARCS)
def test_layers_read_the_features_or_types_of_each_arc(name, options, backend, device):
    values = arc_values(options, 9)
    graph = graph_with(ENDS, values)
    layer, x = build(name, graph, 4, 2, batch=(2,), **options)
    expected = layer(x, graph)
    assert_same(layer(x, ENDS, values), expected)
    assert not torch.allclose(layer(x, ENDS, values.roll(1, 0)), expected)
    layer.to(device).backend = backend
    assert_passes(verify(layer, x.to(device), graph, dtypes=[torch.float64]))


@pytest.mark.parametrize(
    ("name", "options"), [(name, options) for name, options in ON_ARCS if "edge_dim" in options]
)
def test_features_get_their_gradient(name, options):
    ends = ENDS[:, :7]  # PyG gives a gradient to a loop that a later one replaces, and so do we
    features = uniform(7, 2)
    layer, x = build(name, graph_with(ends, features), **options)
    inputs = x.requires_grad_(), features.requires_grad_()
    assert torch.autograd.gradcheck(lambda x, e: layer(x, ends, e), inputs, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(lambda x, e: layer(x, ends, e), inputs, fast_mode=True)


@every_backend
def test_gine_without_a_map_adds_the_features_as_they_are(backend, device):
    graph = graph_with(ENDS, uniform(9, 3) - 0.5)
    layer, x = build("gine", graph, batch=(2,), edge_dim=None)
    assert_same(layer.materialize(x, graph, sparse=True).to_dense(), layer.materialize(x, graph))
    layer.to(device).backend = backend
    assert_passes(verify(layer, x.to(device), graph, dtypes=[torch.float64]))


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_splines_are_scipys(degree, closed):
    ends, size = torch.stack([torch.arange(9), torch.arange(1, 10)]), 5
    e = torch.cat([uniform(6, 2), torch.tensor([[0, 1], [1, 0.5], [0.25, 0]])])
    graph = Graph(ends, 10, features=e)
    options = {"edge_dim": 2, "kernel_size": size, "degree": degree, "closed": closed}
    layer, x = build("splinecnn", graph, **options)
    spans = size if closed else size - degree
    knots, axes = np.arange(-degree, spans + degree + 1) / spans, []
    for at in e.T.numpy():
        splines = BSpline.design_matrix(at, knots, degree).toarray()
        axes.append(splines @ np.eye(size)[np.arange(splines.shape[1]) % size])
    expected = torch.tensor(np.einsum("ea,eb->bae", *axes)).flatten(0, 1)
    for s in (layer.materialize(x, graph), layer.materialize(x, graph, sparse=True).to_dense()):
        assert_same(s[:-1, ends[1], ends[0]], expected)


PARTS = [star(5), random_graph(6, 12), undirected([], 1), path(3), undirected([(0, 1)], 3)]


def batch_of(graphs):
    items = [
        Data(edge_index=graph.edge_index, edge_weight=graph.weight, num_nodes=graph.num_vertices)
        for graph in graphs
    ]
    return Batch.from_data_list(items)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ON_ANY_GRAPH),
        *(("chebnet", {"lambda_max": "exact", "normalization": n}) for n in ("sym", "rw", None)),
        ("chebnet", {"normalization": None}),
        ("spline", {"normalization": None}),
    ],
)
def test_on_a_batch_a_layer_equals_its_graphs_alone(name, options):
    batch = batch_of(PARTS)
    graph = Graph.from_pyg(batch)
    layer, x = build(name, graph, batch=(2,), **options)
    signals = x.split([part.num_vertices for part in PARTS], 1)
    expected = torch.cat(
        [layer(signal, part) for signal, part in zip(signals, PARTS, strict=True)], 1
    )
    assert_same(layer(x, graph), expected)
    assert_same(by_definition(layer, x, graph), expected)
    order = torch.randperm(graph.num_vertices)
    mixed = pickle.loads(pickle.dumps(graph.subgraph(order)))
    assert_same(layer(x[:, order], mixed), expected[:, order])
    assert_passes(verify(layer, x[:, order], mixed, dtypes=[torch.float64]))
    if layer.arc_input == "weight":
        assert_same(layer(x, batch.edge_index, batch.edge_weight, batch=batch.batch), expected)


def test_no_vector_of_a_batchs_fourier_basis_lies_in_two_graphs():
    graph = Graph.from_pyg(batch_of([path(4)] * 3))
    assert (fourier(graph).basis.view(3, 4, 12).any(1).sum(0) == 1).all()


def test_from_pyg_hands_features_to_the_layers_that_read_them_and_merges_for_the_others():
    data = Data(
        edge_index=ENDS, edge_attr=uniform(9, 2), edge_type=torch.arange(9) % 3, num_nodes=N
    )
    graph = Graph.from_pyg(data)
    assert (graph.num_arcs, graph.fingerprint) == (7, Graph(ENDS, N).fingerprint)
    for name, options in (("nnconv", {"edge_dim": 2}), ("rgcn", {"relations": 3})):
        layer, x = build(name, graph, **options)
        assert_same(layer(x, graph), layer(x, ENDS, arc_values(options, 9)))
    odd = Data(edge_index=ENDS, edge_attr=["a"] * 9, batch=torch.arange(N), num_nodes=N)
    assert Graph.from_pyg(odd).parts is None
    graph = Graph.from_pyg(data.update({"edge_attr": uniform(9, 2, 2)}))
    assert_same(layer(x, graph), layer(x, ENDS, data.edge_type))
    with pytest.raises(ValueError, match=r"edge_attr can't be read.*\[9, 2, 2\]"):
        layers.PDN(3, 2).double()(x, graph)


def test_a_graph_keeps_its_own_copy_of_the_values():
    features, layer = uniform(9, 2), layers.MoNet(3, 2, edge_dim=2).double()
    ends = ENDS.clone()
    graph, x = graph_with(ends, features), uniform(N, 3)
    expected = layer(x, graph_with(ENDS, uniform(9, 2)))
    for values in (features, ends, graph.features):
        values.zero_()
    assert torch.equal(layer(x, copy.deepcopy(graph)), expected)
    assert graph.fingerprint != graph_with(ENDS, features).fingerprint


@pytest.fixture
def indexings(monkeypatch):
    """Return a list that gains an item each time that arcs are indexed."""
    calls, index = [], Arcs.index

    def counted(*arguments):
        calls.append(None)
        return index(*arguments)

    monkeypatch.setattr(Arcs, "index", counted)
    edge_index_cache._recent.clear()
    return calls


def test_an_edge_index_is_indexed_once_and_never_served_stale(indexings):
    layer, x = build("gcn", Graph(ENDS, N))
    ends, weight = ENDS.clone(), uniform(9)
    module = reference_of(layer).module
    module.load_state_dict(reference_of(layer).state)
    for edge_index in (ends, ends, ends.clone()):
        for values in (None, weight, weight.clone().requires_grad_()):
            assert_same(layer(x, edge_index, values), module(x, edge_index, values))
    assert len(indexings) == 1
    for change in (ends.numpy()[0].sort, weight.numpy().sort, ends.data[1, :3].zero_):
        change()
        assert_same(layer(x, ends, weight), module(x, ends, weight))
    more_vertices = x.repeat(2, 1)
    assert_same(layer(more_vertices, ends), module(more_vertices, ends))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: layers.GCN(3, 2)(x[:3], ENDS), r"edge 4 \(3 -> 0\) is out of range"),
        (lambda x: layers.GCN(3, 2)(x, ENDS.T), r"shape \[2, arcs\]"),
        (lambda x: layers.GCN(3, 2)(x, ENDS.float()), "integers"),
        (lambda x: layers.GCN(3, 2)(x, ENDS, uniform(8)), r"weight must have shape \[9\]"),
        (lambda x: layers.GCN(3, 2)(x, ENDS, uniform(9) / 0), "weight of edge 0 must be finite"),
        (lambda x: layers.GCN(3, 2)(x, Graph(ENDS, N), uniform(9)), "holds its own"),
        (lambda x: layers.GCN(3, 2)(x, ENDS, batch=torch.arange(N)), "joins two graphs"),
        (lambda x: layers.RGCN(3, 2)(x, ENDS, uniform(9)), "types must be 9 integers"),
        (lambda x: layers.GCNII(3, 3)(x, ENDS, x_0=x[None]), "x_0 must have the shape"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call(uniform(N, 3).float())


@pytest.mark.parametrize(
    ("layer", "values", "message"),
    [
        (layers.PDN(3, 2, edge_dim=2), None, "edge_dim=2, and the arcs have only weights"),
        (layers.PDN(3, 2), uniform(9, 2), "edge_dim=1, and the arcs have 2"),
        (layers.RGCN(3, 2, relations=2), torch.arange(9), "an arc has type 8"),
        (layers.SplineCNN(3, 2), 2 * uniform(9), r"in \[0, 1\]"),
    ],
)
def test_arcs_that_do_not_suit_a_layer_are_refused(layer, values, message):
    with pytest.raises(UnsuitableGraph, match=message):
        layer(uniform(N, 3).float(), ENDS, values)


@pytest.mark.parametrize("name", ["gcnii", "fagcn"])
@pytest.mark.parametrize("p", [2, 3])
def test_a_block_reads_the_first_signal(name, p):
    layer, x = build(name, Graph(ENDS, N), p, 2)
    reference, start = reference_of(layer), torch.randn_like(x)
    reference.module.load_state_dict(reference.state)
    assert_same(layer(x, ENDS, x_0=start), reference.module(x, ENDS, x_0=start))
    assert not torch.allclose(layer(x, ENDS, x_0=start), layer(x, ENDS))


def spline_loss(graph, normalization="sym"):
    """Return a loss that takes one weight for each edge of the graph, and those weights at 1."""
    layer, x = build("spline", graph, normalization=normalization)
    edges = graph.edge_index[:, graph.edge_index[0] < graph.edge_index[1]]

    def loss(weight):
        return layer(x, torch.cat([edges, edges.flip(0)], 1), weight.repeat(2)).square().sum()

    return loss, torch.ones(edges.shape[1], dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("normalization", ["sym", None])
@pytest.mark.parametrize("graph", [Graph.grid(3, 3), KINDS["star"]], ids=["grid", "star"])
def test_splines_weights_get_their_gradient_where_eigenvalues_are_repeated(graph, normalization):
    loss, weight = spline_loss(graph, normalization)
    assert torch.autograd.gradcheck(loss, weight, check_forward_ad=True)
    assert_same(torch.func.jacfwd(loss)(weight), torch.func.grad(loss)(weight))
    (gradient,) = torch.autograd.grad(loss(weight), weight, create_graph=True)
    with pytest.raises(ValueError, match="only the first derivative"):
        torch.autograd.grad(gradient.square().sum(), weight)


def test_splines_weights_have_a_second_derivative_where_the_eigenvalues_are_distinct():
    assert torch.autograd.gradgradcheck(*spline_loss(Graph.grid(1, 5)))
