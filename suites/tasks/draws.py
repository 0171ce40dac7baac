"""The rows are the vertices of one graph, in many draws of its features. A step sees one draw."""

from __future__ import annotations

import dataclasses
import functools
import itertools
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
from suites.tasks.task import Task
from suites.tasks.vertices import Vertices


class Draws(Task):
    """They are scored by skill: 0 at chance, or at the best that a vertex can do alone."""

    suite, unused = Vertices.suite, Vertices.unused
    has_row_features = True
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
            own = np.column_stack([data.features[train], np.ones(len(train))])
            errors = own @ np.linalg.lstsq(own, target.seen)[0] - target.seen
            score = functools.partial(_explained, float(np.mean(errors**2)))
            skill = dataclasses.replace(skill, score=score)
        target.metrics.insert(0, skill)
        return target.ranked_by(metric)

    def _index(self, data: Dataset, train: np.ndarray, device: str) -> None:
        self._draws = self.x.view(-1, self.graph.num_vertices, self.x.shape[1])
        # Of each part and of each of its pieces, so that the device is not asked where a draw ends.
        self._pieces: dict[int, Sequence[Tensor]] = {}
        for part, rows in self.rows.items():
            pieces = self._pieces[id(rows)] = self._cut(rows, self._parts[part])
            self._pieces |= {id(piece): [piece] for piece in pieces}

    def _cut(self, rows: Tensor, on_host: np.ndarray) -> Sequence[Tensor]:
        draws = on_host // self.graph.num_vertices
        return rows.split([len(list(run)) for _, run in itertools.groupby(draws.tolist())])

    def pieces(self, rows: Tensor) -> Sequence[Tensor]:
        return self._pieces.get(id(rows)) or self._cut(rows, rows.cpu().numpy())

    def batch(self, rows: Tensor) -> Batch:
        count = self.graph.num_vertices
        x = self._draws.index_select(0, rows[:1] // count)[0]
        return Batch(x, self.graph, self.edge_attr, rows % count, self.labels[rows])


def _explained(alone: float, outputs: Tensor, target: Tensor) -> Tensor:
    """`alone` is the squared error of the best linear map of a vertex's own features."""
    return (1 - (outputs - target).square().mean() / alone).clamp(min=0)
