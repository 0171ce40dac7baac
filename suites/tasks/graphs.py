"""The rows are whole graphs, and a batch is the disjoint union of a few."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from suites.config import defaults
from suites.config.recipes import Recipe
from suites.data.dataset import Dataset
from suites.networks import stacks
from suites.networks.batch import Batch, Layout
from suites.networks.constructors import Constructor
from suites.networks.readouts import Pool
from suites.networks.skeletons import Skeleton
from suites.tasks.pyg_data import Attributes
from suites.tasks.task import Task, size_in_words, target_in_words
from unified import Graph
from unified.graph.batches import GraphUnion

if TYPE_CHECKING:
    from torch_geometric.data import Data

# A padded batch has a power of this for its number of vertices, so that few sizes occur.
GROWTH = 1.125


class Graphs(Task):
    """Its rows stay on the host, which so knows the size of a batch without asking the device."""

    suite = defaults.GRAPHS
    # A channel costs as much as the whole batch.
    search_ranges = {"width": [32, 64, 128, 256], "dropout": "0.0..0.5"}
    has_one_graph = static = False
    rows_on_host = True

    @classmethod
    def describe(cls, data: Dataset) -> str:
        return (
            f"predict {target_in_words(data)} for each of {len(data.labels):,} graphs, with "
            f"{size_in_words(data)} in all"
        )

    @classmethod
    def skeleton(cls, layer: Constructor, recipe: Recipe, layout: Layout) -> Skeleton:
        return stacks.Pooled(layer, recipe, layout, Pool(recipe.network.pool))

    @classmethod
    def layout(cls, data: Dataset, split: int | None = None) -> Layout:
        """A layer such as PNA takes its typical degree from the training graphs alone."""
        layout = super().layout(data)
        return layout if split is None else layout._replace(graph=_training_graphs(data, split))

    def _index(self, data: Dataset, train: np.ndarray, device: str) -> None:
        if device not in (kept := data.graph.cached(_unions)):
            ends, count = data.graph.edge_index, data.graph.num_vertices
            divided = Graph(ends, count, data.graph.weight, parts=data.parts)
            kept[device] = GraphUnion(divided, len(data.labels), torch.device(device))
        self._union = kept[device]

    def _index_for_pyg(self, data: Dataset, train: np.ndarray) -> None:
        self._attributes = Attributes(data, self.target, train, self.x)

    def pyg_data(self, batch: Batch, rows: Tensor) -> Data:
        from torch_geometric.data import Batch as PyGBatch

        parts, attributes = batch.graph.parts, self._attributes
        assert parts is not None
        parts, rows = parts.to(self.x.device), rows.to(self.x.device)
        starts = torch.searchsorted(parts, torch.arange(len(rows) + 1, device=parts.device))
        labels = {"y": attributes.y[rows], "train_mask": attributes.train_mask[rows]}
        return PyGBatch(**attributes.of_graph(batch), **labels, batch=parts, ptr=starts)

    @property
    def steps(self) -> int:
        count = len(self.rows["train"])
        return max(1, -(-(count - (self.size > 1)) // self.size))

    def pieces(self, rows: Tensor) -> Sequence[Tensor]:
        """A last graph on its own joins the batch before it: a batch norm needs two."""
        pieces = list(rows.split(self.size))
        if len(pieces) > 1 and len(pieces[-1]) == 1 < self.size:
            pieces[-2:] = [torch.cat(pieces[-2:])]
        return pieces

    def batches(self, part: str, generator: torch.Generator | None = None) -> Sequence[Tensor]:
        rows = self.rows[part]
        if part == "train":
            rows = rows[torch.randperm(len(rows), generator=generator, device=rows.device)]
        return self.pieces(rows)

    def room(self, rows: Tensor) -> int:
        return math.ceil(GROWTH ** math.ceil(math.log(self._union.min_padded_size(rows), GROWTH)))

    def batch(self, rows: Tensor) -> Batch:
        return self.padded_batch(rows, 0)

    def padded_batch(self, rows: Tensor, room: int) -> Batch:
        graph, edge_attr = self._union.cut(rows, room), self.edge_attr
        scored = torch.arange(len(rows), device=self.labels.device)
        labels = self.labels.index_select(0, graph.chosen)
        if edge_attr is not None:  # a layer that reads them is refused the arcs of a padded batch
            edge_attr = (
                edge_attr[:0] if room else edge_attr.index_select(0, graph.selected_arcs.which)
            )
        if not graph.num_vertices:  # a Graph needs one; it is in no row's part
            return Batch(
                self.x[:1], Graph([[], []], 1, parts=[len(rows)]), edge_attr, scored, labels
            )
        return Batch(self.x.index_select(0, graph.vertices.which), graph, edge_attr, scored, labels)


@functools.lru_cache(maxsize=1)
def _training_graphs(data: Dataset, split: int) -> Graph:
    assert data.parts is not None
    vertices = np.flatnonzero(np.isin(data.parts, data.split(split).train))
    return data.graph.subgraph(vertices) if len(vertices) else Graph([[], []], 1)


def _unions(graph: Graph) -> dict[str, GraphUnion]:
    return {}
