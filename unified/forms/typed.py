"""S has many slices, and each arc lies in few of them."""

from __future__ import annotations

import copy
import math

import torch
from torch import Tensor

from unified.forms.base import Signal, VertexMajor, densify, sparse_tensor
from unified.graph.sparse import Sparse
from unified.kernels.dense import affine
from unified.planner import PROPAGATE_FIRST, Shapes, Work


class Typed(VertexMajor):
    """S[k[e], j[e], i[e]] = values[e], for S of this `shape`. Repeated entries add up.

    Only the rows (k, j) that hold an entry are summed and mixed, so the cost doesn't grow with
    K. Making one sorts the entries: keep it with `graph.cached`. A Θ with blocks on its
    diagonal may be given as those: [Q / blocks, blocks, P / blocks, K].
    """

    shift: Tensor | None = None

    def __init__(
        self, k: Tensor, j: Tensor, i: Tensor, values: Tensor, shape: tuple[int, int, int]
    ) -> None:
        self.shape = shape
        self.slices, targets, sources = shape
        # No kernel checks its indices.
        for name, index, size in zip("kji", (k, j, i), shape, strict=True):
            if index.numel() and not 0 <= index.min() <= index.max() < size:
                raise ValueError(f"{name} must be from 0 to {size - 1}, for S of shape {[*shape]}")
        # The rows (k, j) that hold an entry, each as k · J + j, and how many each slice has.
        self.rows, row_of_entry = (k.long() * targets + j).unique(return_inverse=True)
        self.sizes = torch.bincount(self.rows // targets, minlength=self.slices).tolist()
        # `gather` sums the sources into those rows, and `scatter` sums the rows into their targets.
        count = len(self.rows)
        pattern, order = Sparse.indexing(row_of_entry, i, (count, sources))
        self.gather = pattern.with_values(values.index_select(0, order)[:, None])
        row_numbers = torch.arange(count, device=self.rows.device)
        pattern, _ = Sparse.indexing(self.rows % targets, row_numbers, (targets, count))
        self.scatter = pattern.with_values(values.new_ones(count, 1))

    def shifted(self, shift: Tensor | None) -> Typed:
        """Return a copy that adds `shift`, a layer's `_bias_by_slice`, to each Θ_k x."""
        form = copy.copy(self)
        form.shift = shift
        return form

    def work(self, shapes: Shapes) -> dict[str, Work]:
        p, q, rows = shapes.p, shapes.q, shapes.batch * len(self.rows)
        gathered = shapes.batch * len(self.gather.values) * p * shapes.before
        scattered = rows * q * shapes.after
        work = Work(
            dense=rows * p * q * shapes.passes,
            sparse=gathered + scattered,
            moved=rows * (p + 2 * q) * shapes.after,
            calls=self.slices,
        )
        return {PROPAGATE_FIRST: work}

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        x = densify(x)
        n, b, p = x.shape
        q = theta.shape[0] * math.prod(theta.shape[1:-2])
        sums = self.gather.times(x.reshape(n, 1, b * p), backend).view(len(self.rows), b, p)
        matrices = theta.transpose(0, -1).contiguous()
        parts = [
            _mixed(rows.flatten(0, 1), matrix).reshape(len(rows), b, q)
            for rows, matrix in zip(sums.split(self.sizes), matrices.unbind(), strict=True)
        ]
        y = self.scatter.times(
            torch.cat(parts).view(len(self.rows), 1, b * q),
            backend,
            add=None if bias is None else bias.repeat(b).view(1, 1, b * q),
        ).view(self.shape[1], b, q)
        if self.shift is None:
            return y
        totals = self.gather.times(x.new_ones(n, 1, 1), backend).flatten()
        by_slice = totals.new_zeros(self.slices * self.shape[1]).index_put((self.rows,), totals)
        return y + affine(by_slice.view(self.slices, -1).T, self.shift.T)[:, None]

    def select(self, slices: Tensor) -> Tensor:
        row, i = self.gather.ends()
        indices = torch.stack([*torch.unravel_index(self.rows[row], self.shape[:2]), i])
        s = sparse_tensor(indices, self.gather.values[:, 0], self.shape)
        return s.index_select(0, slices).coalesce()


def _mixed(rows: Tensor, matrix: Tensor) -> Tensor:
    """Multiply the rows by one slice of Θ, which is a matrix or the blocks on its diagonal."""
    if matrix.dim() == 2:
        return affine(rows, matrix)
    return torch.einsum("nbp,bpq->nbq", rows.unflatten(1, matrix.shape[:2]), matrix)
