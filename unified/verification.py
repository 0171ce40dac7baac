"""Checking that a layer's dense S, its optimised form and its reference are one function."""

from __future__ import annotations

import copy
import importlib.util
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse.csgraph import breadth_first_order
from torch import Tensor

from unified import planner
from unified.contraction import contract
from unified.forms.base import Signal
from unified.graph import Graph
from unified.kernels.dense import true_float32
from unified.kernels.torch_backend import quiet_sparse
from unified.layer import Layer
from unified.pyg import Reference, reference_of
from unified.sparse import Sparse

TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-5}
# In float32, a sum of more terms than this has its tolerance grow with their square root.
SHORT_SUM = 1000
# The dense route gets this many bytes of S; past that, it runs on a smaller problem.
DENSE_BUDGET = 32 << 20
# Past this many arcs, some float32 score rounds to the other side of a kink on one route.
KINK_LIMIT = 5000

Route = Callable[[Tensor], Tensor]
# By route, then by quantity.
Results = dict[str, dict[str, Tensor]]


@dataclass(frozen=True)
class Comparison:
    """One quantity on two routes. `error` is the largest difference over the quantity's size."""

    routes: tuple[str, str]
    quantity: str
    dtype: torch.dtype
    error: float
    tolerance: float
    where: tuple[int, ...]
    values: tuple[float, float]

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # false for NaN

    def __str__(self) -> str:
        return (
            f"{self.routes[0]} vs {self.routes[1]}, {self.quantity}, {self.dtype}: relative error "
            f"{self.error:.2e} (limit {self.tolerance:.1e}) at {list(self.where)}, "
            f"{self.values[0]:.9g} vs {self.values[1]:.9g}"
        )


@dataclass(frozen=True)
class Report:
    """What `verify` found. `notes` say what was not checked at full size, or not at all."""

    layer: str
    comparisons: tuple[Comparison, ...]
    notes: tuple[str, ...]

    @property
    def failures(self) -> tuple[Comparison, ...]:
        return tuple(one for one in self.comparisons if not one.passed)

    @property
    def passed(self) -> bool:
        return bool(self.comparisons) and not self.failures

    def largest_error(self, dtype: torch.dtype | None = None) -> float:
        return float(np.max([c.error for c in self.comparisons if dtype in (None, c.dtype)]))

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        routes = dict.fromkeys(route for one in self.comparisons for route in one.routes)
        verdict = f"{', '.join(routes)} agree" if self.passed else "MISMATCH"
        head = f"{self.layer}: {verdict}; largest relative error {self.largest_error():.1e}"
        return "\n  ".join([head, *map(str, self.failures), *self.notes])


def verify(
    layer: Layer,
    x: Signal,
    graph: Graph | None = None,
    *,
    dtypes: Sequence[torch.dtype] = (torch.float64, torch.float32),
) -> Report:
    """Compare every pair of routes, on the output and on the gradients of x and each parameter.

    It works on a copy in eval mode, with a random bias, and leaves the random generator alone.
    """
    if not dtypes or not set(dtypes) <= TOLERANCE.keys():
        raise ValueError(f"dtypes must be among float64 and float32, got {list(dtypes)}")
    comparisons: list[Comparison] = []
    notes: list[str] = []
    if not isinstance(x, Tensor | Sparse):
        raise ValueError(f"verify needs x as a tensor, got {type(x).__name__}")
    sparse = not isinstance(x, Tensor) or x.layout != torch.strided
    x = x.to_dense().detach()
    if not x.numel():
        raise ValueError(f"x of shape {list(x.shape)} holds nothing to compare")
    layer._checked(x.to(layer.weight.dtype), graph)
    with (
        torch.random.fork_rng([]),
        torch.inference_mode(False),
        torch.enable_grad(),
        true_float32(),
    ):
        torch.default_generator.manual_seed(0)
        problems = [(layer, x, graph)]
        if not _fits(layer, x):
            problems.append(_shrink(layer, x, graph))
            notes.append(
                f"the dense S is over budget: it ran on {problems[1][1].shape[-2]} vertices"
            )
        for problem, dtype in itertools.product(problems, dtypes):
            dense = problem is problems[-1]
            comparisons += _compare(*problem, dtype, dense, sparse, notes)
    return Report(type(layer).__name__, tuple(comparisons), tuple(dict.fromkeys(notes)))


