"""What every form offers, and the steps that they share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from unified.kernels.dense import affine
from unified.planner import Shapes, Work
from unified.sparse import Sparse

Signal = Tensor | Sparse


class Form(ABC):
    """An allocation tensor S [K, J, I], held in a shape that is cheap to apply."""

    # Θ in the form's own layout, where `layer.theta` would be mostly zeros.
    theta: Tensor | None = None

    @abstractmethod
    def work(self, shapes: Shapes) -> dict[str, Work]:
        """The orders that this form can run, and what each would take."""

    @abstractmethod
    def apply(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        """Θ·S·x + bias: [Q, P, K] and [..., I, P] → [..., J, Q]."""

    @abstractmethod
    def select(self, slices: Tensor) -> Tensor:
        """These slices of S as a sparse tensor, [..., len(slices), J, I]."""


class VertexMajor(Form):
    """A form that works on [vertices, batch, channels], so one product serves the whole batch."""

    slices: int

    def apply(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        if theta.shape[2] != self.slices:
            raise ValueError(f"Θ has {theta.shape[2]} slices, and the form has {self.slices}")
        if isinstance(x, Sparse):
            return self.contract(theta, x, bias, order, backend).squeeze(1)
        *batch, vertices, channels = x.shape
        signal = x.reshape(math.prod(batch), vertices, channels).transpose(0, 1)
        y = self.contract(theta, signal.contiguous(), bias, order, backend).transpose(0, 1)
        y = y.reshape(*batch, *y.shape[1:])
        # Like torch's memory formats: a batch that came vertex-major leaves so, without a copy.
        return y.contiguous() if x.is_contiguous() else y

    @abstractmethod
    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        """[I, B, P] → [J, B, Q]."""


def densify(x: Signal) -> Tensor:
    """x as [I, B, P]."""
    return x.to_dense()[:, None] if isinstance(x, Sparse) else x


def project(x: Signal, matrix: Tensor, backend: str = "auto", bias: Tensor | None = None) -> Tensor:
    """x · matrix + bias over the channels: [I, B, P] and [P, R] → [I, B, R]."""
    if isinstance(x, Sparse):
        return x.times(matrix[:, None], backend, add=None if bias is None else bias.view(1, 1, -1))
    return affine(x.flatten(0, 1), matrix, bias).view(*x.shape[:2], matrix.shape[1])


def mix(x: Signal, theta: Tensor, backend: str) -> Tensor:
    """x · Θ_k for every k, in one product: [I, B, K, Q]."""
    q, p, k = theta.shape
    return project(x, theta.permute(1, 2, 0).reshape(p, k * q), backend).unflatten(2, (k, q))


def add_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias


def sparse_tensor(indices: Tensor, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=True).coalesce()
