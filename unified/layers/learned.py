"""A layer whose S is itself learned, on the arcs of one graph."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from unified import forms
from unified.bound import GraphBound
from unified.graph import Graph
from unified.operators import neighbourhoods, normalised_adjacency


class LearnedArcs(GraphBound):
    """One slice: S[j, i] is a parameter where i → j is an arc or i = j, and 0 elsewhere.

    The parameters are `values`, row by row, and start as GCN's S. Nothing constrains their sign
    or their sum. They belong to this graph, so the layer refuses any other.
    """

    form_takes_sparse = True
    start: Tensor
    is_universal = True

    def __init__(
        self, in_channels: int, out_channels: int, *, graph: Graph, bias: bool = True
    ) -> None:
        super().__init__(in_channels, out_channels, graph=graph, slices=1, bias=bias)
        entries = neighbourhoods(graph).sorted_indices().tocoo().coords
        start = torch.tensor(normalised_adjacency(graph, True)[entries]).to(self.weight)
        self.register_buffer("start", start, persistent=False)
        self.values = nn.Parameter(start.clone())

    def reset_parameters(self) -> None:
        super().reset_parameters()
        with torch.no_grad():
            self.values.copy_(self.start)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        is_learned = graph.dense(weighted=False).fill_diagonal_(1) > 0
        return self.values.new_zeros(is_learned.shape).masked_scatter(is_learned, self.values)[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        pattern = graph.operator(neighbourhoods, like=x)
        return forms.Weighted(pattern.with_values(self.values[:, None]))
