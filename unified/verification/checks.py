"""Checking that a layer's dense S, its optimised form and its reference are one function."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from unified.forms.base import Signal
from unified.graph import Graph
from unified.graph.sparse import Sparse
from unified.kernels.precision import direct_convolutions, true_float32
from unified.layer import Layer, check_sizes
from unified.verification import renumbering
from unified.verification.comparisons import Comparison, Report, difference, magnitude
from unified.verification.problems import Problem, arcs_at
from unified.verification.routes import Reach, Route, routes_of

TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-5}
# In float32, a sum of more terms than this has its tolerance grow with their square root.
SHORT_SUM = 1000
# The dense route gets this many bytes of S; past that, it runs on a smaller problem.
DENSE_BUDGET = 32 << 20
# About how many bytes `verify` spends on the reference and on float64, unless it is told.
MEMORY = 4 << 30
# Past this many arcs, some float32 score rounds to the other side of a kink on one route.
KINK_LIMIT = 5000
# Below it that is a matter of chance, up to this width, so these many nearby inputs are tried.
KINK_WIDTH, KINK_TRIES = 256, 8
# Vertices on which the layer is tried under another numbering.
RENUMBERED = 64

# The routes that our float32 is held against.
PEERS = {"reference", "torch-sparse", "optimised on torch"}

# One route's, by quantity.
Results = dict[str, Tensor]


def verify(
    layer: Layer,
    x: Signal,
    graph: Graph | None = None,
    *,
    dtypes: Sequence[torch.dtype] = (torch.float64, torch.float32),
    memory: int = MEMORY,
) -> Report:
    """Compare every pair of routes, on the output and on the gradients of x and each parameter.

    It works on a copy in eval mode, with a random bias, and leaves the random generator alone.
    What would take more than about `memory` bytes is done on a part of the problem. The notes warn
    of a graph layer that is not equivariant on a part of up to 64 vertices.

    It uses the layer's `order` and `backend`, and turns off TF32, autocast and cuDNN while it runs.
    Past 32 MiB of S, the dense route runs on a part of at most 512 vertices, grown from a seeded
    arc, the largest hub, a loop and an isolated vertex. The form still meets the reference at full
    size or, without one, itself in a second order. Past `memory`, all routes meet on such a part;
    at full size there is then float32 alone, and at worst the form against itself on torch's
    kernels.

    In float32, a number may round across a ReLU's kink on one route. So past 5,000 arcs, such a
    layer's gradients are compared in float64 only. Below that, if only those disagree, up to 8
    inputs within 1% of x are tried at the same tolerance.
    """
    if not dtypes or not set(dtypes) <= TOLERANCE.keys():
        raise ValueError(f"dtypes must be among float64 and float32, got {list(dtypes)}")
    if not isinstance(x, Tensor | Sparse):
        raise ValueError(f"verify needs x as a tensor, got {type(x).__name__}")
    check_sizes(memory=memory)
    if not math.prod(x.shape):
        raise ValueError(f"x of shape {list(x.shape)} holds nothing to compare")
    if isinstance(x, Tensor) and x.layout != torch.strided:
        x = Sparse.from_tensor(x.detach()) if x.dim() == 2 else x.to_dense()
    with torch.no_grad():
        graph = layer._graph_of_call(x, graph)
    layer._checked(_cast(x, layer.weight.dtype), graph)
    whole = Problem(layer, x, graph if isinstance(graph, Graph) else None)
    comparisons: list[Comparison] = []
    notes: list[str] = []
    cause = ""
    with (
        torch.random.fork_rng([]),
        torch.inference_mode(False),
        torch.enable_grad(),
        true_float32(),
        direct_convolutions(),
    ):
        torch.default_generator.manual_seed(0)
        for problem, dtype, reach in _planned(whole, dtypes, memory, notes):
            comparisons += (found := _off_the_kinks(problem, dtype, reach, memory, notes))
            if not cause and not all(math.isfinite(one.error) for one in found):
                cause = _not_finite(problem, dtype, reach)
                if cause and problem is not whole:
                    cause += f", on a part of {problem.x.shape[-2]} vertices"
        if all(one.passed for one in comparisons) and _follows_numbering(problem):
            notes.insert(0, renumbering.WARNING)
    return Report(type(layer).__name__, tuple(comparisons), tuple(dict.fromkeys(notes)), cause)


def _planned(
    whole: Problem, dtypes: Sequence[torch.dtype], memory: int, notes: list[str]
) -> Iterator[tuple[Problem, torch.dtype, Reach]]:
    """Every route runs in every type on the whole problem or, failing that, on a part."""
    dense_room = min(DENSE_BUDGET, memory // 8) // 8

    def affords(size: int, dtype: torch.dtype = torch.float64) -> bool:
        return size * dtype.itemsize <= memory

    if whole.dense_size <= dense_room and affords(whole.own_size + whole.outside_size):
        yield from ((whole, dtype, Reach.ALL) for dtype in dtypes)
        return
    # No part is smaller than its Θ, and x may be as large as that.
    part = whole.part(
        lambda one: one.dense_size <= dense_room and affords(one.outside_size - one.parameters)
    )
    small = 8 * whole.dense_size <= DENSE_BUDGET
    narrowest = min(dtypes, key=lambda dtype: dtype.itemsize)
    if part.x.shape == whole.x.shape and part.dense_size == whole.dense_size:
        yield from ((whole, dtype, Reach.ALL) for dtype in dtypes)
        return
    if (small or not whole.layer._has_form) and not _defined(part):
        roomy = small and (isinstance(whole.x, Tensor) or affords(whole.outside_size))
        only = "" if roomy else ", against its dense S alone"
        notes.append(f"the layer is not defined on a part of its graph, so it ran whole{only}")
        for dtype in dtypes if small else [narrowest]:
            yield whole, dtype, Reach.ALL if roomy else Reach.DEFINITION
        return
    size = f"{part.x.shape[-2]} vertices"
    # Whatever the sizes, the narrowest type runs on the whole problem.
    afforded = [one for one in dtypes if affords(whole.own_size + whole.outside_size, one)]
    if affords(whole.outside_size, narrowest):
        if whole.dense_size > dense_room:
            notes.append(f"the dense S is over budget: it ran on {size}")
        if set(dtypes) - {*afforded, narrowest}:
            notes.append(f"to save memory, float64 was compared on {size} only")
        yield from ((whole, one, Reach.OUTSIDE) for one in dict.fromkeys([*afforded, narrowest]))
    else:
        notes.append(
            f"to save memory, the routes met on {size}; "
            "at full size, the form was checked against itself on torch's kernels"
        )
        yield whole, narrowest, Reach.ITSELF
    yield from ((part, dtype, Reach.ALL) for dtype in dtypes)


def _defined(part: Problem) -> bool:
    """A user's layer may be made for its own graph, or divide by a degree that the part lacks."""
    copied = _copied(part, torch.float64, Reach.ALL)
    try:
        with torch.no_grad():
            routes = routes_of(copied, Reach.ALL, sparse=False).values()
            return all(route(copied.x).isfinite().all() for route in routes)
    except Exception:
        return False


