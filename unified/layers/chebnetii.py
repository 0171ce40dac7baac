"""ChebNetII (He, Wei and Wen, 2022)."""

from __future__ import annotations

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from unified.graph import Graph
from unified.layers.definitions import chebyshev_terms, identity, laplacian
from unified.layers.filters import Filter


class ChebNetII(Filter):
    """S = h(L − I), for the polynomial h of degree K = `hops` that is ReLU(c_j) at the Chebyshev
    node cos((j + ½)π / (K + 1)).

    c is learned, and starts at 1, where S = I. As in `APPNP`, Θ stands for the last linear map of
    the network whose output the paper filters.
    """

    search_ranges = {"hops": [2, 5, 10]}

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        big_l, count = laplacian(graph, "sym"), self.hops + 1
        k = torch.arange(count).to(big_l)
        at_nodes = torch.cos(k[:, None] * (k + 0.5) * torch.pi / count)
        w = (1 + k.sign()) / count * (at_nodes @ self.coefficients.to(big_l).relu())
        return (w[:, None, None] * chebyshev_terms(big_l - identity(big_l), count)).sum(0)[None]

    @staticmethod
    def basis(hops: int) -> np.ndarray:
        return np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(hops + 1)[::-1], hops))
