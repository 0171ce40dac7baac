"""Whether a layer is correct, as far as that can be tested, as plain data with its words.

A check returns text that begins with "pass", or with "n/a" if it does not apply. Any other text
says how the layer failed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from suites.core.messages import listed
from suites.inspection import matrix
from suites.networks.constructors import Constructor
from suites.relations.graphs import VERTICES, all_graphs, first_graph, plain_graphs
from suites.relations.probes import SmallLayer, probing
from suites.runtime import faults
from unified import Graph, Layer
from unified.analysis.probe import float_parameters
from unified.pyg.reference import reference_of

PASS, NOT_APPLICABLE = "pass", "n/a"
NOTHING_TO_COMPARE = (
    "Not shown: no check found a fault, but there is no second implementation to compare it with."
)
# These suit a central difference in float64. An input may lie on a kink, so several are tried.
STEP, TOLERANCE, TRIES = 1e-6, 1e-4, 3


class Check(NamedTuple):
    """What should hold, the `result` of testing that, and the `doubt` that a failure raises."""

    claim: str
    result: str
    doubt: str


def of_layer(constructor: Constructor, profile: dict[str, Any]) -> dict[str, Any]:
    """Check the layer, of which `relate` has made this profile.

    A fault on one of `verify`'s graphs fails the layer. One that its author may have meant only
    raises a doubt. "dense" says whether each step costs the square of the number of vertices.
    """
    layer = SmallLayer.of(constructor)
    claim, check = "it runs, and is finite", _runs
    if constructor.verified:
        claim, check = "its implementations agree", _routes_agree
    by_graph = {
        name: _result_of(functools.partial(check, layer, graph))
        for name, graph in matrix.awkward_graphs().items()
    }
    further_checks = _further_checks(layer, profile)
    failed_graphs = [name for name, result in by_graph.items() if _has_failed(result)]
    doubts = [check.doubt for check in further_checks if _has_failed(check.result)]

    with probing():
        submodules = layer.build(first_graph()).modules()
    unified_layer = next((module for module in submodules if isinstance(module, Layer)), None)
    short, evidence = _if_all_pass(unified_layer if constructor.verified else None, profile)
    if failed_graphs:
        count = f"{len(failed_graphs)} of {len(by_graph)}"
        short = f"No: it fails on {count} small graphs ({', '.join(failed_graphs)})."
    elif doubts:
        short = f"Not shown: {'; '.join(doubts)}. That is a fault, unless you meant it."
    results = {f"{claim}: {name}": result for name, result in by_graph.items()}
    return {
        "failed": bool(failed_graphs),
        "dense": unified_layer is not None and _is_dense(unified_layer, profile["reach"]),
        "short": short,
        "points": [evidence],
        "checks": results | {check.claim: check.result for check in further_checks},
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


def _has_failed(result: str) -> bool:
    return not result.startswith((PASS, NOT_APPLICABLE))


def _is_dense(layer: Layer, reach: int | None) -> bool:
    has_fixed_sparse_s = layer.fixed and reach is not None
    return not (layer._has_form or has_fixed_sparse_s)


def _further_checks(layer: SmallLayer, profile: dict[str, Any]) -> list[Check]:
    """Run the checks that a layer may fail by design."""
    equivariance = profile["words"]["equivariant"]
    if profile["equivariant"] is None:
        equivariance = f"{NOT_APPLICABLE}: {equivariance}"
    elif profile["equivariant"]:
        equivariance = PASS
    return [
        Check("it is equivariant", equivariance, "its output depends on the order of the vertices"),
        Check(
            "its gradients match finite differences",
            _result_of(lambda: _gradients_match_differences(layer)),
            "its gradients don't match its outputs",
        ),
        Check(
            "every parameter is used",
            _result_of(lambda: _uses_every_parameter(layer)),
            "a parameter is unused",
        ),
        Check(
            "the graphs of a batch stay apart",
            _result_of(lambda: _keeps_graphs_apart(layer)),
            "it mixes the graphs of a batch",
        ),
    ]


def _if_all_pass(layer: Layer | None, profile: dict[str, Any]) -> tuple[str, str]:
    """Return the answer for a layer that passes every check, and a sentence on its evidence."""
    if layer is None:
        return _of_module(profile)
    compared = "outputs and gradients were compared in float64 and float32"
    has_reference = reference_of(layer) is not None
    if has_reference and layer._has_form:
        return (
            "Yes: its definition, its fast code and an outside implementation all agree.",
            f"On each graph, the three implementations' {compared}.",
        )
    if has_reference:
        return (
            "Yes: its definition agrees with an outside implementation.",
            f"On each graph, the two implementations' {compared}.",
        )
    if layer._has_form:
        return (
            "Yes: its fast code agrees with its own definition.",
            f"On each graph, the two implementations' {compared}. It names no outside one.",
        )
    return (
        NOTHING_TO_COMPARE,
        "It has a dense S, and no form or reference. So the check shows that S is finite and is "
        "applied as written, and not that it is the S that you meant.",
    )


def _of_module(profile: dict[str, Any]) -> tuple[str, str]:
    """A PyG module has no definition beside its code, but a built-in layer may compute the same."""
    with_caveats = {caveat["model"] for caveat in profile["caveats"]}
    twins = [twin["model"] for twin in profile["equal"] if "then" not in twin]
    if names := [name for name in twins if name not in with_caveats]:
        return (
            f"Yes, if you meant {listed(names, 'or')}: it computes the same as our verified layer.",
            "The two were compared in eval mode, so dropout and the like are not checked.",
        )
    return NOTHING_TO_COMPARE, "To check it against its equation, write that as a unified.Layer."


def _result_of(check: Callable[[], str]) -> str:
    """Run a check, seeded and with gradients, and turn whatever it raises into its result."""
    try:
        with probing(), torch.enable_grad():
            return check()
    except faults.UNSUITED as reason:
        return f"{NOT_APPLICABLE}: {reason}"
    except faults.ANY as error:
        return f"it raises {faults.reason(error)}"


def _routes_agree(layer: SmallLayer, graph: Graph) -> str:
    cell = matrix.check(layer.name, layer.constructor, "", graph, "cpu", "auto")
    if cell.faults:
        _, fault = cell.faults[0]
        return fault
    if not cell.reports:
        return f"{NOT_APPLICABLE}: {cell.reason}"
    return f"{PASS}: {cell.text(torch.float64)} in float64, {cell.text(torch.float32)} in float32"


def _runs(layer: SmallLayer, graph: Graph) -> str:
    module = layer.build(graph)
    x = layer.random_input(graph.num_vertices).requires_grad_()
    y = module(x.clone(), graph)
    if not y.isfinite().all():
        return "its output is not finite"
    if not all(gradient.isfinite().all() for gradient in _gradients(y, _leaves(x, module))):
        return "a gradient is not finite"
    return PASS


def _leaves(x: Tensor, module: nn.Module) -> list[Tensor]:
    """Return the input and the trainable parameters."""
    return [x, *(parameter for parameter in float_parameters(module) if parameter.requires_grad)]


def _cotangent(y: Tensor) -> Tensor:
    """Return fixed, irregular weights for the outputs, which make one number of them."""
    return torch.arange(y.numel()).cos().view(y.shape).to(y)


def _gradients(y: Tensor, leaves: list[Tensor]) -> tuple[Tensor, ...]:
    return torch.autograd.grad(y, leaves, _cotangent(y), materialize_grads=True)


def _gradients_match_differences(layer: SmallLayer) -> str:
    """Catch a `detach`, or a wrong backward pass that was written by hand."""
    error = min(_gradient_error(layer) for _ in range(TRIES))
    return PASS if error <= TOLERANCE else f"no: they are off by {error:.0%}"


def _gradient_error(layer: SmallLayer) -> float:
    """Compare autograd's slope in one random direction with a central difference."""
    graph = first_graph()
    with torch.no_grad():
        module = layer.perturbed(graph)
        x = layer.random_input().requires_grad_()
    leaves = _leaves(x, module)
    moves = [torch.randn_like(leaf) for leaf in leaves]
    y = module(x.clone(), graph)
    gradients = _gradients(y, leaves)
    slope = sum((gradient * move).sum() for gradient, move in zip(gradients, moves, strict=True))

    @torch.no_grad()
    def output_after(step: float) -> Tensor:
        torch._foreach_add_(leaves, moves, alpha=step)
        return (module(x.clone(), graph) * _cotangent(y)).sum()

    ahead = output_after(STEP)
    behind = output_after(-2 * STEP)
    measured = (ahead - behind) / (2 * STEP)
    return float(abs(measured - slope) / max(abs(measured), y.detach().abs().max(), 1e-9))


