"""The interface of a form, and the steps that several forms share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from unified.graph.sparse import Sparse
from unified.kernels.dense import affine
from unified.planner import Shapes, Work

Signal = Tensor | Sparse


class Form(ABC):
    """An allocation tensor S [K, J, I], held in a shape that is cheap to apply."""

    # Θ in the form's own layout, where `layer.theta` would be mostly zeros.
    theta: Tensor | None = None
    # Whether `select` stays about as sparse as the graph.
    sparse = True

    @abstractmethod
    def work(self, shapes: Shapes) -> dict[str, Work]:
        """Return the orders of contraction that this form can run, and what each would take."""

    @abstractmethod
    def apply(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        """Return Θ·S·x + bias [..., J, Q], for Θ [Q, P, K] and x [..., I, P]."""

    def untied(self) -> Form:
        """Return a form of the same S that takes any Θ [Q, P, K], unless this one is `sparse`."""
        return self

    @abstractmethod
    def select(self, slices: Tensor) -> Tensor:
        """Return these slices of S as a sparse tensor, [..., len(slices), J, I]."""


class VertexMajor(Form):
    """A form that works on [vertices, batch, channels], so one product serves the whole batch."""

    slices: int

    def apply(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        if theta.shape[2] != self.slices and theta is not self.theta:
            raise ValueError(f"Θ has {theta.shape[2]} slices, and the form has {self.slices}")
        if isinstance(x, Sparse):
            return self.contract(theta, x, bias, order, backend).squeeze(1)
        if x.dim() == 2 and self._needs_no_batch(order):
            return self.contract(theta, x.contiguous(), bias, order, backend)
        *batch, vertices, channels = x.shape
        signal = x.reshape(math.prod(batch), vertices, channels).transpose(0, 1)
        y = self.contract(theta, signal.contiguous(), bias, order, backend).transpose(0, 1)
        y = y.reshape(*batch, *y.shape[1:])
        # Like torch's memory formats: a batch that came vertex-major leaves so, without a copy.
        return y.contiguous() if x.is_contiguous() else y

    def _needs_no_batch(self, order: str) -> bool:
        """Say whether `contract` takes [I, P] too. On a small graph, views are much of its cost."""
        return False

    @abstractmethod
    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        """Return Θ·S·x + bias [J, B, Q], for x [I, B, P]."""


def densify(x: Signal) -> Tensor:
    """Return a sparse x as a dense tensor [I, 1, P], and a dense one as it is."""
    return x.to_dense()[:, None] if isinstance(x, Sparse) else x


def project(x: Signal, matrix: Tensor, backend: str = "auto", bias: Tensor | None = None) -> Tensor:
    """Return x · matrix + bias [I, B, R], for x [I, B, P] and a matrix [P, R]."""
    if isinstance(x, Sparse):
        return x.times(matrix[:, None], backend, add=None if bias is None else bias.view(1, 1, -1))
    return unflattened(affine(x.flatten(0, -2), matrix, bias), x)


def unflattened(rows: Tensor, like: Tensor) -> Tensor:
    """Give rows [rows, R] the leading axes of `like`."""
    return rows if like.dim() == 2 else rows.view(*like.shape[:-1], rows.shape[1])


def mix(x: Signal, theta: Tensor, backend: str, shift: Tensor | None = None) -> Tensor:
    """Return x · Θ_k + shift[:, k] for every k, as [I, B, K, Q], from one product."""
    return side_by_side(x, theta, backend, shift).unflatten(-1, (theta.shape[2], theta.shape[0]))


def side_by_side(x: Signal, theta: Tensor, backend: str, shift: Tensor | None) -> Tensor:
    """Return x · Θ_k + shift[:, k] for every k, as [I, B, K · Q]."""
    q, p, k = theta.shape
    matrix = theta.permute(1, 2, 0).reshape(p, k * q)
    return project(x, matrix, backend, None if shift is None else shift.T.flatten())


def vertex_major(x: Signal) -> Signal:
    """Reshape x [..., I, P] to [I, B, P]. A sparse x is left as it is."""
    if isinstance(x, Sparse):
        return x
    return x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:]).transpose(0, 1)


def linear(x: Tensor, module: nn.Linear) -> Tensor:
    """Return `module(x)`, computed by the library's dense product."""
    return unflattened(affine(x.flatten(0, -2), module.weight.T, module.bias), x)


def as_operator(matrix: Any) -> Sparse:
    """Return the matrix as a `Sparse`.

    It may also be a torch tensor [J, I] in any layout, whose stored values then get their gradient.
    """
    if isinstance(matrix, Tensor) and matrix.dim() == 2:
        return Sparse.from_tensor(matrix)
    if not isinstance(matrix, Sparse):
        shape = f" of shape {list(matrix.shape)}" if hasattr(matrix, "shape") else ""
        raise ValueError(
            "a form takes graph.arcs(like=x).matrix(values), graph.operator(build, like=x) or a "
            f"torch matrix [targets, sources], and got a {type(matrix).__name__}{shape}"
        )
    return matrix


def add_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias


def sparse_tensor(indices: Tensor, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=True).coalesce()


def on_entries(values: Tensor, matrix: Sparse) -> Tensor:
    """Put values [..., K, entries] on the matrix's pattern, as a sparse tensor [..., K, J, I]."""
    *outer, entry = torch.ones_like(values).nonzero(as_tuple=True)
    indices = torch.stack([*outer, *(end[entry] for end in matrix.ends())])
    return sparse_tensor(indices, values.flatten(), (*values.shape[:-1], *matrix.shape))
