"""S is one sparsity pattern, with values for each slice."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from unified.forms.base import (
    Signal,
    VertexMajor,
    add_bias,
    as_operator,
    densify,
    mix,
    on_entries,
    project,
    side_by_side,
)
from unified.graph.sparse import Sparse
from unified.kernels.dropout import dropout
from unified.kernels.modes import wants_gradient
from unified.planner import MIX_FIRST, PROPAGATE_FIRST, Shapes, Work


class Weighted(VertexMajor):
    """S_k = scale · M_k, where `matrix.values` is [entries, K].

    Where S differs across the `batch` axes of x, the values are [entries, K · batch size], batch
    innermost; an empty batch hides K, so `slices` may state it. With `blocks` [C, P, K] in place
    of Θ, slice k writes only its own C output channels. `drop` is the rate of dropout between Θ
    and S. `shift` is the layer's `_bias_by_slice`, with the rows of `blocks` if there are any.
    """

    def __init__(
        self,
        matrix: Sparse | Tensor,
        *,
        batch: tuple[int, ...] = (),
        slices: int | None = None,
        scale: float = 1.0,
        blocks: Tensor | None = None,
        drop: float = 0.0,
        shift: Tensor | None = None,
    ) -> None:
        self.matrix, self.batch, self.scale = as_operator(matrix), batch, scale
        self.theta, self.drop, self.shift = blocks, drop, shift
        self.slices = slices or self.matrix.values.shape[1] // math.prod(batch)

    def work(self, shapes: Shapes) -> dict[str, Work]:
        p, q = shapes.p, shapes.q
        rows = shapes.batch * shapes.sources * self.slices
        entries = shapes.batch * self.matrix.values.shape[0] * self.slices
        is_learned = wants_gradient(self.matrix.values)

        def propagating(width: int, passes: int, copies: int) -> Work:
            sparse_passes = passes + 1 if is_learned else passes
            return Work(
                dense=rows * p * q * shapes.passes,
                sparse=entries * width * sparse_passes,
                moved=rows * width * copies * passes,
                calls=passes,
            )

        options = {MIX_FIRST: propagating(q, shapes.after, 2)}
        if not self.drop and self.shift is None:
            options[PROPAGATE_FIRST] = propagating(p, shapes.before, 3 if self.slices > 1 else 2)
        return options

    def _needs_no_batch(self, order: str) -> bool:
        if self.theta is None:
            return not self.batch and self.slices == 1
        return not self.batch and order == MIX_FIRST

    def _of_one_signal(
        self, theta: Tensor, x: Tensor, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        """Contract one signal x [I, P], which has no batch axis."""
        if order == PROPAGATE_FIRST:
            spread = self.matrix.spread(x, backend, self.scale, None)
            return project(spread, theta.squeeze(2).T, bias=bias)
        z = side_by_side(x, theta, backend, self.shift)
        if self.drop:
            z = dropout(z, self.drop)
        return self.matrix.spread(z, backend, self.scale, bias)

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        if isinstance(x, Tensor) and x.dim() == 2:
            return self._of_one_signal(theta, x, bias, order, backend)
        in_blocks = self.theta is not None
        if order == PROPAGATE_FIRST:
            spread = self._times(densify(x)[:, None].expand(-1, self.slices, -1, -1), None, backend)
            q, p, k = theta.shape
            matrix = theta.permute(2, 1, 0)
            matrix = torch.block_diag(*matrix) if in_blocks else matrix.reshape(k * p, q)
            return project(spread.transpose(1, 2).flatten(2), matrix, bias=bias)
        z = mix(x, theta, backend, self.shift).transpose(1, 2)
        if self.drop:
            z = dropout(z, self.drop)
        if in_blocks or self.slices == 1:
            return self._times(z, bias, backend).transpose(1, 2).flatten(2)
        return add_bias(self._times(z, None, backend).sum(1), bias)

    def _times(self, z: Tensor, bias: Tensor | None, backend: str) -> Tensor:
        """Return S_k z_k + bias, for z [I, K, B, C]."""
        i, k, b, c = z.shape
        shape = (k * b, c) if self.batch else (k, b * c)
        add = None if bias is None else bias.view(k, 1, c).expand(k, b, c).reshape(1, *shape)
        y = self.matrix.times(z.reshape(i, *shape), backend, scale=self.scale, add=add)
        return y.view(y.shape[0], k, b, c)

    def select(self, slices: Tensor) -> Tensor:
        values = self.matrix.values.unflatten(1, (self.slices, *self.batch))[:, slices]
        return on_entries(values.movedim((1, 0), (-2, -1)) * self.scale, self.matrix)