def _fits(layer: Layer, x: Tensor) -> bool:
    return layer._dense_bytes(x, layer.slices) * 8 // x.element_size() <= DENSE_BUDGET


def _shrink(layer: Layer, x: Tensor, graph: Graph | None) -> tuple[Layer, Tensor, Graph | None]:
    """Halve the problem until its S fits, keeping a seeded neighbourhood so that edges remain."""
    x, order = x.reshape(-1, *x.shape[-2:])[:2] if x.dim() > 2 else x, np.arange(x.shape[-2])
    if isinstance(graph, Graph) and graph.num_vertices == len(order) and graph.num_arcs:
        start = int(np.random.default_rng(0).choice(graph.edge_index[0].cpu().numpy()))
        near = breadth_first_order(graph.adjacency(weighted=False), start, False, False)
        order = np.concatenate([near, np.setdiff1d(order, near)])
    else:
        graph = None if graph is None or graph.num_vertices != len(order) else graph
    size = min(len(order), 512)
    while True:
        part = None if graph is None else graph.subgraph(order[:size])
        smaller, vertices = layer._smaller(part, size)
        signal = x[..., order[:vertices], :]
        if _fits(smaller, signal) or size == 1:
            if smaller is not layer:
                smaller.order, smaller.backend = layer.order, layer.backend
            return smaller.to(x.device), signal, part
        size //= 2


def _routes(layer: Layer, graph: Graph | None, dense: bool, sparse: bool) -> dict[str, Route]:
    def by_definition(x: Tensor) -> Tensor:
        y = contract(layer.theta, layer.materialize(x, graph), x)
        return y if layer.bias is None else y + layer.bias

    routes: dict[str, Route] = {"dense": by_definition} if dense else {}
    routes["optimised"] = lambda x: layer(x, graph)
    if sparse:
        routes["optimised on sparse x"] = lambda x: layer(x.detach().to_sparse(), graph)
    if (reference := reference_of(layer)) is not None:
        routes["reference"] = lambda x: reference.call(_module(reference), x, graph)
        if reference.takes_adjacency and graph and importlib.util.find_spec("torch_sparse"):
            routes["torch-sparse"] = lambda x: _on_sparse_tensor(reference, x, graph)
    return routes


def _second_order(layer: Layer, x: Tensor, graph: Graph | None) -> dict[str, Route]:
    """The form in another order, or in its only one again: a lone route would hide even a NaN."""
    form, _, shapes = layer._prepare(x, graph)
    options = form.work(shapes)
    first = planner.choose(options, shapes, layer.order)
    others = {order: work for order, work in options.items() if order != first}
    twin = copy.copy(layer)  # on the same parameters
    twin.order = planner.choose(others or options, shapes)
    return {f"optimised {twin.order}": lambda x: twin(x, graph)}


def _module(reference: Reference) -> Callable[..., Tensor]:
    """The reference module running on our parameters, so that its gradients are theirs too."""
    return lambda *args, **options: torch.func.functional_call(
        reference.module, reference.state, args, options, strict=True
    )


def _on_sparse_tensor(reference: Reference, x: Tensor, graph: Graph) -> Tensor:
    from torch_sparse import SparseTensor

    (source, target), weight = graph.edge_index, graph.weight.to(x.dtype)
    sizes = (graph.num_vertices, graph.num_vertices)
    adjacency = SparseTensor(row=target, col=source, value=weight, sparse_sizes=sizes)
    module = _module(reference)
    with quiet_sparse():
        y = torch.stack([module(one, adjacency) for one in x.reshape(-1, *x.shape[-2:])])
    return y.reshape(*x.shape[:-1], -1)


