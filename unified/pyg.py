"""A layer's reference: the same function, as PyG or torch has it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from unified.graph import Graph
from unified.layer import Layer


def call_weighted(module: Callable[..., Tensor], x: Tensor, graph: Graph) -> Tensor:
    return module(x, graph.edge_index, graph.weight.to(x.dtype))


def call_each(module: Callable[..., Tensor], x: Tensor, graph: Graph) -> Tensor:
    """For layers that ignore weights, and may refuse a batch."""
    edge_index = graph.edge_index
    y = torch.stack([module(one, edge_index) for one in x.reshape(-1, *x.shape[-2:])])
    return y.reshape(*x.shape[:-1], -1)


@dataclass(frozen=True)
class Reference:
    """Another library's version of a layer.

    `weights` maps each parameter of `module` to the view of our parameters that it equals, so
    one table serves for copying both ways and for comparing gradients. `call(module, x, graph)`
    applies the module to x in our layout. `caveat` says what the module doesn't hold.
    `takes_adjacency` is set where torch-sparse's `SparseTensor` gives the same function.
    """

    module: nn.Module
    weights: dict[str, Tensor | None]
    call: Callable[[Callable[..., Tensor], Tensor, Any], Tensor] = call_weighted
    caveat: str = ""
    takes_adjacency: bool = False

    @property
    def state(self) -> dict[str, Tensor]:
        return {name: view for name, view in self.weights.items() if view is not None}


def slice_weights(layer: Layer) -> dict[str, Tensor | None]:
    """For PyG's layers that keep one `Linear` per slice."""
    linears = {f"lins.{k}.weight": layer.weight[:, :, k] for k in range(layer.slices)}
    return {**linears, "bias": layer.bias}


def require(module: nn.Module, **supported: Any) -> None:
    """Refuse a module unless these attributes have these values."""
    for name, value in supported.items():
        found = getattr(module, name)
        if found != value and (name, found, value) != ("aggr", "sum", "add"):  # PyG's synonyms
            raise ValueError(
                f"{type(module).__name__} with {name}={found!r} is not supported, only {value!r}"
            )


def reference_of(layer: Layer) -> Reference | None:
    """`layer.reference()`, in the layer's type and mode, leaving the random generator alone."""
    with torch.random.fork_rng([]):
        reference = layer.reference()
    if reference is not None:
        reference.module.to(layer.weight).train(layer.training)
    return reference
