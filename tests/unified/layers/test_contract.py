"""What every registered layer promises. A new entry in the registry is covered by all of it.

`test_as_module.py` and `tests/suites/train/test_check_memory.py` hold the rest of the contract.
"""

import copy
import io
import pickle
import random

import networkx as nx
import pytest
import torch

from tests.unified.cases import (
    DEVICES,
    FORMS,
    KINDS,
    NAMES,
    NEED_UNDIRECTED,
    assert_same,
    build,
    by_definition,
    directed,
    each_order,
    every_backend,
    orders,
    undirected,
)
from unified import Graph, Sparse, verify
from unified.graph.spectra import UnsuitableGraph
from unified.kernels import backends

pytestmark = pytest.mark.parametrize("name", NAMES)
GRAPH = KINDS["weighted"]
CPU_BACKEND = "torch" if backends.obstacle("numba", "cpu") else "numba"


def assert_verifies(layer, x, graph, **options):
    report = verify(layer, x, graph, **options)
    assert report.passed, f"{layer.order} on {graph.edge_index.tolist()}: {report}"


def verify_every_order(layer, x, graph, **options):
    for _ in each_order(layer, x, graph):
        assert_verifies(layer, x, graph, **options)


def graphs_for(name, backend, device):
    """Return the kinds of graph that this layer meets on this back end.

    It meets them all on the CPU's default and on a GPU. On the CPU's other back ends, whose kernels
    have tests of their own, the layers take a third of the kinds each, in turn.
    """
    if device == "cuda" and hasattr(torch.cuda, "is_pretend"):
        return [KINDS["loops"]]  # the pretend GPU is slow, and its values are the CPU's
    suitable = [
        graph for graph in KINDS.values() if graph.is_undirected or name not in NEED_UNDIRECTED
    ]
    if device == "cuda" or backend == CPU_BACKEND:
        return suitable
    return suitable[NAMES.index(name) % 3 :: 3]


@every_backend
def test_routes_agree_on_each_kind_of_graph(name, backend, device):
    # The interpreter is slow, and the kernels' own tests run it in float32.
    interpreted = (backend, device) == ("triton", "cpu")
    if interpreted and name not in FORMS:
        pytest.skip("the interpreter runs one layer of each form")
    dtypes = [torch.float64] if interpreted else [torch.float64, torch.float32]
    # An order is the form's code, so one layer of each form meets every graph in every order.
    # The others take their orders in turn.
    crossed = device == "cuda" or (backend == CPU_BACKEND and name in FORMS)
    for turn, graph in enumerate(graphs_for(name, backend, device)):
        layer, x = build(name, graph, batch=(2,))
        layer, x = layer.to(device), x.to(device)
        layer.backend = backend
        if crossed:
            verify_every_order(layer, x, graph, dtypes=dtypes)
        else:
            offered = sorted(orders(layer, x, graph))
            layer.order = offered[turn % len(offered)]
            assert_verifies(layer, x, graph, dtypes=dtypes)


@pytest.mark.parametrize(("p", "q", "bias"), [(17, 16, True), (1, 19, False), (18, 1, False)])
def test_routes_agree_on_a_real_graph_with_wide_and_narrow_signals(name, p, q, bias):
    graph = Graph.from_networkx(nx.karate_club_graph())
    layer, x = build(name, graph, p, q, bias=bias)
    bias_name = {"mf": "degree_bias", "gatedgraph": "cell.bias_ih"}.get(name, "bias")
    assert (bias_name in dict(layer.named_parameters())) == bias
    verify_every_order(layer, x, graph)


def draw_graph(rng, symmetric):
    """Return a small graph, which may have loops, repeated arcs and weights of 0."""
    n = rng.randint(1, 9)
    arcs = [(rng.randrange(n), rng.randrange(n)) for _ in range(rng.randint(0, 20))]
    # Multiples of 1/8 sum exactly, so repeated edges stay symmetric.
    weights = [0 if rng.random() < 0.15 else rng.randint(1, 40) / 8 for _ in arcs]
    if symmetric or rng.random() < 0.5:
        return undirected(arcs, n, weights)
    return directed(arcs, n, weights)


def test_routes_agree_on_generated_graphs(name):
    rng = random.Random(name)  # each layer gets other graphs, so that the forms meet many
    for _ in range(6):
        graph = draw_graph(rng, symmetric=name in NEED_UNDIRECTED)
        p, q = rng.randint(1, 4), rng.randint(1, 4)
        layer, x = build(name, graph, p, q, batch=rng.choice([(), (1,), (3,)]))
        layer.order = rng.choice(sorted(orders(layer, x, graph)))
        assert_verifies(layer, x, graph)


def test_a_directed_graph_is_refused_only_by_layers_that_need_a_fourier_basis(name):
    def run():
        layer, x = build(name, KINDS["directed"])
        return layer(x, KINDS["directed"])

    if name in NEED_UNDIRECTED:
        with pytest.raises(UnsuitableGraph, match="undirected"):
            run()
    else:
        assert run().isfinite().all()


