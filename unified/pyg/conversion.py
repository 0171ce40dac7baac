"""Conversion of layers, with their weights, to and from PyG's and torch's."""

from __future__ import annotations

import copy
import functools
import pkgutil
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from unified.layer import Layer
from unified.layers import REGISTRY
from unified.pyg.reference import Reference, reference_of, require, require_same_parts

# The attributes in which PyG's `cached=True` keeps what it made of a graph.
CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x", "_cached_h")


def to_pyg(layer: Layer) -> nn.Module:
    """Return PyG's (or torch's) own layer, with a copy of these weights.

    A linear map or a bias that PyG's layer lacks is put around it. A `ChebNet` with its own λ
    gives a subclass of `ChebConv` that holds it. A setting that the module can't hold is refused.
    """
    reference = reference_of(layer) if isinstance(layer, Layer) else None
    if reference is None:
        raise ValueError(f"{type(layer).__name__} has no counterpart in PyG")
    if reference.caveat:
        raise ValueError(reference.caveat)
    with torch.random.fork_rng([]):
        module = layer._exported(reference).to(layer.weight).train(layer.training)
    module.load_state_dict(reference.state)
    parameters = dict(module.named_parameters())
    for name, view in reference.state.items():
        if name in parameters:
            parameters[name].requires_grad_(_owner(view).requires_grad)
    return module


@functools.cache
def replaced() -> dict[type, type[Layer]]:
    """Map each class of PyG's or torch's to our layer that replaces it.

    Look a module up by its exact type, since a subclass may compute anything.
    """
    pairs = ((name, cls) for cls in REGISTRY.values() for name in vars(cls).get("replaces", ()))
    return {pkgutil.resolve_name(name): cls for name, cls in pairs}


def counterpart(module: nn.Module, **options: Any) -> Layer:
    """Return our layer with the module's sizes and options, and not yet its weights."""
    name = type(module).__name__
    cls = replaced().get(type(module))
    if cls is None:
        choices = ", ".join(sorted({known.__name__ for known in replaced()}))
        raise ValueError(f"no layer replaces {name}; supported: {choices}")
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise ValueError(f"this {name} is lazy: run it once, to size its weights")
    if hasattr(module, "flow"):
        require(module, flow="source_to_target")
    try:
        with torch.random.fork_rng([]):
            return cls.like(module, **options)
    except TypeError as error:
        raise ValueError(f"from_pyg({name}): {error}") from error


def from_pyg(module: nn.Module, **options: Any) -> Layer:
    """Return our layer, with a copy of the weights of PyG's (or torch's).

    `options` give what the module doesn't hold: `shape=` for a convolution, `lambda_max=` for
    `ChebConv`. A linear module becomes `FC`, or the per-vertex `Linear` with `per_vertex=True`.

    It refuses, by name, any option that our layer lacks, such as `improved=True`,
    `root_weight=False` or another `aggr`. It also refuses subclasses, a pair of `in_channels`, lazy
    modules that haven't run, and a module with only some of its slices frozen. A module with
    `cached=True` answers every call from its first graph, so it is refused. So is a `ChebConv` with
    `normalization=None` and no `lambda_max=`, whose λ on a batch depends on the other graphs.

    `GINConv` and `GINEConv` must hold an `MLP` or a `Sequential` that starts with a `Linear`, and
    `NNConv` one that ends with it. `DirGNNConv` must hold a `SAGEConv`, and `GPSConv` and
    `AntiSymmetricConv` a `GCNConv`.
    """
    layer = copy.deepcopy(counterpart(module, **options))  # it may hold the module's own parts
    _require_no_cache(module)
    state = module.state_dict(keep_vars=True)
    layer.to(next(module.parameters())).train(module.training)
    with torch.no_grad():
        reference = reference_of(layer)
        assert reference is not None
        if reference.caveat:
            raise ValueError(reference.caveat)
        require_same_parts(layer, reference, state)
        for name, view in reference.state.items():
            view.copy_(state[name])
    _copy_requires_grad(layer, reference, state)
    return layer


def _require_no_cache(module: nn.Module) -> None:
    """Refuse a module if any part of it keeps its first graph.

    PyG reads a filled cache even once `cached` has been turned off.
    """
    for part in module.modules():
        is_filled = any(getattr(part, name, None) is not None for name in CACHES)
        if is_filled or getattr(part, "cached", False):
            raise ValueError(
                f"{type(part).__name__} with cached=True answers every call from its first graph, "
                "and our layer reads the graph of each call: build it with cached=False, and load "
                "this one's state_dict()"
            )


def _copy_requires_grad(layer: Layer, reference: Reference, state: Mapping[str, Tensor]) -> None:
    """Freeze each parameter of the layer whose counterparts in the module's state are frozen."""
    trainable: dict[Tensor, bool] = {}
    for name, view in reference.state.items():
        parameter, requires_grad = _owner(view), state[name].requires_grad
        if trainable.setdefault(parameter, requires_grad) != requires_grad:
            raise ValueError(
                f"{type(layer).__name__} holds its slices in one tensor: some can't be frozen"
            )
        parameter.requires_grad_(requires_grad)


def _owner(view: Tensor) -> Tensor:
    """Return the tensor that this one is a view of, or else the tensor itself."""
    return view if view._base is None else view._base
