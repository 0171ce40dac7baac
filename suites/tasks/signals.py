"""The rows are signals on one graph, with a value at each vertex."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from suites.networks.batch import Batch
from suites.tasks.task import Task


class Signals(Task):
    readout = "flatten"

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
