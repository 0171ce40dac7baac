"""The rows are whole graphs, and a batch is the disjoint union of a few."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from suites.core.batch import Batch
from suites.data.dataset import Dataset
from suites.tasks.task import Task
from unified import Graph


class Graphs(Task):
    readout = "pool"
    static = False

    def _index(self, data: Dataset, train: np.ndarray, device: str) -> None:
        """Vertices and arcs both lie graph by graph, so a batch costs only its own size."""
        assert data.parts is not None
        self._ends, self._weight = data.graph.edge_index.numpy(), data.graph.weight.numpy()
        self._vertices = np.searchsorted(data.parts, np.arange(len(data.labels) + 1))
        self._arcs = np.searchsorted(self._ends[0], self._vertices)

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

    def batch(self, rows: Tensor) -> Batch:
        chosen, device = rows.cpu().numpy(), rows.device
        vertices, parts, shift = _spans(self._vertices, chosen)
        arcs, owners, _ = _spans(self._arcs, chosen)
        if not len(vertices):  # a Graph needs one; it is in no row's part
            vertices, parts = np.zeros(1, np.int64), np.array([len(rows)])
        ends = self._ends[:, arcs] - shift[owners]
        graph = Graph(ends, len(vertices), self._weight[arcs], parts=parts)
        x = self.x.index_select(0, torch.from_numpy(vertices).to(device))
        edge_attr = self.edge_attr
        if edge_attr is not None:
            edge_attr = edge_attr.index_select(0, torch.from_numpy(arcs).to(device))
        return Batch(x, graph, edge_attr, torch.arange(len(rows), device=device), self.labels[rows])


def _spans(starts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chosen spans, end to end; each item's place in `chosen`; and how far each span moved."""
    sizes = starts[chosen + 1] - starts[chosen]
    owners, shift = np.arange(len(chosen)).repeat(sizes), starts[chosen] - (sizes.cumsum() - sizes)
    return np.arange(len(owners)) + shift[owners], owners, shift
