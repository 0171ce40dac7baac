"""Running the routes of one stage, and comparing their outputs and gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from unified.graph import Graph
from unified.graph.sparse import Sparse
from unified.layer import Layer
from unified.verification.comparisons import Comparison, difference, magnitude
from unified.verification.problems import Problem
from unified.verification.routes import Route, Scope, routes_of
from unified.verification.samples import arcs_at
from unified.verification.stages import Stage

TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-5}
# In float32, a sum of more terms than this has its tolerance grow with their square root.
SHORT_SUM = 1000
# Past this many arcs, some float32 score rounds to the other side of a kink on one route. Each
# arc of a layer that is wider than KINK_WIDTH counts for more than one.
KINK_LIMIT, KINK_WIDTH = 5000, 256
# With fewer arcs that is a matter of chance, so this many nearby inputs are tried.
KINK_TRIES = 8

# The routes that our float32 is held against.
PEERS = {"reference", "torch-sparse", "optimised on torch"}

# One route's output and gradients, by the name of the quantity.
Results = dict[str, Tensor]


def run_stage(stage: Stage, memory: int, notes: list[str]) -> list[Comparison]:
    """Compare the stage's routes, at a nearby input if x lies on a kink. It adds to `notes`.

    A number that rounds across a kink spoils the gradients at one input, and a fault at all.
    """
    comparisons = _compare(stage, memory, notes)
    if not _may_lie_on_a_kink(stage, comparisons):
        return comparisons
    for _ in range(KINK_TRIES):
        nearby = _compare(stage._replace(problem=_with_nearby_x(stage.problem)), memory, notes)
        if all_passed(nearby):
            notes.append("x lay on a kink in float32, so the gradients met at an input 1% from it")
            return nearby
    return comparisons


def all_passed(comparisons: Iterable[Comparison]) -> bool:
    return all(comparison.passed for comparison in comparisons)


def _may_lie_on_a_kink(stage: Stage, comparisons: list[Comparison]) -> bool:
    """Say whether the layer has kinks, and only its gradients in float32 disagree."""
    failures = [comparison for comparison in comparisons if not comparison.passed]
    if not failures or stage.dtype == torch.float64 or stage.problem.layer.smooth:
        return False
    return all(
        failure.quantity != "output" and math.isfinite(failure.error) for failure in failures
    )


def _with_nearby_x(problem: Problem) -> Problem:
    """Return the problem with each number of x moved at random by about 1%."""
    x = problem.x
    values = (x.values if isinstance(x, Sparse) else x).detach()
    moved = values * (1 + torch.randn(values.shape).to(values) / 100)
    if isinstance(x, Sparse):
        return problem._replace(x=x.with_values(moved))
    return problem._replace(x=moved.requires_grad_(x.requires_grad))


def _compare(stage: Stage, memory: int, notes: list[str]) -> list[Comparison]:
    problem = stage.prepared()
    layer, x, _ = problem
    x_size = magnitude(x.values if isinstance(x, Sparse) else x)
    theta_size = magnitude(layer.weight)
    _randomise_biases(layer, x_size * theta_size or 1.0)
    routes = _usable_routes(stage, problem, notes)

    kinks = problem.arcs * max(1, layer.out_channels / KINK_WIDTH)
    with_gradients = stage.dtype == torch.float64 or layer.smooth or kinks <= KINK_LIMIT
    if not with_gradients:
        notes.append("the gradient has kinks, so on a large graph it is compared in float64 only")

    tolerance = TOLERANCE[stage.dtype]
    if stage.dtype == torch.float32:
        tolerance *= max(1.0, math.sqrt(_longest_sum(problem) / SHORT_SUM))
    # A result that cancels to 0 is measured against one term of its sum instead of its own noise.
    floors = {"output": x_size * theta_size, "gradient of x": theta_size}

    # Each route's results hold a gradient of Θ. Where that is large, only the first's are kept.
    keep_all = 8 * problem.parameter_count * stage.dtype.itemsize <= memory
    if not keep_all and len(routes) > 2:
        notes.append("to save memory, each route was compared with the first, not with every other")

    def compare_routes(names: tuple[str, str], a: Results, b: Results) -> list[Comparison]:
        return [
            difference(
                names, quantity, a[quantity], b[quantity], floors.get(quantity, x_size), tolerance
            )
            for quantity in a
            if quantity in b
        ]

    def compare_pairs(results_of: Callable[[str], Results]) -> list[Comparison]:
        results: dict[str, Results] = {}
        comparisons = []
        for b in routes:
            earlier = list(results)
            results[b] = results_of(b)
            if b == "optimised on sparse x":
                results[b].pop("gradient of x", None)
            for a in earlier:
                comparisons += compare_routes((a, b), results[a], results[b])
            if earlier and not keep_all:
                del results[b]
        return comparisons

    def in_own_type(name: str) -> Results:
        return _evaluate(routes[name], problem, with_gradients)

    def with_exact_peers(name: str) -> Results:
        if name not in PEERS:
            return in_own_type(name)
        exact = Stage(problem, torch.float64, stage.scope).prepared()
        route = routes_of(exact, stage.scope, sparse=False)[name]
        results = _evaluate(route, exact, with_gradients)
        return {quantity: value.float() for quantity, value in results.items()}

    comparisons = compare_pairs(in_own_type)
    if stage.dtype == torch.float32 and PEERS & routes.keys() and not all_passed(comparisons):
        # The rounding may be the reference's. Ours must then meet its exact value, as closely.
        against_exact = compare_pairs(with_exact_peers)
        if all_passed(against_exact):
            notes.append("the reference rounds too much in float32, so it was computed in float64")
            return against_exact
    return comparisons


def _randomise_biases(layer: Layer, output_size: float) -> None:
    """Draw the layer's bias, and any other bias that is 0, since a 0 would hide its fault."""

    def noise(bias: Tensor) -> Tensor:
        return torch.randn(bias.shape).to(bias) * output_size / 4

    if layer.bias is not None:
        layer.bias.data.mul_(0).add_(noise(layer.bias))  # a NaN stays
    for name, parameter in layer.named_parameters():
        if name.endswith(("_bias", ".bias")) and not parameter.any():
            parameter.data.add_(noise(parameter))


