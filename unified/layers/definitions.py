"""Dense algebra that several definitions of S share. The optimised route uses none of it."""

from __future__ import annotations

import torch
from torch import Tensor

from unified.graph import Graph


def identity(like: Tensor) -> Tensor:
    return torch.eye(len(like), dtype=like.dtype, device=like.device)


def inverse(degree: Tensor) -> Tensor:
    """1 / degree, and 0 where the degree is 0."""
    return torch.where(degree > 0, 1 / degree, 0)


def normalised(a: Tensor, degree: Tensor) -> Tensor:
    """D^-½ A D^-½."""
    root = inverse(degree).sqrt()
    return root[:, None] * a * root[None, :]


def with_loops(graph: Graph) -> Tensor:
    """A, with a loop of weight 1 on each vertex that has none."""
    return graph.dense() + (1 - graph.dense(weighted=False).diagonal()).diag()


def laplacian(graph: Graph, normalization: str | None) -> Tensor:
    a = graph.dense().fill_diagonal_(0)
    out_degree = a.sum(0)
    if normalization == "sym":
        return identity(a) - normalised(a, out_degree)
    if normalization == "rw":
        return identity(a) - a * inverse(out_degree)[None, :]
    return out_degree.diag() - a


def powers(matrix: Tensor, count: int) -> Tensor:
    """M⁰ … M^(count − 1)."""
    return torch.stack([torch.linalg.matrix_power(matrix, k) for k in range(count)])


def masked_softmax(scores: Tensor, graph: Graph) -> Tensor:
    """The softmax of scores [..., j, i] over the in-neighbours i of j, and j itself."""
    attends = graph.dense(weighted=False).fill_diagonal_(1) > 0
    return scores.masked_fill(~attends, -torch.inf).softmax(-1)
