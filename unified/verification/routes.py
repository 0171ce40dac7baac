"""The independent ways of computing one layer, each as a function of x."""

from __future__ import annotations

import enum
import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from unified import planner
from unified.forms.base import Signal
from unified.graph import Graph
from unified.kernels.torch_backend import quiet_sparse
from unified.layer import Layer
from unified.pyg.reference import Reference, reference_of
from unified.verification.problems import Problem

Route = Callable[[Any], Tensor]
FEW_PARAMETERS = 1 << 16


class Reach(enum.Enum):
    """What the optimised route meets."""

    ALL = enum.auto()
    DEFINITION = enum.auto()  # the dense S alone, with x as it was given
    OUTSIDE = enum.auto()  # the reference, or a second order; not the dense S
    ITSELF = enum.auto()  # its own form on torch's kernels, with x as it was given

    @property
    def dense(self) -> bool:
        return self in (Reach.ALL, Reach.DEFINITION)


def routes_of(problem: Problem, reach: Reach, sparse: bool) -> dict[str, Route]:
    layer, _, graph = problem
    routes: dict[str, Route] = (
        {"dense": lambda x: layer._by_definition(x, graph)} if reach.dense else {}
    )
    routes["optimised"] = lambda x: layer(x, graph)
    if reach is Reach.DEFINITION:
        return routes
    if reach is Reach.ITSELF:
        return routes | {"optimised on torch": _varied(problem, "backend", "torch")}
    if sparse:
        routes["optimised on sparse x"] = lambda x: layer(x.detach().to_sparse(), graph)
    if (reference := reference_of(layer)) is not None:
        if problem.parameters > FEW_PARAMETERS:
            _hollow(reference, layer)
        routes["reference"] = lambda x: reference.call(_module(reference), x, graph)
        if reference.takes_adjacency and graph and importlib.util.find_spec("torch_sparse"):
            routes["torch-sparse"] = lambda x: _on_sparse_tensor(reference, x, graph)
    elif reach is Reach.OUTSIDE:
        # In another order, or in its only one again: a lone route would hide even a NaN.
        form, _, shapes = layer._prepare(problem.x, graph)
        options = form.work(shapes)
        first = planner.choose(options, shapes, layer.order)
        second = planner.choose({k: v for k, v in options.items() if k != first} or options, shapes)
        routes[f"optimised {second}"] = _varied(problem, "order", second)
    return routes


def _varied(problem: Problem, setting: str, value: str) -> Route:
    layer, _, graph = problem

    def route(x: Signal) -> Tensor:
        usual = getattr(layer, setting)
        setattr(layer, setting, value)
        try:
            return layer(x, graph)
        finally:
            setattr(layer, setting, usual)

    return route


def _hollow(reference: Reference, layer: Layer) -> None:
    """Its module runs on our parameters, so its own need take no room."""
    ours = set(layer.parameters())
    for name, parameter in reference.module.named_parameters():
        if name in reference.state and parameter not in ours:
            parameter.data = parameter.new_empty(0)


def _module(reference: Reference) -> Callable[..., Tensor]:
    """The reference module running on our parameters, so that its gradients are theirs too."""
    return lambda *args, **options: torch.func.functional_call(
        reference.module, reference.state, args, options, strict=True
    )


def _on_sparse_tensor(reference: Reference, x: Tensor, graph: Graph) -> Tensor:
    from torch_sparse import SparseTensor

    (source, target), weight = graph.edge_index, graph.weight.to(x.dtype)
    sizes = (graph.num_vertices, graph.num_vertices)
    adjacency = SparseTensor(row=target, col=source, value=weight, sparse_sizes=sizes)
    module = _module(reference)
    with quiet_sparse():
        y = torch.stack([module(one, adjacency) for one in x.reshape(-1, *x.shape[-2:])])
    return y.reshape(*x.shape[:-1], -1)
