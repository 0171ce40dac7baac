"""S is diagonal in an orthogonal basis."""

from __future__ import annotations

import torch
from torch import Tensor

from unified.forms.base import Signal, VertexMajor, densify, mix
from unified.kernels.dense import affine
from unified.planner import MIX_FIRST, PROPAGATE_FIRST, WEIGHTS_FIRST, Shapes, Work


def weights_first_work(shapes: Shapes, slices: int) -> Work:
    s, n = shapes, shapes.sources
    transforms = s.batch * n * n * (s.p * s.before + s.q * s.after)
    filters = n * s.p * s.q * (slices * (1 + s.theta_gradient) + 2 * s.batch * s.passes)
    return Work(transforms + filters, 0, n * (s.batch * 2 * (s.p + s.q) + s.p * s.q) * s.after, 4)


class Spectral(VertexMajor):
    """S_k = U diag(response[k]) Uᵀ, for U = `basis` [N, N] and `response` [K, N].

    Without a response, slice k is frequency k alone: S_k = u_k u_kᵀ.
    """

    sparse = False

    def __init__(self, basis: Tensor, response: Tensor | None = None) -> None:
        self.basis, self.response = basis, response
        self.slices = len(basis if response is None else response)

    def work(self, shapes: Shapes) -> dict[str, Work]:
        s, n, k = shapes, shapes.sources, self.slices
        if self.response is None:
            return {WEIGHTS_FIRST: weights_first_work(s, 0)}

        def through(width: int, passes: int) -> Work:
            dense = s.batch * n * (n * (k + 1) * width * passes + k * s.p * s.q * s.passes)
            return Work(dense, 0, 2 * s.batch * n * k * width * passes, 4)

        return {
            WEIGHTS_FIRST: weights_first_work(s, k),
            PROPAGATE_FIRST: through(s.p, s.before),
            MIX_FIRST: through(s.q, s.after),
        }

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        u, response = self.basis, self.response
        if response is not None and order == MIX_FIRST:
            spectra = _transform(u.T, mix(x, theta, backend))
            return _transform(u, torch.einsum("kn,nbkq->nbq", response, spectra), bias)
        spectrum = _transform(u.T, densify(x))
        if response is not None and order == PROPAGATE_FIRST:
            spread = _transform(u, spectrum[:, :, :, None] * response.T[:, None, None])
            return torch.nn.functional.linear(spread.flatten(2), theta.flatten(1), bias)
        filters = theta.permute(2, 1, 0)
        filters = filters.contiguous() if response is None else _transform(response.T, filters)
        return _transform(u, torch.bmm(spectrum, filters), bias)

    def select(self, slices: Tensor) -> Tensor:
        u = self.basis
        if self.response is None:
            return torch.einsum("jk,ik->kji", u[:, slices], u[:, slices]).to_sparse()
        return ((u * self.response[slices, None]) @ u.T).to_sparse()


def _transform(matrix: Tensor, x: Tensor, bias: Tensor | None = None) -> Tensor:
    """matrix · x over the first axis of x, plus a bias over the last."""
    y = affine(matrix, x.flatten(1), None if bias is None else bias.repeat(x.shape[1]))
    return y.view(matrix.shape[0], *x.shape[1:])
