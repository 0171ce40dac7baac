"""The check that precedes training: `verify` on each layer of a network, on the input it gets."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from suites.networks import parts
from suites.networks.parts import Trainable
from suites.tasks.task import Task
from unified import Layer, verify
from unified.pyg.reference import reference_of
from unified.verification.checks import Comparison, Report

# Bytes for PyG's tensors of arcs × channels, for dense features and for float64. A trial holds
# none of those, so this is what keeps the check within twice the memory of any but a tiny trial.
MEMORY = 64 << 20


class Mismatch(Exception):
    """Two routes to one layer disagree, or what they start from is not finite."""


def summary(report: Report, layer: Layer) -> dict[str, Any]:
    """The `limits` are the tolerances of the largest errors."""
    routes = dict.fromkeys(route for one in report.comparisons for route in one.routes)
    rising = sorted(report.comparisons, key=lambda one: one.error)
    reference = reference_of(layer) if "reference" in routes else None
    return {
        "layer": report.layer,
        "routes": list(routes),
        "float64": report.largest_error(torch.float64),
        "float32": report.largest_error(torch.float32),
        "notes": list(report.notes),
        "limits": {str(one.dtype).removeprefix("torch."): one.tolerance for one in rising},
        "reference": _class_of(reference.module) if reference else "",
    }


def _class_of(module: nn.Module) -> str:
    """The outermost graph layer of PyG's in it, since it may stand beside a linear map."""
    kinds = [type(part) for part in module.modules()]
    theirs = [kind for kind in kinds if kind.__module__.startswith("torch_geometric.nn.conv")]
    return (theirs or kinds)[0].__name__


def check(network: Trainable, task: Task, name: str = "the network") -> list[dict[str, Any]]:
    """A summary for each layer; or Mismatch, with the report of the first that fails."""
    found = []
    for module, (x, graph, orders) in _uses(network, task).items():
        layer, usual = module.layer, module.layer.order
        comparisons: list[Comparison] = []
        for order in orders:
            layer.order = order
            report = verify(layer, x, graph, memory=MEMORY)
            layer.order = usual
            if not report.passed:
                fault = "the check failed" if report.cause else "routes disagree"
                raise Mismatch(f"{fault} for {name}: {report}")
            comparisons += report.comparisons
        found.append(summary(Report(report.layer, tuple(comparisons), report.notes), layer))
    return found


def _uses(network: Trainable, task: Task) -> dict[Any, tuple[Any, Any, list[str]]]:
    """Each layer's input, cut to two signals, its graph, and its orders in training and scoring.

    The planner's choice depends on the batch and on which gradients are wanted.
    """
    uses: dict[Any, tuple[Any, Any, list[str]]] = {}

    def note(module: Any, given: tuple[Any, ...]) -> None:
        x, graph = given[0], module.graph(given[1])
        orders = uses[module][2] if module in uses else []
        # Dropout can rule an order out. The network itself stays in eval mode.
        order = module.layer.train(training)._orders(x, graph)[0]
        module.layer.eval()
        kept = x[:2] if network.vertex_axis else x
        if isinstance(x, torch.Tensor):
            wanted = x.requires_grad if training else uses[module][0].requires_grad
            kept = kept.detach().requires_grad_(wanted)
        uses[module] = kept, graph, list(dict.fromkeys([*orders, order]))

    hooks = [module.register_forward_pre_hook(note) for module in parts.graph_layers(network)]
    rows = task.pieces(task.rows["train"])[0]
    training = True
    task.outputs(network.eval(), rows)
    training = False
    task.predict(network, rows)
    for hook in hooks:
        hook.remove()
    return uses
