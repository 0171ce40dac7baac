"""The rows are the vertices of one graph, in many draws of its features. A step sees one draw."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from suites.config.recipes import Recipe
from suites.core.metrics import METRICS
from suites.data.dataset import Dataset
from suites.networks import stacks
from suites.networks.batch import Batch, Layout
from suites.networks.constructors import Constructor
from suites.networks.readouts import Rows
from suites.networks.skeletons import Skeleton
from suites.tasks.targets import Target
from suites.tasks.task import NO_ADDED_INPUTS, Task
from suites.tasks.vertices import Vertices


class Draws(Task):
    """The task of the skills. It scores 0 at chance, or at the best that a vertex can do alone."""

    suite, unused = Vertices.suite, Vertices.unused | NO_ADDED_INPUTS
    drawn = False

    @classmethod
    def describe(cls, data: Dataset) -> str:
        return Vertices.describe(data) + ", in many draws of its features"

    @classmethod
    def skeleton(cls, layer: Constructor, recipe: Recipe, layout: Layout) -> Skeleton:
        return stacks.for_vertices(layer, recipe, layout, Rows())

    @classmethod
    def target_of(cls, data: Dataset, train: np.ndarray, metric: str = "") -> Target:
        target, skill = super().target_of(data, train), METRICS["skill"]
        if data.target == "numbers" and len(train):
            score = functools.partial(_skill, _error_without_neighbours(data, train))
            skill = dataclasses.replace(skill, score=score)
        target.metrics.insert(0, skill)
        return target.ranked_by(metric)

    def _index(self, data: Dataset, train: np.ndarray, device: str) -> None:
        self._draws = self.x.view(-1, self.graph.num_vertices, self.x.shape[1])

    def pieces(self, rows: Tensor) -> Sequence[Tensor]:
        draws = self._on_host(rows) // self.graph.num_vertices
        starts = np.flatnonzero(np.diff(draws)) + 1
        return rows.tensor_split(starts.tolist())

    def _on_host(self, rows: Tensor) -> np.ndarray:
        """Return these rows as an array. A whole part's are known without waiting for a device."""
        for part, known in self.rows.items():
            if rows is known:
                return self._parts[part]
        return rows.cpu().numpy()

    def batch(self, rows: Tensor) -> Batch:
        count = self.graph.num_vertices
        x = self._draws.index_select(0, rows[:1] // count)[0]
        return Batch(x, self.graph, self.edge_attr, rows % count, self.labels[rows])


def _error_without_neighbours(data: Dataset, train: np.ndarray) -> float:
    """Return the mean squared error of the best linear map of a vertex's own features."""
    x, y = np.column_stack([data.features[train], np.ones(len(train))]), data.labels[train]
    errors = x @ np.linalg.lstsq(x, y)[0] - y
    return float(np.mean(errors**2))


def _skill(baseline_error: float, outputs: Tensor, target: Tensor) -> Tensor:
    """Return the share of the baseline's mean squared error that these outputs remove."""
    return (1 - (outputs - target).square().mean() / baseline_error).clamp(min=0)
