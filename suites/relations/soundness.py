"""Whether a layer is correct, as far as that can be tested, as plain data with its words."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from suites.core.messages import listed
from suites.inspection import matrix
from suites.networks.constructors import Constructor
from suites.relations import probes
from suites.relations.probes import VERTICES, Specimen, plain_graphs
from suites.runtime import faults
from unified import Graph, Layer
from unified.analysis.probe import float_parameters
from unified.pyg.reference import reference_of

PASS = "pass"
# Of a central difference in float64. One input may lie on a kink, so several are tried.
STEP, AGREE, TRIES = 1e-6, 1e-4, 3


def soundness(kind: Constructor, portrait: dict[str, Any]) -> dict[str, Any]:
    """A fault on one of `verify`'s graphs fails the layer. What may be meant raises a doubt."""
    one, graphs = Specimen.of(kind), matrix.awkward_graphs()
    check = _routes if kind.verified else _runs
    on_graphs = {name: _tried(functools.partial(check, one, name, g)) for name, g in graphs.items()}
    words = portrait["words"]["equivariant"]
    others = {
        "it is equivariant": {True: PASS, False: words}.get(
            portrait["equivariant"], f"n/a: {words}"
        )
    }
    others |= {name: _tried(functools.partial(test, one)) for name, (test, _) in DOUBTS.items()}
    failed = [name for name, result in on_graphs.items() if not result.startswith((PASS, "n/a"))]
    doubts = [name for name, result in others.items() if not result.startswith((PASS, "n/a"))]
    with probes.probing():
        layer = next(
            (m for m in one.built(plain_graphs()[0]).modules() if isinstance(m, Layer)), None
        )
    lead, shown = _standing(layer if kind.verified else None, portrait)
    if failed:
        lead = f"No: it fails on {len(failed)} of {len(graphs)} small graphs ({', '.join(failed)})."
    elif doubts:
        said = (DOUBTS[name][1] if name in DOUBTS else "it is not equivariant" for name in doubts)
        lead = f"In doubt: {'; '.join(said)}."
    what = "its routes agree" if kind.verified else "it runs, and is finite"
    return {
        "failed": bool(failed),
        # Whether each step costs the square of the vertices.
        "dense": layer is not None
        and not layer._has_form
        and not (layer.fixed and portrait["reach"] is not None),
        "short": lead,
        "points": [shown],
        "checks": {f"{what}: {name}": result for name, result in on_graphs.items()} | others,
    }


def of_failure(reason: str) -> dict[str, Any]:
    """Return the soundness of a layer whose checks could not be finished."""
    return {
        "failed": True,
        "dense": False,
        "short": f"No: {reason}.",
        "points": ["The checks could not be finished."],
        "checks": {"it runs on small graphs": f"no: {reason}"},
    }


def _standing(layer: Layer | None, portrait: dict[str, Any]) -> tuple[str, str]:
    """What it means if every check passes, and what was compared."""
    if layer is None:
        twin = " In eval mode, it equals a verified layer of the atlas." * any(
            all(c["model"] != known["model"] for c in portrait["caveats"]) and "then" not in known
            for known in portrait["equal"]
        )
        return (
            f"Not verified, though no check found a fault.{twin}",
            "It is no unified.Layer, so it has no dense S to be held to.",
        )
    both = "outputs and gradients were compared in float64 and float32"
    if reference_of(layer) is not None:
        return (
            "Yes: its dense S, its form and its outside reference agree.",
            f"On each graph, the three routes' {both}.",
        )
    if layer._has_form:
        return (
            "Yes, against its own definition: its form agrees with its dense S.",
            f"On each graph, the two routes' {both}. It names no outside reference.",
        )
    return (
        "No fault was found, but nothing independent checks it.",
        "It has a dense S, and no form or reference. So the check shows that S is finite and is "
        "applied as written, and not that it is the S that you meant.",
    )


def _tried(test: Callable[[], str]) -> str:
    try:
        with probes.probing(), torch.enable_grad():
            return test()
    except faults.UNSUITED as reason:
        return f"n/a: {reason}"
    except faults.ANY as error:
        return f"it raises {faults.reason(error)}"


