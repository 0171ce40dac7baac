"""BernNet (He et al., 2021)."""

from __future__ import annotations

import math

import numpy as np
from numpy.polynomial import chebyshev
from torch import Tensor

from unified.graph import Graph
from unified.layers.definitions import identity, laplacian, powers
from unified.layers.filters import Filter


class BernNet(Filter):
    """S = Σ ReLU(c_k) · C(K, k) · (I − L/2)^(K−k) · (L/2)^k for k = 0 … K, where K is `hops`.

    c is learned, and starts at 1, where S = I. As in `APPNP`, Θ stands for the last linear map of
    the network whose output the paper filters.
    """

    search_ranges = {"hops": [2, 5, 10]}

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        half, count = laplacian(graph, "sym") / 2, self.hops + 1
        terms = powers(identity(half) - half, count).flip(0) @ powers(half, count)
        binomials = half.new_tensor([float(math.comb(self.hops, k)) for k in range(count)])
        weights = self.coefficients.to(half).relu() * binomials
        return (weights[:, None, None] * terms).sum(0)[None]

    @staticmethod
    def basis(hops: int) -> np.ndarray:
        from scipy.stats import binom

        nodes = chebyshev.chebpts1(hops + 1)
        values = binom.pmf(np.arange(hops + 1), hops, (1 + nodes[:, None]) / 2)
        return np.linalg.solve(chebyshev.chebvander(nodes, hops), values)
