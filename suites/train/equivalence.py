"""The check that precedes training: `verify` on each layer of a network, on the input it gets."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import nn

from suites.networks import parts
from suites.networks.parts import OnGraph, Trainable
from suites.tasks.task import Task
from unified import Graph, Layer, verify
from unified.pyg.reference import reference_of
from unified.verification.checks import Comparison, Report

# The check may use so many bytes for PyG's tensors of arcs × channels, for dense features and for
# float64. A trial holds none of those. This keeps the check within twice the memory of any but a
# tiny trial.
MEMORY = 64 << 20
# It runs on at most so many arcs and vertices together, and so on a sample of a larger graph.
MAX_ARCS = 1 << 18


class Mismatch(Exception):
    """Two routes to one layer disagree, or what they start from is not finite."""


class _LayerUse(NamedTuple):
    """A layer's input, cut to two signals, its graph, and its orders of contraction."""

    x: Any
    graph: Graph | None
    orders: list[str]


def summary(report: Report, layer: Layer) -> dict[str, Any]:
    """Return a report as plain data. `limits` has the tolerance of each type's largest error."""
    comparisons = report.comparisons
    routes = dict.fromkeys(route for comparison in comparisons for route in comparison.routes)
    limits = {
        str(comparison.dtype).removeprefix("torch."): comparison.tolerance
        for comparison in sorted(comparisons, key=lambda comparison: comparison.error)
    }
    reference = reference_of(layer) if "reference" in routes else None
    return {
        "layer": report.layer,
        "routes": list(routes),
        "float64": report.largest_error(torch.float64),
        "float32": report.largest_error(torch.float32),
        "notes": list(report.notes),
        "limits": limits,
        "reference": _reference_name(reference.module) if reference else "",
    }


def _reference_name(module: nn.Module) -> str:
    """Name the outermost of PyG's graph layers in a module, which may also hold a linear map."""
    classes = [type(part) for part in module.modules()]
    convolutions = [cls for cls in classes if cls.__module__.startswith("torch_geometric.nn.conv")]
    return (convolutions or classes)[0].__name__


def check(network: Trainable, task: Task, name: str = "the network") -> list[dict[str, Any]]:
    """Return a summary for each layer, or raise `Mismatch` with the first report that fails."""
    summaries = []
    for part, (x, graph, orders) in _layer_uses(network, task).items():
        layer, usual_order = part.layer, part.layer.order
        comparisons: list[Comparison] = []
        for order in orders:
            layer.order = order
            report = verify(layer, x, graph, memory=MEMORY, max_arcs=MAX_ARCS)
            layer.order = usual_order
            if not report.passed:
                fault = "the check failed" if report.cause else "routes disagree"
                raise Mismatch(f"{fault} for {name}: {report}")
            comparisons += report.comparisons
        summaries.append(summary(Report(report.layer, tuple(comparisons), report.notes), layer))
    return summaries


def _layer_uses(network: Trainable, task: Task) -> dict[OnGraph, _LayerUse]:
    """Run the network as in training and then as in scoring, and return how each layer was used.

    Both are needed, since the planner's order depends on the batch and on which gradients are
    wanted.
    """
    uses: dict[OnGraph, _LayerUse] = {}

    def note_use(part: Any, arguments: tuple[Any, ...]) -> None:
        x, graph = arguments[0], part.graph(arguments[1])
        earlier_orders = uses[part].orders if part in uses else []
        # Dropout can rule an order out. The network itself stays in eval mode.
        order = part.layer.train(is_training)._orders(x, graph)[0]
        part.layer.eval()
        sample = x[:2] if network.vertex_axis else x
        if isinstance(x, torch.Tensor):
            needs_gradient = x.requires_grad if is_training else uses[part].x.requires_grad
            sample = sample.detach().requires_grad_(needs_gradient)
        uses[part] = _LayerUse(sample, graph, list(dict.fromkeys([*earlier_orders, order])))

    hooks = [part.register_forward_pre_hook(note_use) for part in parts.graph_layers(network)]
    rows = task.first_rows()
    is_training = True
    task.outputs(network.eval(), rows)
    is_training = False
    task.predict(network, rows)
    for hook in hooks:
        hook.remove()
    return uses
