"""The contraction Θ·S·x, computed straight from its definition."""

from __future__ import annotations

import torch
from torch import Tensor

from unified.forms.base import sparse_tensor
from unified.graph.sparse import Sparse


def contract(theta: Tensor, allocation: Tensor, x: Tensor) -> Tensor:
    """Compute y[b,j,q] = Σ Θ[q,p,k] · S[k,j,i] · x[b,i,p].

    Θ is [Q, P, K], S is [K, J, I] or [..., K, J, I], and x is [..., I, P].

    >>> swap = torch.tensor([[[0.0, 1.0], [1.0, 0.0]]])
    >>> contract(torch.full((1, 1, 1), 10.0), swap, torch.tensor([[1.0], [2.0]])).tolist()
    [[20.0], [10.0]]
    """
    if (
        theta.dim() != 3
        or allocation.dim() < 3
        or theta.shape[2] != allocation.shape[-3]
        or x.shape[-2:] != (allocation.shape[-1], theta.shape[1])
    ):
        raise ValueError(
            "contract needs Θ [Q, P, K], S [..., K, J, I] and x [..., I, P], got "
            f"Θ {list(theta.shape)}, S {list(allocation.shape)} and x {list(x.shape)}"
        )
    allocation, x = allocation.to_dense(), x.to_dense()
    if theta.shape[0] < theta.shape[1]:  # left to right, einsum would carry the wider signal
        return torch.einsum("qpk,...ip,...kji->...jq", theta, x, allocation)
    return torch.einsum("...kji,...ip,qpk->...jq", allocation, x, theta)


def contract_sparse(theta: Tensor, s: Tensor, x: Sparse) -> Tensor:
    """Compute Θ·S·x for a sparse x, with torch's sparse product and none of our kernels."""
    entries = sparse_tensor(torch.stack(x.ends()), x.values[:, 0], x.shape)
    mixed = torch.sparse.mm(entries, theta.permute(1, 2, 0).flatten(1))
    return torch.einsum("kji,ikq->jq", s, mixed.unflatten(1, (len(s), -1)))
