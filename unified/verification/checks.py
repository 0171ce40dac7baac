"""The entry point, `verify`, which runs the stages and writes the report."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from unified.forms.base import Signal
from unified.graph import Graph
from unified.graph.sparse import Sparse
from unified.kernels.precision import direct_convolutions, true_float32
from unified.layer import Layer, check_sizes
from unified.verification import renumbering
from unified.verification.comparisons import Comparison, Report
from unified.verification.evaluation import TOLERANCE, all_passed, run_stage
from unified.verification.problems import Problem, detached
from unified.verification.stages import Stage, plan

# About how many bytes `verify` spends on the reference and on float64, by default.
MEMORY = 4 << 30
# The layer is tried under another numbering on a part of at most this many vertices.
RENUMBERED = 64


def verify(
    layer: Layer,
    x: Signal,
    graph: Graph | None = None,
    *,
    dtypes: Sequence[torch.dtype] = (torch.float64, torch.float32),
    memory: int = MEMORY,
    max_arcs: int | None = None,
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

    `max_arcs` bounds the time. Past so many arcs, counting a loop on each vertex and each signal of
    a batch, a sample that is grown in the same way stands in for the full size. A fault that shows
    only outside the sample is then missed, and a note gives its size.

    In float32, a number may round across a ReLU's kink on one route. So past 5,000 arcs, such a
    layer's gradients are compared in float64 only. Below that, if only those disagree, up to 8
    inputs within 1% of x are tried at the same tolerance.
    """
    if not dtypes or not set(dtypes) <= TOLERANCE.keys():
        raise ValueError(f"dtypes must be among float64 and float32, got {list(dtypes)}")
    if not isinstance(x, Tensor | Sparse):
        raise ValueError(f"verify needs x as a tensor, got {type(x).__name__}")
    check_sizes(memory=memory)
    if max_arcs is not None:
        check_sizes(max_arcs=max_arcs)
    if not math.prod(x.shape):
        raise ValueError(f"x of shape {list(x.shape)} holds nothing to compare")
    if isinstance(x, Tensor) and x.layout != torch.strided:
        x = Sparse.from_tensor(x.detach()) if x.dim() == 2 else x.to_dense()
    with torch.no_grad():
        graph = layer._graph_of_call(x, graph)
    layer._checked(detached(x, layer.weight.dtype), graph)
    whole = Problem(layer, x, graph if isinstance(graph, Graph) else None)
    comparisons: list[Comparison] = []
    cause = ""
    with (
        torch.random.fork_rng([]),
        torch.inference_mode(False),
        torch.enable_grad(),
        true_float32(),
        direct_convolutions(),
    ):
        torch.default_generator.manual_seed(0)
        stages, notes = plan(whole, dtypes, memory, max_arcs)
        for stage in stages:
            latest = run_stage(stage, memory, notes)
            comparisons += latest
            if not cause and not all(math.isfinite(comparison.error) for comparison in latest):
                cause = _non_finite_input(stage)
                if cause and stage.problem is not whole:
                    cause += f", on a part of {stage.problem.x.shape[-2]} vertices"
        if all_passed(comparisons) and _depends_on_numbering(stages[-1].problem):
            notes.insert(0, renumbering.WARNING)
    return Report(type(layer).__name__, tuple(comparisons), tuple(dict.fromkeys(notes)), cause)


def _depends_on_numbering(problem: Problem) -> bool:
    """Say whether a graph layer fails to be equivariant, on a small part of the problem.

    A layer that refuses any graph but its own gets no warning, since it says so itself.
    """
    if not (problem.graph and problem.layer._on_graph):
        return False
    try:
        part = problem.part(lambda part: part.x.shape[-2] <= RENUMBERED)
        layer, x, graph = part.copied(torch.float64)
        assert graph is not None
        layer.backend = "torch"
        noise = torch.randn(x.shape).to(layer.weight)  # the user's x may be alike at every vertex
        with torch.no_grad():
            change = renumbering.equivariance_error(layer, noise, graph)
    except Exception:
        return False
    return change > renumbering.TOLERANCE


def _non_finite_input(stage: Stage) -> str:
    """Say where x, a parameter or S holds a NaN or an infinity. It is empty if none does."""
    layer, x, graph = stage.prepared()
    signal = ("the list of x's entries", x.values[:, 0]) if isinstance(x, Sparse) else ("x", x)
    for name, values in [signal, *layer.named_parameters()]:
        if cause := _first_non_finite(name, values):
            return cause
    if stage.scope.has_dense or not layer._has_form:
        return _first_non_finite("S", layer.materialize(x, graph))
    return ""


def _first_non_finite(name: str, values: Tensor) -> str:
    bad = ~values.isfinite()
    if not bad.any():
        return ""
    where = [int(i) for i in np.unravel_index(int(bad.byte().argmax()), bad.shape)]
    return f"{name} is not finite: it holds {values[tuple(where)].item()} at {where}"