def _uses_every_parameter(layer: SmallLayer) -> str:
    """Look for parameters that get no gradient on any graph."""
    unused_by_graph = []
    for graph in all_graphs():
        with faults.ignored():
            module = layer.build(graph)
            module(layer.random_input(), graph).sum().backward()
            names = {
                name.removeprefix("part.module.")
                for name, parameter in module.named_parameters()
                if parameter.requires_grad and parameter.grad is None
            }
            unused_by_graph.append(names)
    unused = set.intersection(*unused_by_graph) if unused_by_graph else set()
    return f"no: {listed(sorted(unused))} never reaches the output" if unused else PASS


@torch.no_grad()
def _keeps_graphs_apart(layer: SmallLayer) -> str:
    """Compare the outputs for a batch of two graphs with those for each graph alone."""
    constructor = layer.constructor
    takes_its_graph = constructor.takes("graph") or constructor.takes("shape")
    if constructor.flat or (constructor.verified and takes_its_graph):
        return f"{NOT_APPLICABLE}: it is made for one graph"
    first, _, second = plain_graphs()
    arcs = torch.cat([first.edge_index, second.edge_index + VERTICES], 1)
    batch = Graph(arcs, 2 * VERTICES, parts=torch.arange(2).repeat_interleave(VERTICES))
    module, x = layer.perturbed(first), layer.random_input(2 * VERTICES)
    alone = torch.cat([module(x[:VERTICES].clone(), first), module(x[VERTICES:].clone(), second)])
    error = float((module(x, batch) - alone).abs().max() / alone.abs().max())
    return PASS if error <= TOLERANCE else f"no: a second graph moves an output by {error:.0%}"
