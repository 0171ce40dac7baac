"""PyG on a vertex task, tuned as far as a careful user could take it.

The features stay sparse, the graph is normalised once and kept with 32-bit indices, and a
polynomial filter mixes its channels before it propagates them. The optimiser is the caller's.

The form "cusparse" also keeps the transposed operator, and calls torch's CSR product itself, which
on a GPU is cuSPARSE. Its features stay dense, so that a CUDA graph can hold the step.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_remaining_self_loops, get_laplacian, spmm

from baselines.bound import Arcs, Bound


def csr(starts: Tensor, columns: Tensor, values: Tensor, shape: Any) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # that CSR support is in beta
        return torch.sparse_csr_tensor(
            starts.int(), columns.int(), values, shape, check_invariants=False
        )


def compressed(matrix: Tensor) -> Tensor:
    """Return the matrix in CSR, with 32-bit indices."""
    with warnings.catch_warnings(action="ignore"):
        wide = matrix.to_sparse_csr()
    return csr(wide.crow_indices(), wide.col_indices(), wide.values(), wide.shape)


class SparseDropout(nn.Dropout):
    """Dropout on the stored values of a CSR matrix."""

    def forward(self, input: Tensor) -> Tensor:
        values = super().forward(input.values())
        return csr(input.crow_indices(), input.col_indices(), values, input.shape)


class KeptTranspose(torch.autograd.Function):
    """A sparse product whose backward pass uses a transpose that was built beforehand."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, transposed: Tensor, x: Tensor) -> Tensor:
        ctx.transposed = transposed
        return matrix @ x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.transposed @ gradient.contiguous()


class OneHop(nn.Module):
    """A GCNConv whose propagation is replaced by `multiply`."""

    def __init__(self, module: Any, multiply: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.module, self.multiply = module, multiply

    def forward(self, x: Tensor) -> Tensor:
        y = self.multiply(self.module.lin(x))
        return y if self.module.bias is None else y + self.module.bias


class MixFirst(nn.Module):
    """A ChebConv or a TAGConv that mixes its channels first, and propagates by Clenshaw's rule.

    PyG's own forward passes refuse sparse features.
    """

    def __init__(self, module: Any, multiply: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.module, self.multiply = module, multiply
        self.chebyshev = isinstance(module, pyg.ChebConv)

    def forward(self, x: Tensor) -> Tensor:
        weights = [linear.weight for linear in self.module.lins]
        *parts, current = nn.functional.linear(x, torch.cat(weights)).chunk(len(weights), 1)
        later = None
        for k, part in reversed(list(enumerate(parts))):
            hop = self.multiply(current.contiguous())
            total = torch.add(part, hop, alpha=2 if self.chebyshev and k else 1)
            if self.chebyshev and later is not None:
                total = total - later
            current, later = total, current
        return current if self.module.bias is None else current + self.module.bias


def tuned(network: nn.Sequential, vertices: int, form: str) -> nn.Sequential:
    """Return the tuned version of a network of `edge_index` layers, which shares its weights.

    It takes its features from `compressed`.
    """
    dropout, *rest = network
    assert isinstance(dropout, nn.Dropout)
    body = (layer(part, vertices, form) if isinstance(part, Bound) else part for part in rest)
    return type(network)(dropout if form == "cusparse" else SparseDropout(dropout.p), *body)


def layer(bound: Bound, vertices: int, form: str) -> nn.Module:
    """Return the tuned version of one layer, which shares its weights."""
    module = bound.module
    edge_index, *weight = bound.arguments

    def operator(edge_index: Tensor, weight: Tensor) -> Any:
        if form == "sparse_tensor":
            return Arcs(edge_index, weight, vertices, form).arguments(True)[0]
        return compressed(*Arcs(edge_index, weight, vertices, "csr").arguments(True))

    def product(edge_index: Tensor, weight: Tensor) -> Callable[[Tensor], Tensor]:
        if form != "cusparse":
            return functools.partial(spmm, operator(edge_index, weight))
        matrix, transposed = operator(edge_index, weight), operator(edge_index.flip(0), weight)
        return functools.partial(KeptTranspose.apply, matrix, transposed)

    if isinstance(module, pyg.GCNConv) and form == "cusparse":
        return OneHop(module, product(*gcn_norm(edge_index, weight[0], vertices)))
    if isinstance(module, pyg.GCNConv):
        module.normalize = False
        return Bound(module, operator(*gcn_norm(edge_index, weight[0], vertices)))
    if isinstance(module, pyg.TAGConv):
        normalised = gcn_norm(edge_index, weight[0], vertices, add_self_loops=False)
        return MixFirst(module, product(*normalised))
    if isinstance(module, pyg.ChebConv):
        ends, values = get_laplacian(edge_index, weight[0], module.normalization, None, vertices)
        loops = (ends[0] == ends[1]).to(values.dtype)
        return MixFirst(module, product(ends, 2 * values / bound.options["lambda_max"] - loops))
    if isinstance(module, pyg.GATConv):
        # It gathers along the arcs in any form, so the plain list is its fastest.
        module.add_self_loops = False
        looped, _ = add_remaining_self_loops(edge_index, num_nodes=vertices)
        ones = torch.ones(looped.shape[1], device=looped.device)
        arcs = Arcs(looped, ones, vertices, form if form == "sparse_tensor" else "edge_index")
        return Bound(module, *arcs.arguments(False))
    raise ValueError(f"there is no tuned form of {type(module).__name__}")
