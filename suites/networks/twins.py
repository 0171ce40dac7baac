"""A network's twin in PyG, derived from the `reference()` of each of its layers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from baselines.bound import Arcs, Bound, Copies, bind, keep_operators
from suites.networks import blocks
from suites.networks.batch import Batch
from suites.networks.parts import OnArcs, OnGraph, rebuilt, start_of
from suites.runtime.faults import Unsuited
from unified import Graph, layers
from unified.pyg.reference import (
    PerSignalCall,
    WithLinearMaps,
    call_per_signal,
    joined,
    reference_of,
)


class Twin(OnArcs):
    """A layer's reference, with a copy of its weights. `form` is one of `Arcs`."""

    def __init__(self, ours: OnGraph, form: str) -> None:
        layer = ours.layer
        if (reference := reference_of(layer)) is None:
            raise Unsuited(f"PyG has no counterpart of {type(layer).__name__}")
        if isinstance(reference.call, PerSignalCall) and reference.call.twice:
            reference = joined(reference, always=True)
        super().__init__(reference.module, ours.view)
        self.module.load_state_dict(reference.state)
        self._call, self._form, self._dense = reference.call, form, isinstance(layer, layers.FC)
        self.reads_arc_features, self.arc_input = ours.reads_arc_features, ours.arc_input
        self._starts = isinstance(self.module, WithLinearMaps) and self.module.twice
        self._theta, parameters = [], dict(self.module.named_parameters())
        for name, view in reference.state.items():
            owner = view if view._base is None else view._base
            if name not in parameters:
                continue
            if not owner.requires_grad:  # left free, it would train where ours can't
                holder, _, key = name.rpartition(".")
                delattr(part := self.module.get_submodule(holder), key)
                part.register_buffer(key, view.clone())
            elif owner is layer.weight or owner is layer.bias or name == "bias":
                self._theta.append(name)

    def decayed(self, which: str) -> Iterable[Any]:
        wanted = self._theta if which == "theta" or self._dense else ()
        return map(self.module.get_parameter, wanted)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        if not self._starts:
            return super().forward(x, batch)
        return self.prepared(x, batch)(x, **start_of(x, batch))

    def bound(self, graph: Graph | None, edge_attr: Tensor | None, like: Tensor) -> nn.Module:
        graph = graph and graph.to(like.device)
        keep_operators(self.module)
        if graph is not None and isinstance(self._call, PerSignalCall):
            arcs = Arcs(graph.edge_index, graph.weight.to(like), graph.num_vertices, self._form)
            options = self._call.options(graph, like)
            if self._form != "edge_index" and options.keys() - {"edge_weight"}:
                raise ValueError("a matrix can't carry the arcs' features or types")
            if self._form != "edge_index":
                return Copies(self.module, *arcs.arguments(bool(options)))
            return Copies(self.module, graph.edge_index, **options)
        if graph is None or (passed := _passed(self._call, graph, like)) is None:
            return _Called(self.module, self._call, graph)
        arguments, options = passed
        if not arguments:
            return Bound(self.module, **options)
        arcs = Arcs(graph.edge_index, graph.weight.to(like), graph.num_vertices, self._form)
        return bind(self.module, arcs, len(arguments) > 1, **options)


class _Called(Bound):
    def forward(self, x: Tensor, **signals: Tensor) -> Tensor:
        call, graph = self.arguments
        return call(self.module, x, graph)


def _passed(call: Callable[..., Any], graph: Graph, like: Tensor) -> Any:
    """What a reference's `call` passes after x, if that is all it does, and if it is the graph.

    The timed twin can then skip the conversions of each call.
    """
    if call is call_per_signal:  # its loop over the signals would slow the twin
        return (graph.edge_index,), {}
    probe, arcs = like.new_empty(0), (graph.edge_index, graph.weight.to(like))
    try:
        x, arguments, options = call(lambda x, *rest, **named: (x, rest, named), probe, graph)
        plain = x is probe and len(arguments) <= 2 and all(map(torch.equal, arguments, arcs))
    except Exception:  # it works on x, or on the result
        return None
    return (arguments, options) if plain else None


def in_pyg(network: nn.Module, form: str = "edge_index") -> Any:
    """The same network, with a copy of the same weights, and no layer or kernel of ours."""

    def replaced(part: nn.Module) -> nn.Module:
        if isinstance(part, OnGraph):
            return Twin(part, form)
        if isinstance(part, blocks.VertexMajor):
            return blocks.Reshape(-1, 1)
        if isinstance(part := copy.deepcopy(part), blocks.BatchNorm):
            part.on_kernel = False
        return nn.Dropout(part.p) if isinstance(part, blocks.Dropout) else part

    return rebuilt(network, replaced)


def tied(twin: nn.Module, graph: Graph) -> Any:
    """With each layer bound to this graph, for a peer that is tuned or compiled on one.

    It shares the twin's parameters.
    """
    like = next(twin.parameters())
    batch = Batch(like, graph)

    def replaced(part: nn.Module) -> nn.Module:
        return part.bound(part.graph(batch), None, like) if isinstance(part, Twin) else part

    return rebuilt(twin, replaced)