def _usable_routes(stage: Stage, problem: Problem, notes: list[str]) -> dict[str, Route]:
    """Return the stage's routes on its prepared problem, and note those that are missing."""
    routes = routes_of(problem, stage.scope, isinstance(stage.problem.x, Sparse))
    if "reference" not in routes and stage.scope is Scope.ALL:
        notes.append("no outside reference: only the dense S and the optimised form are compared")
    graph = problem.graph
    if "torch-sparse" in routes and graph and graph.adjacency(weighted=False).diagonal().any():
        del routes["torch-sparse"]
        notes.append("torch-sparse is left out on a graph with loops, whose weights it overwrites")
    return routes


def _evaluate(route: Route, problem: Problem, with_gradients: bool) -> Results:
    with torch.set_grad_enabled(with_gradients):
        y = route(problem.x)
    results = {"output": y.detach()}
    if with_gradients:
        inputs = _differentiable_inputs(problem)
        direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
        gradients = torch.autograd.grad(y, list(inputs.values()), direction, materialize_grads=True)
        for name, gradient in zip(inputs, gradients, strict=True):
            results[f"gradient of {name}"] = gradient
    return results


def _differentiable_inputs(problem: Problem) -> dict[str, Tensor]:
    inputs = {"x": problem.x, **dict(problem.layer.named_parameters())}
    return {
        name: value
        for name, value in inputs.items()
        if isinstance(value, Tensor) and value.requires_grad
    }


def _longest_sum(problem: Problem) -> float:
    """Return the most terms that are summed for an entry of y, of x's gradient or of Θ's."""
    layer, x, graph = problem
    targets, sources = layer._sides(x)
    degree = graph.cached(_most_arcs) // 2 + 1 if graph else 1
    per_channel = min(layer.slices * degree, max(targets, sources) * degree)
    channels = max(layer.in_channels, layer.out_channels)
    return max(channels * per_channel, math.prod(x.shape[:-1]))


def _most_arcs(graph: Graph) -> int:
    return int(arcs_at(graph).max())
