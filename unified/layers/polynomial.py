"""The plain polynomial filter of Defferrard et al. (2016)."""

from __future__ import annotations

from torch import Tensor

from unified import forms, operators
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes
from unified.layers.definitions import laplacian, powers


class Polynomial(Layer):
    """S_k = L^k for k < terms. It spans what ChebNet spans, in a worse-conditioned basis."""

    search_ranges = {"terms": [2, 3, 4]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        terms: int = 3,
        normalization: str | None = "sym",
        bias: bool = True,
    ) -> None:
        check_sizes(terms=terms)
        operators.check_normalization(normalization)
        super().__init__(in_channels, out_channels, slices=terms, bias=bias)
        self.normalization = normalization

    def allocation(self, x: None, graph: Graph) -> Tensor:
        return powers(laplacian(graph, self.normalization), self.slices)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        operator = graph.operator(weighting.laplacian, self.normalization, like=x)
        return forms.Recurrence(operator, self.slices)
