"""The check that precedes training: `verify` on each layer of a network, on the input it gets."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import torch
from torch import nn

from suites import networks
from suites.trials.task import Task
from unified import verify
from unified.verification import Comparison, Report

# PyG holds several tensors of arcs × channels. Past this many numbers in one, it gets a subgraph.
REFERENCE_NUMBERS = 1 << 27


class Mismatch(Exception):
    """Two routes to one layer disagree."""


def summary(report: Report) -> dict[str, Any]:
    routes = dict.fromkeys(route for one in report.comparisons for route in one.routes)
    return {
        "layer": report.layer,
        "routes": list(routes),
        "float64": report.largest_error(torch.float64),
        "float32": report.largest_error(torch.float32),
        "notes": list(report.notes),
    }


def check(network: nn.Module, task: Task) -> list[dict[str, Any]]:
    """A summary for each layer; or Mismatch, with the report of the first that fails."""
    found = []
    for module, (x, orders) in _uses(network, task).items():
        layer, graph, notes = copy.copy(module.layer), module.graph, []
        numbers = graph.num_arcs * max(layer.in_channels, layer.out_channels) if graph else 0
        if numbers > REFERENCE_NUMBERS:
            share = (REFERENCE_NUMBERS / numbers) ** 0.5
            kept = np.flatnonzero(np.random.default_rng(0).random(graph.num_vertices) < share)
            graph, x = graph.subgraph(kept), x.to_dense()[..., kept, :]
            layer = layer._smaller(graph, len(kept))[0].to(x.device)
            notes.append(f"PyG would need too much memory: all routes ran on {len(kept)} vertices")
        comparisons: list[Comparison] = []
        for order in orders:
            layer.order = order
            if not (report := verify(layer, x, graph)).passed:
                raise Mismatch(str(report))
            comparisons += report.comparisons
        found.append(summary(Report(report.layer, tuple(comparisons), (*report.notes, *notes))))
    return found


def _uses(network: nn.Module, task: Task) -> dict[Any, tuple[Any, list[str]]]:
    """Each layer's input, cut to two signals, and the orders that it trains and is scored in.

    The planner's choice depends on the batch and on which gradients are wanted.
    """
    uses: dict[Any, tuple[Any, list[str]]] = {}

    def note(module: Any, given: tuple[Any, ...]) -> None:
        x, orders = given[0], uses[module][1] if module in uses else []
        # Dropout can rule an order out. The network itself stays in eval mode.
        order = module.layer.train(training)._orders(x, module.graph)[0]
        module.layer.eval()
        uses[module] = x if task.per_vertex else x[:2], list(dict.fromkeys([*orders, order]))

    hooks = [module.register_forward_pre_hook(note) for module in networks.graph_layers(network)]
    rows = task.train[: task.batch]
    training = True
    task.logits(network.eval(), rows)
    training = False
    task.predict(network, rows)
    for hook in hooks:
        hook.remove()
    return uses