def _follows_numbering(problem: Problem) -> bool:
    """Of a graph layer, on a small part. One that refuses any other graph says so itself."""
    if not (problem.graph and problem.layer._on_graph):
        return False
    try:
        part = problem.part(lambda one: one.x.shape[-2] <= RENUMBERED)
        layer, x, graph = _copied(part, torch.float64, Reach.ALL)
        assert graph is not None
        layer.backend = "torch"
        with torch.no_grad():  # on noise, since the user's x may be the same at every vertex
            found = renumbering.departure(layer, torch.randn(x.shape).to(layer.weight), graph)
    except Exception:
        return False
    return found > renumbering.TOLERANCE


def _cast(x: Signal, dtype: torch.dtype) -> Signal:
    """Apart from the caller's graph of gradients, and copied only if it must be."""
    if isinstance(x, Sparse):
        x = copy.deepcopy(x.with_values(x.values.detach())) if x.rows.index.is_inference() else x
        return x.with_values(x.values.detach().to(dtype, copy=x.values.is_inference()))
    return x.detach().to(dtype, copy=x.is_inference())


def _copied(problem: Problem, dtype: torch.dtype, reach: Reach) -> Problem:
    """In this type and in eval mode, with a gradient wanted of whatever can have one."""
    original, x, graph = problem
    layer = copy.deepcopy(original).to(dtype).eval()
    _thaw(layer)
    # At the largest sizes x's gradient is worth its memory only to a caller who needs it.
    wanted = reach in (Reach.ALL, Reach.OUTSIDE) or (isinstance(x, Tensor) and x.requires_grad)
    x = _cast(x, dtype)
    return Problem(
        layer, x.to_dense().requires_grad_() if wanted else x, graph and graph.to(x.device)
    )


