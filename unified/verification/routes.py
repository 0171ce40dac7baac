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
# Past this many parameters, the reference's own copy of them is freed.
FEW_PARAMETERS = 1 << 16


class Scope(enum.Enum):
    """The routes that the optimised one is compared with."""

    ALL = enum.auto()
    DENSE_ONLY = enum.auto()  # the dense S alone, with x as it was given
    WITHOUT_DENSE = enum.auto()  # the reference, or a second order; not the dense S
    TORCH_KERNELS = enum.auto()  # its own form on torch's kernels, with x as it was given
    OPTIMISED_ONLY = enum.auto()  # none: this only finds out whether the layer runs

    @property
    def has_dense(self) -> bool:
        return self in (Scope.ALL, Scope.DENSE_ONLY)


def routes_of(problem: Problem, scope: Scope, sparse: bool) -> dict[str, Route]:
    """Return the routes of this scope by name. With `sparse`, one of them gets x in sparse form."""
    layer, _, graph = problem
    routes: dict[str, Route] = {}
    if scope.has_dense:
        routes["dense"] = lambda x: layer._by_definition(x, graph)
    routes["optimised"] = lambda x: layer(x, graph)
    if scope in (Scope.DENSE_ONLY, Scope.OPTIMISED_ONLY):
        return routes
    if scope is Scope.TORCH_KERNELS:
        return routes | {"optimised on torch": _with_setting(problem, "backend", "torch")}
    if sparse:
        routes["optimised on sparse x"] = lambda x: layer(x.detach().to_sparse(), graph)
    reference = reference_of(layer)
    if reference is not None:
        if problem.parameter_count > FEW_PARAMETERS:
            _free_parameters(reference, layer)
        routes["reference"] = lambda x: reference.call(_on_our_parameters(reference), x, graph)
        if reference.takes_adjacency and graph and importlib.util.find_spec("torch_sparse"):
            routes["torch-sparse"] = lambda x: _on_sparse_tensor(reference, x, graph)
    elif scope is Scope.WITHOUT_DENSE:
        order = _second_order(problem)
        routes[f"optimised {order}"] = _with_setting(problem, "order", order)
    return routes


def _second_order(problem: Problem) -> str:
    """Return the best order of contraction that the layer doesn't use.

    If there is none, it is the same order again, because a lone route would hide even a NaN.
    """
    form, _, shapes = problem.layer._prepare(problem.x, problem.graph)
    work = form.work(shapes)
    first = planner.choose(work, shapes, problem.layer.order)
    others = {order: cost for order, cost in work.items() if order != first}
    return planner.choose(others or work, shapes)


def _with_setting(problem: Problem, setting: str, value: str) -> Route:
    """Return the optimised route, with one attribute of the layer changed while it runs."""
    layer, _, graph = problem

    def route(x: Signal) -> Tensor:
        saved = getattr(layer, setting)
        setattr(layer, setting, value)
        try:
            return layer(x, graph)
        finally:
            setattr(layer, setting, saved)

    return route


def _free_parameters(reference: Reference, layer: Layer) -> None:
    """Free the reference module's own parameters, since it runs on ours."""
    ours = set(layer.parameters())
    for name, parameter in reference.module.named_parameters():
        if name in reference.state and parameter not in ours:
            parameter.data = parameter.new_empty(0)


def _on_our_parameters(reference: Reference) -> Callable[..., Tensor]:
    """Return the reference module as a function of our parameters, which then get its gradients."""
    return lambda *args, **options: torch.func.functional_call(
        reference.module, reference.state, args, options, strict=True
    )


def _on_sparse_tensor(reference: Reference, x: Tensor, graph: Graph) -> Tensor:
    from torch_sparse import SparseTensor

    (source, target), weight = graph.edge_index, graph.weight.to(x.dtype)
    sizes = (graph.num_vertices, graph.num_vertices)
    adjacency = SparseTensor(row=target, col=source, value=weight, sparse_sizes=sizes)
    module = _on_our_parameters(reference)
    with quiet_sparse():
        y = torch.stack([module(signal, adjacency) for signal in x.reshape(-1, *x.shape[-2:])])
    return y.reshape(*x.shape[:-1], -1)
