"""The contenders that run one layer, forwards and backwards, on a random graph."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from baselines import tuned
from suites.benchmark import contenders
from suites.benchmark.cases import OURS, Case
from suites.benchmark.contenders import Contender, Lineup
from suites.models import registry
from suites.networks import parts, twins
from unified import Block, Graph, contract, layers


def lineup(case: Case, device: str) -> Lineup:
    """Return ours and the peers or, in a case of the planner, each order of contraction."""
    work = _LayerWork(case, device)
    builders: dict[str, Callable[[], Contender]]
    if case.group == "planner":
        orders = work.layer._orders(work.x, work.graph)
        builders = {order: partial(work.ours, order) for order in orders}
    else:
        builders = {OURS: work.ours}
        for peer in case.peers:
            builders[peer] = work.einsum if peer == "einsum" else partial(work.reference, peer)
    return Lineup(builders, {"vertices": case.vertices, "arcs": work.arcs}, work.bytes_needed)


def skewed_graph(vertices: int, pairs: int) -> Graph:
    """Draw an undirected graph with heavy-tailed degrees, and without repeats or loops.

    Each end of a pair is drawn with probability ∝ (rank + 10)^−0.7.
    """
    generator = np.random.default_rng(0)
    weights = (generator.permutation(vertices) + 10.0) ** -0.7
    ends = generator.choice(vertices, (2, pairs), p=weights / weights.sum())
    ends = ends[:, ends[0] != ends[1]]
    with_repeats = Graph(np.hstack([ends, ends[::-1]]), vertices)
    return Graph.from_scipy(with_repeats.adjacency(weighted=False))


class _LayerWork:
    """A case's layer, graph and input. `graph` is None for FC and Conv, which take none."""

    def __init__(self, case: Case, device: str) -> None:
        (constructor,) = registry.layers_named([case.model]).values()
        graph = skewed_graph(case.vertices, case.pairs)
        self.case, self.arcs = case, graph.num_arcs
        self._on_arcs: dict[str, Any] = {}
        if columns := case.options.get("edge_dim"):
            self._on_arcs["features"] = torch.rand(self.arcs, columns)
        if relations := case.options.get("relations"):
            self._on_arcs["types"] = torch.randint(relations, (self.arcs,))
        if self._on_arcs:
            graph = self._uncached(graph)
        self.layer = constructor.layer(case.p, case.q, graph, case.shape, case.options).to(device)
        self.graph = graph if case.pairs else None
        self.x = self._random_signal(case.p, device).requires_grad_(case.x_gradient)
        self._output_gradient = self._random_signal(case.q, device)

    def _uncached(self, graph: Graph) -> Graph:
        """Return a copy of the graph with the case's arc features, and with no operator built."""
        return Graph(graph.edge_index, self.case.vertices, **self._on_arcs)

    def _random_signal(self, channels: int, device: str) -> Tensor:
        case = self.case
        shape = (channels, 1) if isinstance(self.layer, layers.FC) else (case.vertices, channels)
        if not case.batch:
            return torch.randn(*shape, device=device)
        signals = torch.randn(case.batch, *shape, device=device)
        if case.pairs:  # the harness lays out signals on a graph with the vertices first
            return signals.transpose(0, 1).contiguous().transpose(0, 1)
        return signals

    def _contender(self, call: Callable[[Tensor], Tensor], module: nn.Module) -> Contender:
        """Return a contender that calls this on x, for the gradients of x and of the module."""
        x, output_gradient = self.x, self._output_gradient
        inputs = [tensor for tensor in (x, *module.parameters()) if tensor.requires_grad]
        return Contender(
            torch.no_grad()(lambda: call(x)),
            lambda: torch.autograd.grad(call(x), inputs, output_gradient, allow_unused=True),
        )

    def ours(self, order: str = "auto") -> Contender:
        # It gets a graph of its own, so that its set-up counts the building of the operators.
        graph = self._uncached(self.graph) if self.graph else None
        layer = copy.deepcopy(self.layer)
        layer.order = order
        return self._contender(lambda x: layer(x, graph), layer)

    def einsum(self) -> Contender:
        """Return the dense contraction. A fixed S is built only once."""
        layer, graph = self.layer, self.graph
        if isinstance(layer, Block) or layer._bias_by_slice is not None:
            return self._contender(lambda x: layer._by_definition(x, graph), layer)
        fixed_s = layer.materialize(self.x, graph)
        bias = 0 if layer.bias is None else layer.bias

        def call(x: Tensor) -> Tensor:
            s = fixed_s if layer.fixed else layer.materialize(x, graph)
            return contract(layer.theta, s, x) + bias

        return self._contender(call, layer)

    def reference(self, peer: str) -> Contender:
        """Return the layer's counterpart in PyG or torch, run as this peer runs it."""
        twin = twins.Twin(parts.OnGraph(self.layer, None), contenders.graph_format(peer))
        module: Any = twin.bound(self.graph, None, self.x)
        if peer == "cusparse":
            module = tuned.layer(module, self.case.vertices, peer)
        call = contenders.compiled(module, self.x) if peer == "compiled" else module
        return self._contender(call, module)

    def bytes_needed(self, name: str) -> float:
        """Estimate a contender's memory. The factors are from the large graph, rounded up."""
        case, layer = self.case, self.layer
        slices = min(layer.slices, 8) if case.group == "atlas" else layer.slices
        per_vertex = max(1, case.batch) * max(case.p, case.q)
        signals = 8 + slices if self.graph else 8
        if name not in case.peers:
            bytes_per_arc = 100 if layer.fixed else 100 + 20 * slices
        elif layer.fixed and name not in ("edge_index", "compiled"):
            bytes_per_arc = 200  # a sparse product gathers no messages
        else:
            messages = (3 if layer.fixed else 5) * per_vertex
            bytes_per_arc = 200 + 4 * max(messages, 3 * layer._reference_per_arc)
        return 4 * signals * case.vertices * per_vertex + bytes_per_arc * self.arcs
