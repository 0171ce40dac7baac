"""The rows are the vertices of one graph, and every step sees all of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from suites.data.dataset import Dataset
from suites.networks.batch import Batch
from suites.tasks.task import Task
from unified import Sparse

# Features that are emptier than this stay sparse.
SPARSE_BELOW = 0.1


class Vertices(Task):
    readout = "vertex"
    drawn = False

    def _features(self, data: Dataset, device: str, dense: bool) -> Any:
        x: Any = data.features
        filled = x.nnz if sp.issparse(x) else np.count_nonzero(x)
        if dense or filled >= SPARSE_BELOW * x.shape[0] * x.shape[1]:
            return super()._features(data, device, dense)
        return Sparse.from_scipy(x, torch.float32, torch.device(device))

    def pieces(self, rows: Tensor) -> Sequence[Tensor]:
        return [rows]

    def batch(self, rows: Tensor) -> Batch:
        return Batch(self.x, self.graph, self.edge_attr, rows, self.labels[rows])
