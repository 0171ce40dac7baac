"""A network's twin in PyG, derived from the `reference()` of each of its layers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from baselines.bound import Arcs, Bound, Copies, bind, keep_operators
from suites.networks import blocks
from suites.networks.batch import Batch
from suites.networks.parts import OnArcs, OnGraph, initial_features, rebuilt
from suites.runtime.faults import Unsuited
from unified import Graph, Layer, layers
from unified.pyg.reference import (
    PerSignalCall,
    WithLinearMaps,
    call_per_signal,
    joined,
    reference_of,
)


class Twin(OnArcs):
    """A layer's reference in PyG, with a copy of its weights. `form` is one of `Arcs`."""

    def __init__(self, ours: OnGraph, form: str) -> None:
        layer = ours.layer
        reference = reference_of(layer)
        if reference is None:
            raise Unsuited(f"PyG has no counterpart of {type(layer).__name__}")
        if isinstance(reference.call, PerSignalCall) and reference.call.twice:
            reference = joined(reference, always=True)
        super().__init__(reference.module, ours.view)
        self.module.load_state_dict(reference.state)
        self.reads_arc_features, self.arc_input = ours.reads_arc_features, ours.arc_input
        self._call, self._form = reference.call, form
        self._is_dense = isinstance(layer, layers.FC)
        self._reads_initial_features = isinstance(self.module, WithLinearMaps) and self.module.twice
        self._theta_names = self._match_parameters(layer, reference.state)

    def _match_parameters(self, layer: Layer, state: Mapping[str, Tensor]) -> list[str]:
        """Freeze the parameters that our layer can't train, and name those that hold Θ or the bias.

        Each tensor of `state` is one of our layer's, a view of one, or a constant.
        """
        theta_names, parameters = [], dict(self.module.named_parameters())
        for name, value in state.items():
            if name not in parameters:
                continue
            source = value if value._base is None else value._base
            if not source.requires_grad:
                self._replace_by_buffer(name, value)
            elif source is layer.weight or source is layer.bias or name == "bias":
                theta_names.append(name)
        return theta_names

    def _replace_by_buffer(self, name: str, value: Tensor) -> None:
        path, _, attribute = name.rpartition(".")
        owner = self.module.get_submodule(path)
        delattr(owner, attribute)
        owner.register_buffer(attribute, value.clone())

    def decayed(self, which: str) -> Iterable[Any]:
        names = self._theta_names if which == "theta" or self._is_dense else ()
        return map(self.module.get_parameter, names)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        if not self._reads_initial_features:
            return super().forward(x, batch)
        return self.prepared(x, batch)(x, **initial_features(x, batch))

    def bound(self, graph: Graph | None, edge_attr: Tensor | None, like: Tensor) -> nn.Module:
        keep_operators(self.module)
        if graph is None:
            return _ThroughCall(self.module, self._call, None)
        graph = graph.to(like.device)
        if isinstance(self._call, PerSignalCall):
            return self._bound_for_copies(graph, self._call.options(graph, like), like)
        passed = _graph_arguments(self._call, graph, like)
        if passed is None:
            return _ThroughCall(self.module, self._call, graph)
        arguments, options = passed
        if not arguments:
            return Bound(self.module, **options)
        return bind(self.module, self._arcs(graph, like), len(arguments) > 1, **options)

    def _bound_for_copies(self, graph: Graph, options: dict[str, Any], like: Tensor) -> nn.Module:
        """Bind a module that takes one signal at a time, so that a batch is copies of the graph."""
        if self._form == "edge_index":
            return Copies(self.module, graph.edge_index, **options)
        if options.keys() - {"edge_weight"}:
            raise ValueError("a matrix can't carry the arcs' features or types")
        return Copies(self.module, *self._arcs(graph, like).arguments(bool(options)))

    def _arcs(self, graph: Graph, like: Tensor) -> Arcs:
        return Arcs(graph.edge_index, graph.weight.to(like), graph.num_vertices, self._form)


class _ThroughCall(Bound):
    """A module that goes through its reference's own `call` each time."""

    def forward(self, x: Tensor, **signals: Tensor) -> Tensor:
        call, graph = self.arguments
        return call(self.module, x, graph)


def _graph_arguments(call: Callable[..., Any], graph: Graph, like: Tensor) -> Any:
    """Return the arguments and keywords that a reference's `call` passes after x.

    The timed twin can then skip the conversions of each call. Return None if `call` does more than
    pass x, `edge_index` and perhaps the weights.
    """
    if call is call_per_signal:  # its loop over the signals would slow the twin
        return (graph.edge_index,), {}

    def echo(x: Tensor, *arguments: Any, **options: Any) -> Any:
        return x, arguments, options

    probe = like.new_empty(0)
    arcs = graph.edge_index, graph.weight.to(like)
    try:
        x, arguments, options = call(echo, probe, graph)
        only_passes = x is probe and len(arguments) <= 2 and all(map(torch.equal, arguments, arcs))
    except Exception:  # it works on x, or on the result
        return None
    return (arguments, options) if only_passes else None


def in_pyg(network: nn.Module, form: str = "edge_index") -> Any:
    """Return the same network, with a copy of the same weights, and no layer or kernel of ours."""

    def replaced(part: nn.Module) -> nn.Module:
        if isinstance(part, OnGraph):
            return Twin(part, form)
        if isinstance(part, blocks.VertexMajor):
            return blocks.Reshape(-1, 1)
        if isinstance(part, blocks.Dropout):
            return nn.Dropout(part.p)
        part = copy.deepcopy(part)
        if isinstance(part, blocks.BatchNorm | blocks.Linear):
            part.uses_kernel = False
        return part

    return rebuilt(network, replaced)


def tied(twin: nn.Module, graph: Graph) -> Any:
    """Return the twin with each layer bound to this graph. The two share their parameters.

    It is for a peer that is tuned or compiled on one graph.
    """
    like = next(twin.parameters())
    batch = Batch(like, graph)

    def replaced(part: nn.Module) -> nn.Module:
        return part.bound(part.graph(batch), None, like) if isinstance(part, Twin) else part

    return rebuilt(twin, replaced)
