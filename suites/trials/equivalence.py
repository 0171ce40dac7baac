"""The check that precedes training: `verify` on each layer of a network, on the input it gets."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import nn

from suites import networks
from suites.trials.task import Task
from unified import verify
from unified.verification import Report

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
    inputs: dict[Any, Any] = {}
    hooks = [
        module.register_forward_pre_hook(lambda module, given: inputs.update({module: given[0]}))
        for module in networks.graph_layers(network)
    ]
    task.predict(network, task.train[:2])
    for hook in hooks:
        hook.remove()

    found = []
    for module, x in inputs.items():
        layer, graph, notes = module.layer, module.graph, []
        numbers = graph.num_arcs * max(layer.in_channels, layer.out_channels) if graph else 0
        if numbers > REFERENCE_NUMBERS:
            share = (REFERENCE_NUMBERS / numbers) ** 0.5
            kept = np.flatnonzero(np.random.default_rng(0).random(graph.num_vertices) < share)
            graph, x = graph.subgraph(kept), x.to_dense()[..., kept, :]
            layer = layer._smaller(graph, len(kept))[0].to(x.device)
            notes.append(f"PyG would need too much memory: all routes ran on {len(kept)} vertices")
        if not (report := verify(layer, x, graph)).passed:
            raise Mismatch(str(report))
        found.append(summary(report))
        found[-1]["notes"] += notes
    return found
