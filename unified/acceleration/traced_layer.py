"""A PyG module's traced S in the form of a layer, which the figures can draw."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from unified import forms
from unified.graph import Graph
from unified.graph.sparse import Sparse
from unified.graph.spectra import UnsuitableGraph
from unified.layer import Layer


class TracedLayer(Layer):
    """A layer whose slices are those of each aggregation of a module, one after another.

    `traces(x, graph)` returns what `trace` reads. Its own Θ means nothing.
    """

    fixed = False

    def __init__(self, traces: Callable[[Tensor, Graph], list[Tensor]], x: Tensor, graph: Graph):
        slices = [len(s) for s in _on_the_graph(traces(x, graph), graph)]
        if not slices:
            raise UnsuitableGraph("none of its aggregations is a weighted sum on this graph")
        super().__init__(x.shape[1], 1, slices=sum(slices), bias=False)
        self.traces, self.aggregations = traces, len(slices)

    def _sparse(self, x: Tensor, graph: Graph) -> Tensor:
        return torch.cat(_on_the_graph(self.traces(x, graph), graph)).coalesce()

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        return self._sparse(x, graph).to_dense()

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        s, count = self._sparse(x, graph), graph.num_vertices
        k, j, i = s.indices()
        # They come out sorted by target and source, as a matrix's entries are.
        pairs, entry = (j * count + i).unique(return_inverse=True)
        pattern, _ = Sparse.indexing(pairs // count, pairs % count, (count, count))
        values = x.new_zeros(len(pairs), self.slices).index_put((entry, k), s.values().to(x))
        return forms.Weighted(pattern.with_values(values))


def _on_the_graph(traces: list[Tensor], graph: Graph) -> list[Tensor]:
    return [s for s in traces if s.shape[1:] == (graph.num_vertices,) * 2]