def _thaw(layer: Layer) -> None:
    """A fixed S may read a frozen parameter, so there only those of Θ and the bias are thawed."""
    frozen = [p for p in layer.parameters() if p.is_floating_point() and not p.requires_grad]
    for parameter in frozen:
        parameter.requires_grad_()
    if layer.fixed and frozen:
        total = layer.theta.sum() + (0 if layer.bias is None else layer.bias.sum())
        reached = torch.autograd.grad(total, frozen, allow_unused=True)
        for parameter, gradient in zip(frozen, reached, strict=True):
            parameter.requires_grad_(gradient is not None)


def _inputs(problem: Problem) -> dict[str, Tensor]:
    named = {"x": problem.x, **dict(problem.layer.named_parameters())}
    return {k: v for k, v in named.items() if isinstance(v, Tensor) and v.requires_grad}


def _off_the_kinks(
    problem: Problem, dtype: torch.dtype, reach: Reach, memory: int, notes: list[str]
) -> list[Comparison]:
    """A number that rounds across a kink spoils the gradients at one input, and a fault at all."""
    found = _compare(problem, dtype, reach, memory, notes)
    failed = [one for one in found if not one.passed]
    by_chance = all(one.quantity != "output" and math.isfinite(one.error) for one in failed)
    if dtype == torch.float64 or problem.layer.smooth or not (failed and by_chance):
        return found
    x = problem.x
    values = (x.values if isinstance(x, Sparse) else x).detach()
    for _ in range(KINK_TRIES):
        moved = values * (1 + torch.randn(values.shape).to(values) / 100)
        moved.requires_grad_(isinstance(x, Tensor) and x.requires_grad)
        near = problem._replace(x=x.with_values(moved) if isinstance(x, Sparse) else moved)
        again = _compare(near, dtype, reach, memory, notes)
        if all(one.passed for one in again):
            notes.append("x lay on a kink in float32, so the gradients met at an input 1% from it")
            return again
    return found


