"""The non-parametric spectral filter, as Defferrard et al. (2016) compare it."""

from __future__ import annotations

import torch
from torch import Tensor

from unified import forms
from unified.bound import GraphBound
from unified.graph import Graph, spectra


class NonParametric(GraphBound):
    """S_k = u_k u_kᵀ: one coefficient for each vector of the Fourier basis.

    With repeated eigenvalues that basis isn't unique, so it is saved with the weights.
    """

    form_takes_sparse = True
    basis: Tensor
    is_universal = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        graph: Graph,
        normalization: str | None = "sym",
        bias: bool = True,
    ) -> None:
        basis = spectra.fourier(graph, normalization).basis
        super().__init__(in_channels, out_channels, graph=graph, slices=len(basis), bias=bias)
        self.register_buffer("basis", basis)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        return torch.stack([torch.outer(u, u) for u in self.basis.T])

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        return forms.Spectral(self.basis.to(x.dtype))
