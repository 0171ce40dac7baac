"""The rows are signals on one graph, with a value at each vertex."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from suites.config import defaults
from suites.config.recipes import Recipe
from suites.data.dataset import Dataset
from suites.networks.batch import Batch, Layout
from suites.networks.constructors import Constructor
from suites.networks.signal_stages import SignalStages
from suites.networks.skeletons import Skeleton
from suites.tasks.task import NO_ADDED_INPUTS, StepShape, Task, size_in_words, target_in_words


class Signals(Task):
    """The task of predicting something of each signal on a fixed graph."""

    suite = defaults.SIGNALS
    # A channel of a signal costs as much as the whole graph.
    search_ranges = {
        "depth": "1..3",
        "width": [8, 16, 32, 64],
        "rate": "0.003..0.1",
        "norm": ["none"],  # its skeleton has no other
    }
    unused = Task.unused | NO_ADDED_INPUTS

    @classmethod
    def describe(cls, data: Dataset) -> str:
        return (
            f"predict {target_in_words(data)} for each of {len(data.labels):,} signals on a graph "
            f"of {size_in_words(data)}"
        )

    @classmethod
    def skeleton(cls, layer: Constructor, recipe: Recipe, layout: Layout) -> Skeleton:
        return SignalStages(layer, recipe, layout)

    @classmethod
    def splits_are_alike(cls, data: Dataset) -> bool:
        """They are, unless each finds a graph of nearest neighbours in its own training rows."""
        return data.measurements is None or not data.measurements.neighbours

    @classmethod
    def step_shape(cls, data: Dataset, batch: int) -> StepShape:
        signals, graph = min(batch, len(data.labels)), data.graph
        values = signals * graph.num_vertices
        return StepShape(values, signals * graph.num_arcs, values)

    @property
    def steps(self) -> int:
        return len(self.rows["train"]) // self.size

    def pieces(self, rows: Tensor) -> Sequence[Tensor]:
        return rows.split(self.size)

    def batches(self, part: str, generator: torch.Generator | None = None) -> Sequence[Tensor]:
        """Training rows are shuffled, and those left over wait for the next shuffle."""
        if part != "train":
            return super().batches(part)
        rows = self.rows[part]
        order = torch.randperm(len(rows), generator=generator, device=rows.device)
        return self.pieces(rows[order[: self.steps * self.size]])

    def batch(self, rows: Tensor) -> Batch:
        x = self.x.index_select(0, rows)
        return Batch(x, self.graph, self.edge_attr, None, self.labels[rows])
