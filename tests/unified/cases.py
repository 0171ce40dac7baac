"""The graphs, layers and back ends that the library's tests cross with each other."""

import inspect

import pytest
import torch

from unified import Block, Graph, Layer, contract, forms, layers, planner
from unified.kernels import backends

NAMES = list(layers.REGISTRY)
NEED_UNDIRECTED = {"spline", "nonparametric"}

needs_cuda = pytest.mark.cuda
needs_torch_sparse = pytest.mark.needs("torch_sparse")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


def _backend_case(backend, device):
    reason = backends.obstacle(backend, device)
    marks = [pytest.mark.skipif(bool(reason), reason=f"{backend} on {device}: {reason}")]
    if device == "cuda":
        marks.append(needs_cuda)
    return pytest.param(backend, device, marks=marks, id=f"{backend}-{device}")


every_backend = pytest.mark.parametrize(
    ("backend", "device"),
    [_backend_case(name, "cpu") for name in backends.BACKENDS]
    + [_backend_case(name, "cuda") for name in backends.BACKENDS if name != "numba"],
)


def directed(arcs, vertices, weights=None):
    return Graph(torch.tensor(arcs, dtype=torch.long).view(-1, 2).T, vertices, weights)


def undirected(edges, vertices, weights=None):
    weighted = list(zip(edges, weights or [1.0] * len(edges), strict=True))
    weighted += [((j, i), w) for (i, j), w in weighted if i != j]
    return directed([arc for arc, _ in weighted], vertices, [w for _, w in weighted])


def star(vertices):
    return undirected([(0, leaf) for leaf in range(1, vertices)], vertices)


def path(vertices):
    return undirected([(i, i + 1) for i in range(vertices - 1)], vertices)


def random_graph(vertices, edges, seed=0, graph_type=undirected):
    generator = torch.Generator().manual_seed(seed)
    ends = torch.randint(vertices, (edges, 2), generator=generator).sort().values.unique(dim=0)
    weights = torch.rand(len(ends), generator=generator) + 0.5
    return graph_type(ends.tolist(), vertices, weights.tolist())


# Small, because the Triton interpreter takes milliseconds for each vertex.
KINDS = {
    "directed": directed([(0, 1), (1, 2), (2, 0), (0, 2), (3, 0)], 4, [1, 2, 0.5, 3, 1.5]),
    "weighted": undirected([(0, 1), (1, 2), (0, 2), (2, 3)], 4, [0.1, 2, 7, 1]),
    "zero weights": undirected([(0, 1), (1, 2), (0, 0)], 3, [2, 0, 0]),
    "loops": undirected([(0, 1), (1, 2), (0, 0), (2, 2)], 3, [1, 2, 3, 1]),
    "isolated": undirected([(0, 2)], 3),
    "no edges": undirected([], 2),
    "one vertex": undirected([], 1),
    "star": star(4),
    "disconnected": undirected([(0, 2), (1, 3)], 4, [1, 2]),
}


def build(name, graph, p=3, q=2, *, batch=(), dtype=torch.float64, **options):
    """Return a registered layer with a random bias, and a signal for it on this graph."""
    cls, n = layers.REGISTRY[name], graph.num_vertices
    accepted = inspect.signature(cls).parameters
    defaults = {"graph": graph, "shape": n, "padding": 1, "heads": 2, "hops": 2}
    options = {key: value for key, value in defaults.items() if key in accepted} | options
    if name == "gps":
        options["heads"] = 2 if q % 2 == 0 else 1  # its heads share the width
        if q < 8:
            options["norm_type"] = None  # a norm of few numbers magnifies rounding
    layer = cls(n if "in_neurons" in accepted else p, q, **options).to(dtype)
    for key, parameter in layer.named_parameters():
        if key == "bias" or (key.endswith("bias") and not parameter.any()):
            torch.nn.init.normal_(parameter)
    return layer, torch.randn(*batch, n, layer.in_channels, dtype=dtype)


def _one_of_each_form():
    """Name one layer of each form, for the slow checks.

    Forms differ by class, by whether they learn, and by what they attend to.
    """
    first_of_form = {}
    for name in NAMES:
        with torch.random.fork_rng([]):
            layer, x = build(name, KINDS["weighted"])
        layer.backend = "torch"  # nothing to compile while tests are collected
        form = layer.form(x, KINDS["weighted"])
        form = form.parts[0] if isinstance(form, forms.Sum) else form
        first_of_form.setdefault((type(form), layer.fixed, layer.smooth), name)
    return [*first_of_form.values(), "gatv2", "transformer"]  # these two have kernels of their own


FORMS = _one_of_each_form()


def orders(layer, x, graph):
    """Return the orders of contraction that the layer offers for this input."""
    offered = layer._orders(x, graph)
    assert offered
    assert set(offered) <= set(planner.ORDERS)
    return offered


def each_order(layer, x, graph):
    """Set the layer to each order that it offers, in turn."""
    for order in orders(layer, x, graph):
        layer.order = order
        yield order


def by_definition(layer, x, graph):
    if isinstance(layer, Block) or layer._bias_by_slice is not None:
        return layer._by_definition(x, graph)
    y = contract(layer.theta, layer.materialize(x, graph), x)
    return y if layer.bias is None else y + layer.bias


def assert_same(actual, expected):
    """Assert equality up to rounding, measured against the size of the result."""
    limit = 1e-10 if expected.dtype == torch.float64 else 1e-5
    size = float(expected.detach().abs().max()) if expected.numel() else 0
    torch.testing.assert_close(actual, expected, rtol=0, atol=limit * max(size, 1))


def assert_passes(report):
    assert report.passed, str(report)


class Heat(Layer):
    """S_k = exp(−t_k L): a user's layer, with nothing but its dense S."""

    def __init__(self, in_channels, out_channels, *, times=(0.5, 2.0), bias=True):
        super().__init__(in_channels, out_channels, slices=len(times), bias=bias)
        self.times = times

    def allocation(self, x, graph):
        a = graph.dense()
        return torch.stack([torch.matrix_exp(t * (a - a.sum(1).diag())) for t in self.times])
