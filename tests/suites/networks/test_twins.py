"""A network of our layers and its twin in PyG are the same thing to an optimiser."""

import copy
import dataclasses

import numpy as np
import pytest
import torch

from suites.config.recipes import Recipe
from suites.data.dataset import Dataset
from suites.networks import parts, twins
from suites.networks.constructors import Constructor
from suites.runtime.faults import Unsuited
from suites.train.step import Step, make_optimiser
from tests.suites.toys import network_of, task_of
from unified import Graph, Layer, Sparse, layers

STEPS = 12
ON_GRAPHS = ["linear", "chebnet", "gcn", "gat", "gatv2", "tagcn", "sage", "sgc", "appnp"]
ON_GRAPHS += ["graphconv", "ssg", "lg", "clustergcn"]
LAYERS = ["fc", "conv", *ON_GRAPHS]
ATLAS = ["mixhop", "le", "mf", "dirgnn", "gcnii", "transformer", "agnn", "fagcn", "feast", "eg"]
ATLAS += ["resgated", "rgcn", "monet", "nnconv", "pdn", "gin", "arma", "gatedgraph"]
ATLAS += ["antisymmetric", "gps", "gine"]
PLAIN = {"dropout": 0, "width": 4, "heads": 2, "hops": 2, "weight_decay": 1e-3}


def vertices(filled=1.0, loops=True):
    """A directed, weighted graph whose last vertex is isolated."""
    random = np.random.default_rng(0)
    ends = random.integers(29, size=(2, 90))
    ends = np.hstack([ends, [[3], [3]]]) if loops else ends[:, ends[0] != ends[1]]
    graph = Graph(ends, 30, random.uniform(0.5, 2, ends.shape[1]))
    x = random.normal(size=(30, 20)) * (random.random((30, 20)) < filled)
    return Dataset("v", "vertex", graph, x.astype(np.float32), np.arange(30) % 3, tuple("abc"))


def signals(shape=(4, 4)):
    random = np.random.default_rng(0)
    x, graph = random.normal(size=(20, 16)), Graph.knn(random.random((16, 2)), 3)
    labels = np.arange(20) % 2
    x += 2 * labels[:, None] - 1
    return Dataset("s", "signal", graph, x.astype(np.float32), labels, tuple("ab"), shape=shape)


def built(model, data, **settings):
    torch.manual_seed(0)
    recipe = Recipe().changed(PLAIN | settings)
    return network_of(layers.REGISTRY[model], recipe, data), recipe


def curve(network, recipe, data, ours):
    """In float64, so that a difference in the sixth digit is not rounding."""
    task = task_of(data, batch=6, feed="sparse" if ours else "dense")
    sparse = isinstance(task.x, Sparse)
    task.x = Sparse.from_tensor(task.x.to_dense().double()) if sparse else task.x.double()
    step = Step(
        lambda rows: task.loss(network, rows), make_optimiser(network, recipe.training, ours), False
    )
    torch.manual_seed(1)
    return torch.stack([step(task.batches("train")[0]) for _ in range(STEPS)])


def assert_twins(model, data, form="edge_index", **settings):
    ours, recipe = built(model, data, **settings)
    theirs = twins.in_pyg(ours.double(), form)
    assert not any(isinstance(module, Layer) for module in theirs.modules())
    assert parts.count(ours) == parts.count(theirs)
    expected = curve(theirs, recipe, data, ours=False)
    assert expected[-5:].mean() < expected[:5].mean()
    torch.testing.assert_close(curve(ours, recipe, data, ours=True), expected, rtol=1e-6, atol=0)


def test_every_layer_with_a_reference_has_a_twin():
    graph = Graph.grid(2, 2)
    by_name = {
        name: Constructor(cls).layer(2, 2, graph, (2, 2), {})
        for name, cls in layers.REGISTRY.items()
    }
    assert {name for name, layer in by_name.items() if layer.reference()} == {*LAYERS, *ATLAS}


@pytest.mark.parametrize("model", ON_GRAPHS)
@pytest.mark.parametrize(
    ("filled", "settings"),
    [
        (1.0, {"norm": "batch", "decay_on": "theta"}),
        (0.08, {"bias": False, "decay_on": "first"}),
        (1.0, {"residual": True, "norm": "layer", "activation": "gelu", "optimiser": "adamw"}),
    ],
    ids=["stack", "sparse", "residual"],
)
def test_same_losses_on_vertices(model, filled, settings):
    assert_twins(model, vertices(filled), **settings)


@pytest.mark.parametrize("model", ATLAS)
def test_same_losses_across_the_atlas(model):
    """Without Adam, which would blow up the rounding in a gradient that is 0."""
    settings = {"optimiser": "sgd", "rate": 0.05, "momentum": 0.5, "width": 6}
    data = vertices(0.08)
    marks = np.eye(3, dtype=np.float32)[np.arange(data.graph.num_arcs) % 3]
    assert_twins(model, dataclasses.replace(data, edge_attr=marks), **settings)
    assert_twins(model, signals(), depth=1, **settings)


@pytest.mark.parametrize("model", LAYERS)
def test_same_losses_on_signals(model):
    assert_twins(model, signals())


@pytest.mark.parametrize("model", [*ON_GRAPHS, "conv"])
def test_same_losses_with_pooling(model):
    settings = {"optimiser": "sgd", "rate": 0.1, "momentum": 0.9, "decay_on": "dense"}
    assert_twins(model, signals(), network="GC4-P4-GC4-P4-FC8", **settings)


def test_same_losses_on_a_line_of_pixels():
    assert_twins("conv", signals(shape=(16,)), network="C4-P2-C4-P4-FC8")


def test_same_losses_with_the_exact_lambda_max():
    assert_twins("chebnet", signals(), lambda_max="exact", terms=4)


@pytest.mark.parametrize("model", ["gcn", "tagcn", "sage", "sgc", "appnp", "gat", "gatv2"])
def test_a_csr_matrix_gives_the_same_function(model):
    data = vertices(loops=False)
    ours, x = built(model, data)[0], torch.from_numpy(data.features)
    torch.testing.assert_close(twins.in_pyg(ours, "csr")(x, data.graph), ours(x, data.graph))


def test_attention_refuses_a_batch_on_a_matrix():
    data = signals()
    with pytest.raises(ValueError, match="GATConv takes a batch only on an edge_index"):
        twins.in_pyg(built("gat", data)[0], "csr")(torch.from_numpy(data.features), data.graph)


def test_the_twin_has_weights_of_its_own():
    data = signals()
    ours, recipe = built("gatv2", data, network="GC4-P4-FC8")
    before = copy.deepcopy(ours.double().state_dict())
    curve(twins.in_pyg(ours), recipe, data, ours=False)
    torch.testing.assert_close(ours.state_dict(), before, rtol=0, atol=0)


def test_a_layer_that_pyg_lacks_is_unsuited():
    with pytest.raises(Unsuited, match="PyG has no counterpart of GPR"):
        twins.in_pyg(built("gpr", vertices())[0])


@pytest.mark.parametrize("which", ["all", "first", "theta", "dense"])
@pytest.mark.parametrize("model", ON_GRAPHS)
def test_twins_decay_the_same_numbers(model, which):
    def numbers(network):
        return torch.cat([p.flatten() for p in parts.decayed(network, which)]).sort().values

    for ours, _ in (
        built(model, signals(), network="GC4-FC8"),
        built(model, vertices(), residual=True, norm="layer"),
    ):
        assert torch.equal(numbers(ours), numbers(twins.in_pyg(ours)))
