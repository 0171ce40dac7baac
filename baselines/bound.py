"""PyG's and torch's own layers, tied to a graph. Signals are [..., vertices, channels]."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm

# How the graph reaches a layer. PyG's examples use the first.
FORMS = ("edge_index", "csr", "sparse_tensor")


class Arcs(NamedTuple):
    edge_index: Tensor
    weight: Tensor
    vertices: int
    form: str = "edge_index"

    def arguments(self, weighted: bool) -> tuple[Any, ...]:
        """What follows x in a call."""
        if self.form == "edge_index":
            return (self.edge_index, self.weight) if weighted else (self.edge_index,)
        (source, target), size = self.edge_index, (self.vertices, self.vertices)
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
    """A module with all its arguments but x."""

    def __init__(self, module: nn.Module, *arguments: Any, **options: Any) -> None:
        super().__init__()
        self.module, self.arguments, self.options = module, arguments, options

    def forward(self, x: Tensor) -> Tensor:
        return self.module(x, *self.arguments, **self.options)

    def theta_and_bias(self) -> list[nn.Parameter]:
        """The parameters, without those that only score attention."""
        scoring = ("att", "lin_r") if isinstance(self.module, pyg.GATv2Conv) else ("att",)
        return [p for name, p in self.module.named_parameters() if not name.startswith(scoring)]


class Copies(Bound):
    """For layers that refuse a batch: one copy of the graph per signal, as PyG's loader makes."""

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:
            return super().forward(x)
        if getattr(self.arguments[0], "layout", None) != torch.strided:
            raise ValueError(f"{type(self.module).__name__} takes a batch only on an edge_index")
        shifts = torch.arange(len(x), device=x.device)[:, None] * x.shape[1]
        edge_index = (self.arguments[0][:, None] + shifts).flatten(1)
        return self.module(x.flatten(0, 1), edge_index).unflatten(0, x.shape[:2])


class Neurons(Bound):
    def forward(self, x: Tensor) -> Tensor:
        return self.module(x.squeeze(-1)).unsqueeze(-1)


class Image(Bound):
    def forward(self, x: Tensor) -> Tensor:
        y = self.module(x.unflatten(1, self.options["shape"]).movedim(-1, 1))
        return y.movedim(1, -1).flatten(1, -2)


class Propagated(nn.Module):
    """PyG's APPNP has no weights: this puts it between a linear map and a bias."""

    def __init__(self, p: int, q: int, hops: int, alpha: float, bias: bool) -> None:
        super().__init__()
        self.lin = pyg.Linear(p, q, bias=False)
        self.propagation = pyg.APPNP(hops, alpha, cached=True)
        self.bias = nn.Parameter(torch.zeros(q)) if bias else None

    def forward(self, x: Tensor, *graph: Any) -> Tensor:
        y = self.propagation(self.lin(x), *graph)
        return y if self.bias is None else y + self.bias


def fc(p: int, q: int, arcs: Arcs | None, *, bias: bool) -> Bound:
    return Neurons(pyg.Linear(p, q, bias))


def linear(p: int, q: int, arcs: Arcs | None, *, bias: bool) -> Bound:
    return Bound(pyg.Linear(p, q, bias))


def conv(
    p: int, q: int, arcs: Arcs | None, *, bias: bool, shape: Any, kernel_size: Any, padding: Any
) -> Bound:
    kind: Any = nn.Conv1d if len(shape) == 1 else nn.Conv2d
    return Image(kind(p, q, kernel_size, padding=padding, bias=bias), shape=shape)


def chebnet(
    p: int, q: int, arcs: Arcs, *, bias: bool, terms: int, normalization: Any, lambda_max: Any
) -> Bound:
    module = pyg.ChebConv(p, q, terms, normalization, bias)
    return Bound(module, *arcs.arguments(True), lambda_max=lambda_max)


def gcn(p: int, q: int, arcs: Arcs, *, bias: bool) -> Bound:
    return Bound(pyg.GCNConv(p, q, cached=True, bias=bias), *arcs.arguments(True))


def tagcn(p: int, q: int, arcs: Arcs, *, bias: bool, hops: int) -> Bound:
    if arcs.form == "edge_index":
        return Bound(pyg.TAGConv(p, q, hops, bias), *arcs.arguments(True))
    # TAGConv has no cache, so a user who builds a matrix normalises it once.
    _, weight = gcn_norm(arcs.edge_index, arcs.weight, arcs.vertices, add_self_loops=False)
    module = pyg.TAGConv(p, q, hops, bias, normalize=False)
    return Bound(module, *arcs._replace(weight=weight).arguments(True))


def gat(
    p: int, q: int, arcs: Arcs, *, bias: bool, heads: int, concat: bool, dropout: float
) -> Bound:
    module = pyg.GATConv(p, q // heads if concat else q, heads, concat, dropout=dropout, bias=bias)
    return Copies(module, *arcs.arguments(False))


def gatv2(
    p: int, q: int, arcs: Arcs, *, bias: bool, heads: int, concat: bool, dropout: float
) -> Bound:
    each = q // heads if concat else q
    module = pyg.GATv2Conv(p, each, heads, concat, dropout=dropout, bias=bias)
    if bias:
        # The bias on Θx only shifts the other two. Left free, it would train as a second copy.
        del module.lin_l.bias
        module.lin_l.register_buffer("bias", torch.zeros(heads * each))
    return Copies(module, *arcs.arguments(False))


def sgc(p: int, q: int, arcs: Arcs, *, bias: bool, hops: int) -> Bound:
    # SGConv's cache holds S·x, which is wrong after dropout, another layer or a new batch.
    return Bound(pyg.SGConv(p, q, hops, cached=False, bias=bias), *arcs.arguments(True))


def appnp(p: int, q: int, arcs: Arcs, *, bias: bool, hops: int, alpha: float) -> Bound:
    return Bound(Propagated(p, q, hops, alpha, bias), *arcs.arguments(True))


def sage(p: int, q: int, arcs: Arcs, *, bias: bool) -> Bound:
    return Bound(pyg.SAGEConv(p, q, bias=bias), *arcs.arguments(False))


# Each takes the sizes of x and y, the graph, and the options of the layer of the same name.
LAYERS: dict[str, Callable[..., Bound]] = {
    "fc": fc,
    "linear": linear,
    "conv": conv,
    "chebnet": chebnet,
    "gcn": gcn,
    "gat": gat,
    "tagcn": tagcn,
    "sgc": sgc,
    "appnp": appnp,
    "sage": sage,
    "gatv2": gatv2,
}