def _compare(
    given: Problem, dtype: torch.dtype, reach: Reach, memory: int, notes: list[str]
) -> list[Comparison]:
    layer, x, graph = problem = _copied(given, dtype, reach)
    x_size = magnitude(x.values if isinstance(x, Sparse) else x)
    theta_size = magnitude(layer.weight)
    if layer.bias is not None:
        bias = torch.randn(layer.bias.shape).to(layer.bias) * (x_size * theta_size or 1.0) / 4
        layer.bias.data.mul_(0).add_(bias)  # a NaN stays
    for name, other in layer.named_parameters():
        if name.endswith(("_bias", ".bias")) and not other.any():  # a 0 would hide its fault
            other.data.add_(torch.randn(other.shape).to(other) * (x_size * theta_size or 1.0) / 4)

    routes = routes_of(problem, reach, isinstance(given.x, Sparse))
    if "reference" not in routes and reach is Reach.ALL:
        notes.append("no outside reference: only the dense S and the optimised form are compared")
    if "torch-sparse" in routes and graph and graph.adjacency(weighted=False).diagonal().any():
        del routes["torch-sparse"]
        notes.append("torch-sparse is left out on a graph with loops, whose weights it overwrites")

    kinks = problem.arcs * max(1, layer.out_channels / KINK_WIDTH)
    gradients = dtype == torch.float64 or layer.smooth or kinks <= KINK_LIMIT
    if not gradients:
        notes.append("the gradient has kinks, so on a large graph it is compared in float64 only")

    tolerance = TOLERANCE[dtype]
    if dtype == torch.float32:
        tolerance *= max(1.0, math.sqrt(_longest_sum(*problem) / SHORT_SUM))
    # A result that cancels to 0 is measured against one term of its sum instead of its own noise.
    floors = {"output": x_size * theta_size, "gradient of x": theta_size}

    # Each route's results hold a gradient of Θ. Where that is large, only the first's are kept.
    kept = len(routes) if 8 * problem.parameters * dtype.itemsize <= memory else 1
    if kept < len(routes) - 1:
        notes.append("to save memory, each route was compared with the first, not with every other")

    def pairs(results_of: Callable[[str], Results]) -> list[Comparison]:
        held: dict[str, Results] = {}
        found = []
        for b in routes:
            held[b] = results_of(b)
            if b == "optimised on sparse x":
                held[b].pop("gradient of x", None)
            found += [
                difference(
                    (a, b), key, held[a][key], held[b][key], floors.get(key, x_size), tolerance
                )
                for a in held
                for key in held[a]
                if a != b and key in held[b]
            ]
            if len(held) > kept:
                del held[b]
        return found

    def as_given(name: str) -> Results:
        return _evaluate(routes[name], problem, gradients)

    def peers_in_float64(name: str) -> Results:
        if name not in PEERS:
            return as_given(name)
        exact = _copied(problem, torch.float64, reach)
        results = _evaluate(routes_of(exact, reach, sparse=False)[name], exact, gradients)
        return {quantity: value.float() for quantity, value in results.items()}

    found = pairs(as_given)
    if dtype == torch.float32 and PEERS & routes.keys() and not all(one.passed for one in found):
        # The rounding may be the reference's. Ours must then meet its exact value, as closely.
        again = pairs(peers_in_float64)
        if all(one.passed for one in again):
            notes.append("the reference rounds too much in float32, so it was computed in float64")
            return again
    return found


def _evaluate(route: Route, problem: Problem, gradients: bool) -> Results:
    with torch.set_grad_enabled(gradients):
        y = route(problem.x)
    results = {"output": y.detach()}
    if gradients:
        inputs = _inputs(problem)
        direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
        found = torch.autograd.grad(y, list(inputs.values()), direction, materialize_grads=True)
        results |= {f"gradient of {name}": g for name, g in zip(inputs, found, strict=True)}
    return results


def _not_finite(given: Problem, dtype: torch.dtype, reach: Reach) -> str:
    """Which of the things that every route starts from holds a NaN or an infinity, if any."""
    layer, x, graph = _copied(given, dtype, reach)

    def first(name: str, values: Tensor) -> str:
        if (bad := ~values.isfinite()).any():
            where = [int(i) for i in np.unravel_index(int(bad.byte().argmax()), bad.shape)]
            return f"{name} is not finite: it holds {values[tuple(where)].item()} at {where}"
        return ""

    stored = ("the list of x's entries", x.values[:, 0]) if isinstance(x, Sparse) else ("x", x)
    for name, values in [stored, *layer.named_parameters()]:
        if cause := first(name, values):
            return cause
    held = reach.dense or not layer._has_form
    return first("S", layer.materialize(x, graph)) if held else ""


def _longest_sum(layer: Layer, x: Signal, graph: Graph | None) -> float:
    """The terms in an entry of y or of x's gradient, or in an entry of Θ's."""
    targets, sources = layer._sides(x)
    degree = graph.cached(_most_arcs) // 2 + 1 if graph else 1
    per_channel = min(layer.slices * degree, max(targets, sources) * degree)
    channels = max(layer.in_channels, layer.out_channels)
    return max(channels * per_channel, math.prod(x.shape[:-1]))


def _most_arcs(graph: Graph) -> int:
    return int(arcs_at(graph).max())
