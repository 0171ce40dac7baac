"""The rows are the vertices of one graph, and every step sees all of it."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from suites.config import defaults
from suites.config.recipes import Recipe
from suites.data.dataset import Dataset
from suites.networks import stacks
from suites.networks.batch import SPARSE_BELOW, Batch, Layout
from suites.networks.constructors import Constructor
from suites.networks.readouts import Rows
from suites.networks.skeletons import Skeleton
from suites.store.units import Units
from suites.tasks import grouping
from suites.tasks.pyg_data import Attributes
from suites.tasks.task import Task, nonzeros_in_a_row, size_in_words, target_in_words
from unified import Sparse

if TYPE_CHECKING:
    from torch_geometric.data import Data

# These attributes of a whole network's `Data` depend on the split.
PYG_LABELS = ("y", "train_mask")


class Vertices(Task):
    """The task of predicting something of each vertex of one graph."""

    suite = defaults.VERTICES
    unused = Task.unused | {"batch": "on vertices each step takes every training row"}
    baselines = (*Task.baselines, "propagation")
    drawn = False

    @classmethod
    def describe(cls, data: Dataset) -> str:
        return (
            f"predict {target_in_words(data)} for each vertex of a graph of {size_in_words(data)}"
        )

    @classmethod
    def skeleton(cls, layer: Constructor, recipe: Recipe, layout: Layout) -> Skeleton:
        return stacks.for_vertices(layer, recipe, layout, Rows())

    @classmethod
    def standard_features(cls, data: Dataset) -> str:
        return "neighbours"

    @classmethod
    def units(cls, data: Dataset, splits: Iterable[int], part: str) -> Iterator[tuple[int, Units]]:
        return grouping.of_vertices(data, splits, part)

    @classmethod
    def splits_are_alike(cls, data: Dataset) -> bool:
        return True

    def _features(self, data: Dataset, device: str) -> Any:
        x: Any = data.features
        if self.feed != "sparse" or nonzeros_in_a_row(data) >= SPARSE_BELOW * x.shape[1]:
            return super()._features(data, device)
        return Sparse.from_scipy(x, torch.float32, torch.device(device))

    def _index_for_pyg(self, data: Dataset, train: np.ndarray) -> None:
        from torch_geometric.data import Data

        attributes = Attributes(data, self.target, train, self.x)
        graph = attributes.of_graph(Batch(self.x, self.graph, self.edge_attr))
        self._pyg_data = Data(**graph, y=attributes.y, train_mask=attributes.train_mask)

    def of_split(self) -> dict[str, Tensor]:
        names = PYG_LABELS if self.feed == "pyg" else ()
        return super().of_split() | {name: self._pyg_data[name] for name in names}

    def with_split(self, tensors: Mapping[str, Tensor]) -> Self:
        task = super().with_split(tensors)
        if labels := {name: tensors[name] for name in PYG_LABELS if name in tensors}:
            task._pyg_data = copy.copy(self._pyg_data).update(labels)
        return task

    def pieces(self, rows: Tensor) -> Sequence[Tensor]:
        return [rows]

    def batch(self, rows: Tensor) -> Batch:
        return Batch(self.x, self.graph, self.edge_attr, rows, self.labels[rows])

    def pyg_data(self, batch: Batch, rows: Tensor) -> Data:
        return copy.copy(self._pyg_data)  # some networks assign each layer's output to data.x