def test_a_batch_is_its_signals_one_by_one(name):
    layer, x = build(name, GRAPH, batch=(2, 3))
    expected = torch.stack([layer(signal, GRAPH) for signal in x.flatten(0, 1)]).unflatten(
        0, (2, 3)
    )
    vertex_major = x.movedim(-2, 0).contiguous().movedim(0, -2)
    assert_same(by_definition(layer, x, GRAPH), expected)
    for _ in each_order(layer, x, GRAPH):
        assert_same(layer(x, GRAPH), expected)
        assert layer(x, GRAPH).is_contiguous()
        assert_same(layer(vertex_major, GRAPH), expected)


def test_an_empty_batch_gives_an_empty_result(name):
    layer, x = build(name, GRAPH, batch=(1,))
    shape = (0, *layer(x, GRAPH).shape[1:])
    for _ in each_order(layer, x, GRAPH):
        y = layer(x[:0], GRAPH)
        assert y.shape == shape
        assert not torch.autograd.grad(y.sum(), layer.weight)[0].any()


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_sparse_features_give_the_dense_result(name):
    layer, x = build(name, GRAPH)
    x = x * (torch.rand_like(x) < 0.6)
    x[1] = 0
    for sparse in (x.to_sparse(), x.to_sparse_csr(), Sparse.from_tensor(x)):
        assert_same(layer(sparse, GRAPH), layer(x, GRAPH))
    verify_every_order(layer, x.to_sparse(), GRAPH, dtypes=[torch.float64])


def test_the_gradient_reaches_the_stored_entries_of_sparse_features(name):
    layer, x = build(name, GRAPH)
    sparse = x.to_sparse().requires_grad_()
    for signal in (sparse, x.requires_grad_()):
        layer(signal, GRAPH).square().sum().backward()
    assert_same(sparse.grad.to_dense(), x.grad)


@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_sparse_and_sliced_allocations_equal_the_dense_one(name, batch):
    graph = GRAPH if name in NEED_UNDIRECTED else KINDS["directed"]
    layer, x = build(name, graph, batch=batch)
    s = layer.materialize(x, graph)
    assert s.shape[-3] == layer.theta.shape[2] == layer.slices
    sparse = layer.materialize(x, graph, sparse=True, budget=0)
    assert sparse.is_sparse
    assert_same(sparse.to_dense(), s)
    chosen = [layer.slices - 1, 0, 0]
    assert_same(layer.materialize(x, graph, slices=chosen), s[..., chosen, :, :])
    assert_same(layer.materialize(x, graph, slices=[0], sparse=True).to_dense(), s[..., :1, :, :])


@pytest.mark.parametrize("device", DEVICES)
def test_a_layer_follows_its_type_and_device_after_it_has_run(name, device):
    layer, x = build(name, GRAPH, dtype=torch.float32)
    expected = layer(x, GRAPH)
    y = layer.to(device, torch.float64)(x.to(device, torch.float64), GRAPH)
    assert (y.dtype, y.device.type) == (torch.float64, device)
    assert_same(y.float().cpu(), expected)
    assert torch.equal(layer.to("cpu", torch.float32)(x, GRAPH), expected)


def test_saved_and_copied_layers_are_equal_and_independent(name):
    layer, x = build(name, GRAPH)
    expected = layer(x, GRAPH)
    file = io.BytesIO()
    torch.save(layer.state_dict(), file)
    file.seek(0)
    loaded, _ = build(name, GRAPH)
    assert not torch.equal(loaded(x, GRAPH), expected)
    loaded.load_state_dict(torch.load(file, weights_only=True))
    copies = [loaded, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))]
    layer.reset_parameters()
    assert not torch.equal(layer(x, GRAPH), expected)
    for other in copies:
        assert torch.equal(other(x, GRAPH), expected)


def test_another_graph_of_the_same_size_never_meets_a_stale_operator(name):
    layer, x = build(name, GRAPH)
    layer(x, GRAPH)
    other = KINDS["star"]
    try:
        expected = by_definition(layer, x, other)
    except ValueError:
        with pytest.raises(ValueError, match="another graph"):
            layer(x, other)
    else:
        assert_same(layer(x, other), expected)


def test_a_layer_trains_after_a_first_call_in_inference_mode(name):
    graph = copy.deepcopy(GRAPH)  # with nothing cached
    layer, x = build(name, graph)
    for _ in each_order(layer, x, GRAPH):
        with torch.inference_mode():
            layer(x, graph)
        layer.zero_grad()
        layer(x.requires_grad_(), graph).square().sum().backward()
        assert all(parameter.grad.any() for parameter in layer.parameters())


def test_the_optimised_route_never_builds_the_dense_allocation(name, monkeypatch):
    layer, x = build(name, GRAPH)
    expected = by_definition(layer, x, GRAPH)
    monkeypatch.setattr(type(layer), "allocation", None)
    monkeypatch.setattr(Graph, "dense", None)
    assert_same(layer(x, copy.deepcopy(GRAPH)), expected)


def test_a_signal_of_the_wrong_shape_or_type_is_refused(name):
    layer, x = build(name, GRAPH)
    for wrong in (x[1:], x.repeat(1, 2), x[0]):
        with pytest.raises(ValueError, match=r"needs x of shape \[..., 4, "):
            layer(wrong, GRAPH)
    with pytest.raises(ValueError, match=r"x is torch\.float32"):
        layer(x.float(), GRAPH)
    with pytest.raises(ValueError, match="needs x as a tensor"):
        layer(x.numpy(), GRAPH)
    with pytest.raises(ValueError, match="float32 or float64"):
        layer.half()(x.half(), GRAPH)
