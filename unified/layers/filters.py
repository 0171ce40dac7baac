"""The base class of BernNet and ChebNetII, which learn a polynomial of the Laplacian."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes

Basis = Callable[[int], np.ndarray]


class Filter(Layer):
    """S = Σ ReLU(c_k) · B_k(L) for k = 0 … hops, one slice. c is `coefficients`, and starts at 1.

    `basis(hops)` has a column for each B_k, with its coefficients in the Chebyshev polynomials of
    L − I. So any basis costs `hops` products.
    """

    fixed = False
    form_takes_sparse = True

    def __init__(
        self, in_channels: int, out_channels: int, *, hops: int = 10, bias: bool = True
    ) -> None:
        check_sizes(0, hops=hops)
        super().__init__(in_channels, out_channels, bias=bias)
        self.hops = hops
        self.coefficients = nn.Parameter(torch.ones(hops + 1))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.ones_(self.coefficients)

    @staticmethod
    def basis(hops: int) -> np.ndarray:
        raise NotImplementedError

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        basis = graph._shape.cached(_basis_tensor, type(self).basis, self.hops, x.dtype, x.device)
        shifted = graph.operator(weighting.laplacian, "sym", 1.0, like=x)
        weights = basis @ self.coefficients.relu()
        return forms.Recurrence(shifted, self.hops + 1, basis="chebyshev", coefficients=weights)


def _basis_tensor(
    graph: Graph, basis: Basis, hops: int, dtype: torch.dtype, device: torch.device
) -> Tensor:
    # Not a buffer, which would keep float32's rounding when the layer becomes float64.
    return torch.tensor(basis(hops), dtype=dtype, device=device)
