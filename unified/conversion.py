"""Weights to and from PyG's and torch's layers."""

from __future__ import annotations

import pkgutil
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from unified.layer import Layer
from unified.layers import REGISTRY
from unified.pyg import reference_of, require


def to_pyg(layer: Layer) -> nn.Module:
    """PyG's (or torch's) own layer, with a copy of these weights."""
    reference = reference_of(layer) if isinstance(layer, Layer) else None
    if reference is None:
        raise ValueError(f"{type(layer).__name__} has no counterpart in PyG")
    if reference.caveat:
        warnings.warn(reference.caveat, stacklevel=2)
    reference.module.load_state_dict(reference.state)
    for name, view in reference.state.items():
        owner = view if view._base is None else view._base
        reference.module.get_parameter(name).requires_grad_(owner.requires_grad)
    return reference.module


def from_pyg(module: nn.Module, **options: Any) -> Layer:
    """Our layer, with a copy of the weights of PyG's (or torch's).

    `options` give what the module doesn't hold: `shape=` for a convolution, `lambda_max=` for
    `ChebConv`. A linear module becomes `FC`, or the per-vertex `Linear` with `per_vertex=True`.
    """
    known = {name: cls for cls in REGISTRY.values() for name in cls.__dict__.get("replaces", ())}
    # The exact type: a subclass may compute anything.
    cls = next((c for name, c in known.items() if pkgutil.resolve_name(name) is type(module)), None)
    if cls is None:
        choices = ", ".join(sorted({name.rpartition(".")[2] for name in known}))
        raise ValueError(f"no layer replaces {type(module).__name__}; supported: {choices}")
    theirs = dict(module.named_parameters())
    if any(nn.parameter.is_lazy(parameter) for parameter in theirs.values()):
        raise ValueError(f"this {type(module).__name__} is lazy: run it once, to size its weights")
    if hasattr(module, "flow"):
        require(module, flow="source_to_target")
    try:
        with torch.random.fork_rng([]):
            layer = cls.like(module, **options)
    except TypeError as error:
        raise ValueError(f"from_pyg({type(module).__name__}): {error}") from error
    layer.to(next(iter(theirs.values()))).train(module.training)
    with torch.no_grad():
        reference = reference_of(layer)
        assert reference is not None
        if extra := theirs.keys() ^ reference.state.keys():
            raise ValueError(f"{cls.__name__} has no counterpart of {', '.join(sorted(extra))}")
        for name, view in reference.state.items():
            view.copy_(theirs[name])
    trains: dict[Tensor, bool] = {}
    for name, view in reference.state.items():
        owner, wanted = view if view._base is None else view._base, theirs[name].requires_grad
        if trains.setdefault(owner, wanted) != wanted:
            raise ValueError(f"{cls.__name__} holds its slices in one tensor: some can't be frozen")
        owner.requires_grad_(wanted)
    return layer
