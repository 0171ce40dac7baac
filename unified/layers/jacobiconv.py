"""JacobiConv (Wang and Zhang, 2022)."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes
from unified.layers.attention import has_small_theta
from unified.layers.definitions import identity, normalised


class JacobiConv(Layer):
    """S_k = P_k(D^-½ A D^-½) for k = 0 … hops, where P_k is the Jacobi polynomial for (a, b).

    Θ_k is one matrix, with each output channel scaled by `coefficients[k]`, which start at 2^−k.
    They are learned as they stand, without the paper's decomposition.
    """

    search_ranges = {"hops": [2, 5, 10]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hops: int = 10,
        a: float = 1.0,
        b: float = 1.0,
        bias: bool = True,
    ) -> None:
        check_sizes(0, hops=hops)
        if not (-1 < a < math.inf and -1 < b < math.inf):
            raise ValueError(f"a and b must be finite and above -1, got {a!r} and {b!r}")
        super().__init__(in_channels, out_channels, bias=bias)
        self.slices, self.a, self.b = hops + 1, float(a), float(b)
        self.coefficients = nn.Parameter(torch.empty(hops + 1, out_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        with torch.no_grad():
            self.coefficients.copy_(0.5 ** torch.arange(self.slices)[:, None])

    @property
    def theta(self) -> Tensor:
        return self.weight * self.coefficients.T[:, None]

    def allocation(self, x: None, graph: Graph) -> Tensor:
        adjacency = graph.dense()
        m = normalised(adjacency, adjacency.sum(1))
        a, b, eye = self.a, self.b, identity(m)
        p = [eye, (a + 1) * eye + (a + b + 2) * (m - eye) / 2]
        for n in range(2, self.slices):
            c = 2 * n + a + b
            total = (c - 1) * (c * (c - 2) * m + (a * a - b * b) * eye) @ p[-1]
            total = total - 2 * (n + a - 1) * (n + b - 1) * c * p[-2]
            p.append(total / (2 * n * (n + a + b) * (c - 2)))
        return torch.stack(p[: self.slices])

    def _contracted(self, s: Tensor, x: Tensor) -> Tensor:
        if has_small_theta(self):
            return super()._contracted(s, x)
        return torch.einsum("kji,...iq,kq->...jq", s, x @ self.weight[:, :, 0].T, self.coefficients)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        m = graph.operator(weighting.normalised, False, like=x)
        rules = [_rule(k, self.a, self.b) for k in range(self.slices - 1)]
        return forms.Recurrence(
            m, self.slices, basis=rules, coefficients=self.coefficients, shared=self.weight
        )


def _rule(k: int, a: float, b: float) -> tuple[float, float, float]:
    """Return the recurrence's row that leads from P_k to P_{k+1}.

    It is equation 18.9.2 of the NIST Digital Library of Mathematical Functions.
    """
    if k == 0:
        return (a + b + 2) / 2, (a - b) / 2, 0.0
    s = 2 * k + a + b
    denominator = (k + 1) * (k + a + b + 1)
    slope = (s + 1) * (s + 2) / (2 * denominator)
    shift = (a * a - b * b) * (s + 1) / 2 / (denominator * s)
    previous = (k + a) * (k + b) * (s + 2) / (denominator * s)
    return slope, shift, -previous
