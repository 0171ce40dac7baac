"""Functions of a symmetric matrix, with a derivative that holds where eigenvalues are repeated.

There the eigenvectors have no derivative, and autograd through `eigh` gives NaN or a wrong number.
Most graphs have such eigenvalues. The Daleckii–Krein formula needs only differences of the values.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# From n eigenvalues to the values and the slopes [K, n] of K functions.
Functions = Callable[[Tensor], tuple[Tensor, Tensor]]
# Eigenvalues that are closer than this count as one. They are taken to be of order 1.
EIGENVALUE_TOLERANCE = 1e-6


def of_spectrum(matrix: Tensor, functions: Functions) -> Tensor:
    """Return U diag(f_k(λ)) Uᵀ for each function, [K, n, n], where the matrix is U diag(λ) Uᵀ."""
    result: Tensor = _OfSpectrum.apply(matrix, functions)
    return result


class _OfSpectrum(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(matrix: Tensor, functions: Functions) -> Tensor:
        eigenvalues, u = torch.linalg.eigh(matrix)
        return (u * functions(eigenvalues)[0][:, None, :]) @ u.T

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Functions], output: Tensor) -> None:
        matrix, ctx.functions = inputs
        ctx.save_for_backward(matrix)
        ctx.save_for_forward(matrix)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        u, differences = _divided_differences(ctx.saved_tensors[0], ctx.functions)
        total = u @ (differences * (u.T @ gradient @ u)).sum(0) @ u.T
        return (total + total.T) / 2, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> Tensor:
        u, differences = _divided_differences(ctx.saved_tensors[0], ctx.functions)
        return u @ (differences * (u.T @ (tangent + tangent.T) @ u / 2)) @ u.T


def _divided_differences(matrix: Tensor, functions: Functions) -> tuple[Tensor, Tensor]:
    """Return U and (f_k(λ_i) − f_k(λ_j)) / (λ_i − λ_j), or the slope where λ_i = λ_j."""
    if (torch.linalg.eigvalsh(matrix.detach()).diff() < EIGENVALUE_TOLERANCE).any():
        matrix = _NoFurtherDerivative.apply(matrix)
    eigenvalues, u = torch.linalg.eigh(matrix)
    values, slopes = functions(eigenvalues)
    gaps = eigenvalues[:, None] - eigenvalues
    same = gaps.abs() < EIGENVALUE_TOLERANCE
    quotients = (values[:, :, None] - values[:, None, :]) / gaps.masked_fill(same, 1)
    return u, torch.where(same, (slopes[:, :, None] + slopes[:, None, :]) / 2, quotients)


class _NoFurtherDerivative(torch.autograd.Function):
    """The identity, which raises an error where its derivative is asked for."""

    generate_vmap_rule = True

    @staticmethod
    def forward(matrix: Tensor) -> Tensor:
        return matrix.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *derivatives: Tensor) -> Tensor:
        raise ValueError(
            "the graph has repeated eigenvalues, where a spectral filter gives only the first "
            "derivative by the arcs' weights"
        )

    jvp = backward
