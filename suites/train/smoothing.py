"""Over-smoothing: how alike the features of neighbours are after each layer of a trained network.

The measure is the Dirichlet energy of the features, once each vertex's are scaled to length 1: the
mean over the arcs of ‖uᵢ − uⱼ‖² / 2. Unscaled, it would follow the size of the weights, and would
stay above 0 in GCN's limit, where a vertex's features are a common vector times √degree.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from suites.networks import parts
from suites.networks.pyg_layers import passes_messages
from suites.runtime import faults
from suites.tasks import Task

# It is measured for so many seeds of each split, on about so many numbers at each end of the arcs.
SEEDS, MOST_NUMBERS = 5, 1 << 20


def dirichlet_energy(x: Tensor, edge_index: Tensor) -> float:
    """Return the energy of x [..., vertices, channels], on evenly spaced arcs if they are many."""
    per_vertex = x.numel() // x.shape[-2]
    ends = edge_index[:, :: math.ceil(edge_index.shape[1] * per_vertex / MOST_NUMBERS)]
    first, second = (nn.functional.normalize(x[..., end, :].float(), dim=-1) for end in ends)
    return float((first - second).square().sum(-1).mean() / 2)


def energies(network: nn.Module, task: Task) -> list[float]:
    """Return the energy after each layer, on the first training batch.

    A layer that works on a pooled graph ends the list. So does a whole network's error.
    """
    rows = task.first_rows()
    graph, measured = task.batch(rows).graph, list[float]()
    arcs = graph.edge_index[:, graph.edge_index[0] != graph.edge_index[1]]

    def measure(module: nn.Module, inputs: Any, output: Any) -> None:
        x = output[0] if isinstance(output, tuple) else output
        is_on_graph = isinstance(x, Tensor) and x.shape[-2:-1] == (graph.num_vertices,)
        measured.append(dirichlet_energy(x, arcs.to(x.device)) if is_on_graph else math.nan)

    if not arcs.numel():
        return []
    with contextlib.ExitStack() as hooks, faults.ignored():
        for layer in _layers(network):
            hooks.enter_context(layer.register_forward_hook(measure))
        task.predict(network, rows)
    return list(itertools.takewhile(math.isfinite, measured))


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    """Yield our blocks, each with its skip connection, or a whole network's message passing."""
    encoder = module.encoder if isinstance(module, parts.Network) else 0
    for child in list(module.children())[encoder:]:
        is_block = isinstance(module, parts.Network) and parts.placed(child)
        if is_block or passes_messages(type(child)):
            yield child
        else:
            yield from _layers(child)
