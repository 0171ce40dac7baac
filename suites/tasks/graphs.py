"""The rows are whole graphs, and a batch is the disjoint union of a few."""

from __future__ import annotations

import copy
import functools
import importlib.util
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from suites.config import defaults
from suites.config.recipes import Recipe
from suites.data.dataset import Dataset
from suites.networks.batch import Batch, Layout
from suites.networks.constructors import Constructor
from suites.networks.pooled import Pooled
from suites.networks.readouts import Pool
from suites.networks.skeletons import Skeleton
from suites.tasks.pyg_data import Attributes
from suites.tasks.task import StepShape, Task, size_in_words, target_in_words
from unified import Graph
from unified.graph.batches import GraphUnion

if TYPE_CHECKING:
    from torch_geometric.data import Data

# On a GPU a padded batch has a power of this for its number of vertices, so that few sizes occur.
GROWTH = 1.125


class Graphs(Task):
    """The task of predicting something of each graph.

    Its rows stay on the host, so that a batch's size is known without asking the device.
    """

    suite = defaults.GRAPHS
    # A channel costs as much as the whole batch.
    search_ranges = {"width": [32, 64, 128, 256], "dropout": "0.0..0.5"}
    has_one_graph = static = False
    rows_on_host = True
    # The number of vertices to which its batches are padded, or 0.
    _room = 0

    @classmethod
    def describe(cls, data: Dataset) -> str:
        return (
            f"predict {target_in_words(data)} for each of {len(data.labels):,} graphs, with "
            f"{size_in_words(data)} in all"
        )

    @classmethod
    def skeleton(cls, layer: Constructor, recipe: Recipe, layout: Layout) -> Skeleton:
        return Pooled(layer, recipe, layout, Pool(recipe.network.pool))

    @classmethod
    def standard_features(cls, data: Dataset) -> str:
        are_molecules = data.smiles is not None and importlib.util.find_spec("rdkit")
        return "molecules" if are_molecules else "colours"

    @classmethod
    def splits_are_alike(cls, data: Dataset) -> bool:
        return True

    @classmethod
    def step_shape(cls, data: Dataset, batch: int) -> StepShape:
        share = min(1, batch / len(data.labels))
        return StepShape(*(share * size for size in super().step_shape(data, batch)))

    @classmethod
    def layout(cls, data: Dataset, split: int | None = None) -> Layout:
        """Give a split's network the training graphs alone, since PNA reads its degrees there."""
        layout = super().layout(data)
        return layout if split is None else layout._replace(graph=_training_graphs(data, split))

    def _index(self, data: Dataset, train: np.ndarray, device: str) -> None:
        unions = data.graph.cached(_unions_by_device)
        if device not in unions:
            ends, count = data.graph.edge_index, data.graph.num_vertices
            with_parts = Graph(ends, count, data.graph.weight, parts=data.parts)
            unions[device] = GraphUnion(with_parts, len(data.labels), torch.device(device))
        self._union = unions[device]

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
        if self.size > 1:  # a last graph on its own makes no step
            count -= 1
        return max(1, math.ceil(count / self.size))

    def pieces(self, rows: Tensor) -> Sequence[Tensor]:
        """Cut the rows into batches. A lone last graph joins the one before: a norm needs two."""
        pieces = list(rows.split(self.size))
        if self.size > 1 and len(pieces) > 1 and len(pieces[-1]) == 1:
            pieces[-2:] = [torch.cat(pieces[-2:])]
        return pieces

    def batches(self, part: str, generator: torch.Generator | None = None) -> Sequence[Tensor]:
        rows = self.rows[part]
        if part == "train":
            rows = rows[torch.randperm(len(rows), generator=generator, device=rows.device)]
        return self.pieces(rows)

    def room(self, rows: Tensor) -> int:
        least = self._union.min_padded_size(rows)
        if self.labels.is_cpu:
            return least
        return math.ceil(GROWTH ** math.ceil(math.log(least, GROWTH)))

    def padded_to(self, room: int) -> Self:
        task = copy.copy(self)
        task._room = room
        return task

    def batch(self, rows: Tensor) -> Batch:
        graph, edge_attr = self._union.cut(rows, self._room), self.edge_attr
        scored = torch.arange(len(rows), device=self.labels.device)
        labels = self.labels.index_select(0, graph.chosen)
        if edge_attr is not None:
            edge_attr = edge_attr.index_select(0, graph.selected_arcs.which)
        if not graph.num_vertices:  # a Graph needs a vertex, so it gets one that is in no row
            placeholder = Graph([[], []], 1, parts=[len(rows)])
            return Batch(self.x[:1], placeholder, edge_attr, scored, labels)
        return Batch(self.x.index_select(0, graph.vertices.which), graph, edge_attr, scored, labels)


@functools.lru_cache(maxsize=1)
def _training_graphs(data: Dataset, split: int) -> Graph:
    assert data.parts is not None
    vertices = np.flatnonzero(np.isin(data.parts, data.split(split).train))
    return data.graph.subgraph(vertices) if len(vertices) else Graph([[], []], 1)


def _unions_by_device(graph: Graph) -> dict[str, GraphUnion]:
    return {}
