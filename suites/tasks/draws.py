"""The rows are the vertices of one graph, in many draws of its features. A step sees one draw."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from suites.core.metrics import METRICS
from suites.data.dataset import Dataset
from suites.networks.batch import Batch
from suites.tasks.targets import Target
from suites.tasks.task import Task


class Draws(Task):
    """They are scored by skill: 0 at chance, or at the best that a vertex can do alone."""

    readout = "vertex"
    drawn = False

    @classmethod
    def target_of(cls, data: Dataset, train: np.ndarray) -> Target:
        target, skill = super().target_of(data, train), METRICS["skill"]
        if data.target == "numbers" and len(train):
            own = np.column_stack([data.features[train], np.ones(len(train))])
            errors = own @ np.linalg.lstsq(own, target.seen)[0] - target.seen
            score = functools.partial(_explained, float(np.mean(errors**2)))
            skill = dataclasses.replace(skill, score=score)
        target.metrics.insert(0, skill)
        return target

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
