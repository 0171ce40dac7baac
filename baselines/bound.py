"""A PyG layer tied to a graph, as a careful user would. Signals are [..., vertices, channels]."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Arcs(NamedTuple):
    """A graph's arcs, and the form in which they reach a layer.

    `form` is "edge_index" as in PyG's examples, "csr" or "sparse_tensor".
    """

    edge_index: Tensor
    weight: Tensor
    vertices: int
    form: str = "edge_index"

    def arguments(self, weighted: bool) -> tuple[Any, ...]:
        """Return the arguments that follow x in a call."""
        if self.form == "edge_index":
            return (self.edge_index, self.weight) if weighted else (self.edge_index,)
        source, target = self.edge_index
        size = (self.vertices, self.vertices)
        if self.form == "sparse_tensor":
            from torch_sparse import SparseTensor

            value = self.weight if weighted else None
            return (SparseTensor(row=target, col=source, value=value, sparse_sizes=size),)
        ends = self.edge_index.flip(0)
        value = self.weight if weighted else torch.ones_like(self.weight)
        with warnings.catch_warnings(action="ignore"):  # that CSR support is in beta
            matrix = torch.sparse_coo_tensor(ends, value, size, check_invariants=True)
            return (matrix.coalesce().to_sparse_csr(),)


class Bound(nn.Module):
    """A module that holds every argument of its call but x."""

    def __init__(self, module: nn.Module, *arguments: Any, **options: Any) -> None:
        super().__init__()
        self.module, self.arguments, self.options = module, arguments, options

    def forward(self, x: Tensor, **signals: Tensor) -> Tensor:
        return self.module(x, *self.arguments, **self.options, **signals)


class Copies(Bound):
    """A bound module that refuses a batch, and so runs on one copy of the graph for each signal.

    PyG's loader makes the same copies. The one argument is the graph, and each option has a row for
    each arc.
    """

    _batch_shape = torch.Size()

    def forward(self, x: Tensor, **signals: Tensor) -> Tensor:
        if x.shape[:-2] != self._batch_shape:  # a cached operator is for another number of copies
            self._batch_shape = x.shape[:-2]
            for part in self.module.modules():
                if hasattr(part, "_cached_edge_index"):
                    vars(part)["_cached_edge_index"] = None
        if x.dim() == 2:
            return super().forward(x, **signals)
        if getattr(self.arguments[0], "layout", None) != torch.strided:
            raise ValueError(f"{type(self.module).__name__} takes a batch only on an edge_index")
        shifts = torch.arange(len(x), device=x.device)[:, None] * x.shape[1]
        edge_index = (self.arguments[0][:, None] + shifts).flatten(1)
        keywords = {name: torch.cat([values] * len(x)) for name, values in self.options.items()}
        keywords |= {name: signal.flatten(0, 1) for name, signal in signals.items()}
        return self.module(x.flatten(0, 1), edge_index, **keywords).unflatten(0, x.shape[:2])


def keep_operators(module: nn.Module) -> None:
    """Turn on the cache of each layer that can keep its normalised graph."""
    # Not SGConv's cache. It holds S·x, which is wrong after dropout, a layer or a new batch.
    for part in module.modules():
        if hasattr(part, "_cached_edge_index"):
            vars(part)["cached"] = True


def bind(module: nn.Module, arcs: Arcs, weighted: bool, **options: Any) -> Bound:
    """Tie the module to the arcs, and compute once whatever depends on the graph alone."""
    from torch_geometric.nn import LGConv, TAGConv
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    keep_operators(module)
    # These have no cache, so a user who builds a matrix normalises it once.
    if arcs.form != "edge_index":
        for part in module.modules():
            if isinstance(part, TAGConv | LGConv):
                _, weight = gcn_norm(
                    arcs.edge_index, arcs.weight, arcs.vertices, add_self_loops=False
                )
                arcs = arcs._replace(weight=weight)
                part.normalize = False
    wrapper = Copies if getattr(module, "node_dim", None) == 0 and not weighted else Bound
    return wrapper(module, *arcs.arguments(weighted), **options)