def _routes(one: Specimen, name: str, graph: Graph) -> str:
    cell = matrix.check(one.kind.name, one.kind, name, graph, "cpu", "auto")
    if cell.failures:
        return cell.failures[0].partition(": ")[2]
    if not cell.reports:
        return f"n/a: {cell.reason}"
    return f"{PASS}: {cell.text(torch.float64)} in float64, {cell.text(torch.float32)} in float32"


def _runs(one: Specimen, name: str, graph: Graph) -> str:
    module, x = one.built(graph), one.noise(graph.num_vertices).requires_grad_()
    if not (y := module(x.clone(), graph)).isfinite().all():
        return "its output is not finite"
    return (
        PASS
        if all(g.isfinite().all() for g in _gradients(y, _inputs(x, module)))
        else "a gradient is not finite"
    )


def _inputs(x: Tensor, module: torch.nn.Module) -> list[Tensor]:
    return [x, *(one for one in float_parameters(module) if one.requires_grad)]


def _gradients(y: Tensor, inputs: list[Tensor]) -> tuple[Tensor, ...]:
    return torch.autograd.grad(y, inputs, _direction(y), materialize_grads=True)


def _direction(y: Tensor) -> Tensor:
    return torch.arange(y.numel()).cos().view(y.shape).to(y)


def _differences(one: Specimen) -> str:
    """It catches a `detach`, and a backward pass that was written by hand."""
    graph, errors = plain_graphs()[0], []
    for _ in range(TRIES):
        with torch.no_grad():
            module, x = one.drawn(graph), one.noise().requires_grad_()
        inputs = _inputs(x, module)
        moves, y = list(map(torch.randn_like, inputs)), module(x.clone(), graph)
        slope = sum((g * move).sum() for g, move in zip(_gradients(y, inputs), moves, strict=True))
        ends = []
        with torch.no_grad():
            for step in (STEP, -2 * STEP):
                torch._foreach_add_(inputs, moves, alpha=step)
                ends.append((module(x.clone(), graph) * _direction(y)).sum())
        measured = (ends[0] - ends[1]) / (2 * STEP)
        errors.append(
            float(abs(measured - slope) / max(abs(measured), y.detach().abs().max(), 1e-9))
        )
    return PASS if min(errors) <= AGREE else f"no: they are off by {min(errors):.0%}"


def _used(one: Specimen) -> str:
    idle: set[str] | None = None
    for graph in (*plain_graphs(), *probes.other_graphs().values()):
        with faults.ignored():
            (module := one.built(graph))(one.noise(), graph).sum().backward()
            own = (n for n, p in module.named_parameters() if p.requires_grad and p.grad is None)
            names = {name.removeprefix("part.module.") for name in own}
            idle = names if idle is None else idle & names
    return f"no: {listed(sorted(idle))} never reaches the output" if idle else PASS


@torch.no_grad()
def _apart(one: Specimen) -> str:
    if one.kind.flat or (one.kind.verified and any(map(one.kind.takes, ("graph", "shape")))):
        return "n/a: it is made for one graph"
    first, _, second = plain_graphs()
    ends = torch.cat([first.edge_index, second.edge_index + VERTICES], 1)
    batch = Graph(ends, 2 * VERTICES, parts=torch.arange(2).repeat_interleave(VERTICES))
    module, x = one.drawn(first), one.noise(2 * VERTICES)
    alone = torch.cat([module(x[:VERTICES].clone(), first), module(x[VERTICES:].clone(), second)])
    gap = float((module(x, batch) - alone).abs().max() / alone.abs().max())
    return PASS if gap <= AGREE else f"no: a second graph moves an output by {gap:.0%}"


# By what should hold, its test and what is said if that fails.
DOUBTS = {
    "its gradients match finite differences": (_differences, "its gradients are not its output's"),
    "every parameter is used": (_used, "a parameter is unused"),
    "the graphs of a batch stay apart": (_apart, "it mixes the graphs of a batch"),
}