def _compare(
    layer: Layer,
    x: Tensor,
    graph: Graph | None,
    dtype: torch.dtype,
    dense: bool,
    sparse: bool,
    notes: list[str],
) -> list[Comparison]:
    layer = copy.deepcopy(layer).to(dtype).eval().requires_grad_()
    x = x.to(dtype, copy=True).requires_grad_()
    graph = graph.to(x.device) if isinstance(graph, Graph) else None
    x_size, theta_size = (float(t.detach().abs().max()) for t in (x, layer.weight))
    if layer.bias is not None:
        bias = torch.randn(layer.bias.shape).to(x) * (x_size * theta_size or 1.0) / 4
        layer.bias.data.mul_(0).add_(bias)  # a NaN stays

    routes = _routes(layer, graph, dense, sparse)
    if "reference" not in routes:
        notes.append("no outside reference: only the dense S and the optimised form are compared")
        if not dense:
            routes |= _second_order(layer, x, graph)
    if "torch-sparse" in routes and graph and graph.adjacency(weighted=False).diagonal().any():
        del routes["torch-sparse"]
        notes.append("torch-sparse is left out on a graph with loops, whose weights it overwrites")

    inputs = {"x": x, **dict(layer.named_parameters())}
    arcs = (graph.num_arcs + graph.num_vertices if graph else 0) * math.prod(x.shape[:-2])
    if dtype == torch.float32 and not layer.smooth and arcs > KINK_LIMIT:
        inputs = {}
        notes.append("the gradient has kinks, so at full size it is compared in float64 only")
    results = {name: _evaluate(route, x, inputs) for name, route in routes.items()}
    results.get("optimised on sparse x", {}).pop("gradient of x", None)

    tolerance = TOLERANCE[dtype]
    if dtype == torch.float32:
        tolerance *= max(1.0, math.sqrt(_longest_sum(layer, x, graph) / SHORT_SUM))
    # A result that cancels to 0 is measured against one term of its sum instead of its own noise.
    floors = {"output": x_size * theta_size, "gradient of x": theta_size}

    def pairs(of: Results) -> list[Comparison]:
        return [
            _difference((a, b), name, of[a][name], of[b][name], floors.get(name, x_size), tolerance)
            for a, b in itertools.combinations(of, 2)
            for name in of[a]
            if name in of[b]
        ]

    found = pairs(results)
    if dtype == torch.float32 and "reference" in routes and not all(one.passed for one in found):
        # The rounding may be the reference's. Ours must then meet its exact value, as closely.
        again = pairs(results | _outside_in_float64(layer, x, graph, results, bool(inputs)))
        if all(one.passed for one in again):
            notes.append("the reference rounds too much in float32, so it was computed in float64")
            return again
    return found


def _outside_in_float64(
    layer: Layer, x: Tensor, graph: Graph | None, results: Results, gradients: bool
) -> Results:
    """Those of these results that are other libraries', rounded to float32 only at the end."""
    layer, x = copy.deepcopy(layer).double(), x.detach().double().requires_grad_()
    inputs = {"x": x, **dict(layer.named_parameters())} if gradients else {}
    return {
        name: {quantity: value.float() for quantity, value in _evaluate(route, x, inputs).items()}
        for name, route in _routes(layer, graph, dense=False, sparse=False).items()
        if name in results and name != "optimised"
    }


def _evaluate(route: Route, x: Tensor, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    y = route(x)
    results = {"output": y.detach()}
    if inputs:
        direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
        gradients = torch.autograd.grad(y, list(inputs.values()), direction, materialize_grads=True)
        results |= {f"gradient of {name}": g for name, g in zip(inputs, gradients, strict=True)}
    return results


def _longest_sum(layer: Layer, x: Tensor, graph: Graph | None) -> float:
    """The terms in an entry of y or of x's gradient, or in an entry of Θ's."""
    targets, sources = layer._sides(x)
    degree = int(graph.edge_index.flatten().bincount(minlength=1).max()) // 2 + 1 if graph else 1
    per_channel = min(layer.slices * degree, max(targets, sources) * degree)
    channels = max(layer.in_channels, layer.out_channels)
    return max(channels * per_channel, math.prod(x.shape[:-1]))


def _difference(
    routes: tuple[str, str], quantity: str, a: Tensor, b: Tensor, floor: float, tolerance: float
) -> Comparison:
    if a.shape != b.shape:
        quantity = f"{quantity} of shapes {list(a.shape)} and {list(b.shape)}"
        return Comparison(routes, quantity, a.dtype, math.inf, tolerance, (), (math.nan, math.nan))
    gap = (a - b).abs()
    where = tuple(map(int, np.unravel_index(int(gap.argmax()), gap.shape)))  # NaN ranks highest
    size = max(float(a.abs().max()), float(b.abs().max()), floor) or 1.0
    values = float(a[where]), float(b[where])
    return Comparison(routes, quantity, a.dtype, float(gap[where]) / size, tolerance, where, values)
