"""S is diagonal in an orthogonal basis."""

from __future__ import annotations

import torch
from torch import Tensor

from unified.forms.base import Signal, VertexMajor, densify, mix
from unified.kernels.dense import affine
from unified.planner import MIX_FIRST, PROPAGATE_FIRST, WEIGHTS_FIRST, Shapes, Work


def weights_first_work(shapes: Shapes, slices: int) -> Work:
    """Return the work of building a filter for each frequency, and applying it in the basis."""
    n, p, q, batch = shapes.sources, shapes.p, shapes.q, shapes.batch
    transforms = batch * n * n * (p * shapes.before + q * shapes.after)
    filters = n * p * q * (slices * (1 + shapes.theta_gradient) + 2 * batch * shapes.passes)
    moved = n * (batch * 2 * (p + q) + p * q) * shapes.after
    return Work(dense=transforms + filters, moved=moved, calls=4)


class Spectral(VertexMajor):
    """S_k = U diag(response[k]) Uᵀ, for U = `basis` [N, N] and `response` [K, N].

    Without a response, slice k is frequency k alone: S_k = u_k u_kᵀ.
    """

    sparse = False

    def __init__(self, basis: Tensor, response: Tensor | None = None) -> None:
        self.basis, self.response = basis, response
        self.slices = len(basis if response is None else response)

    def work(self, shapes: Shapes) -> dict[str, Work]:
        if self.response is None:
            return {WEIGHTS_FIRST: weights_first_work(shapes, 0)}
        n, k = shapes.sources, self.slices
        rows = shapes.batch * n
        mixing = rows * k * shapes.p * shapes.q * shapes.passes

        def propagating(width: int, passes: int) -> Work:
            transforms = rows * n * (k + 1) * width * passes
            return Work(dense=transforms + mixing, moved=2 * rows * k * width * passes, calls=4)

        return {
            WEIGHTS_FIRST: weights_first_work(shapes, k),
            PROPAGATE_FIRST: propagating(shapes.p, shapes.before),
            MIX_FIRST: propagating(shapes.q, shapes.after),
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
    """Return matrix · x over the first axis of x, plus a bias over the last."""
    y = affine(matrix, x.flatten(1), None if bias is None else bias.repeat(x.shape[1]))
    return y.view(matrix.shape[0], *x.shape[1:])
