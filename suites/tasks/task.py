"""A split of a data set on a device: what a network is fed, and how it is scored."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from suites.data.dataset import Dataset
from unified import Sparse

# Vertex features that are emptier than this stay sparse.
SPARSE_BELOW = 0.1


class Task:
    """Holds the labels of the training and validation rows only, so training can't see a test's."""

    def __init__(
        self, data: Dataset, split: int, device: str, *, batch: int, refit: bool, dense: bool
    ) -> None:
        train, validation, _ = data.split(split)
        if refit:
            train, validation = np.concatenate([train, validation]), validation[:0]
        self.per_vertex, self.binary = data.task == "vertex", len(data.classes) == 2
        self.train, self.validation = (torch.tensor(r, device=device) for r in (train, validation))
        known = np.concatenate([train, validation])
        self.labels = torch.full((len(data.labels),), -1, device=device)
        self.labels[known] = torch.tensor(data.labels[known], device=device)
        self.batch = len(train) if self.per_vertex else min(batch, len(train))
        self.steps = len(train) // self.batch
        self.x = _features(data.features, device, dense or not self.per_vertex)

    def batches(self) -> Tensor:
        """[steps, batch] rows for an epoch. The rows left over wait for the next shuffle."""
        if self.per_vertex:
            return self.train[None]
        order = torch.randperm(len(self.train), device=self.train.device)
        return self.train[order[: self.steps * self.batch]].view(self.steps, self.batch)

    def logits(self, network: nn.Module, rows: Tensor) -> Tensor:
        if self.per_vertex:
            return network(self.x).index_select(0, rows)
        return network(self.x.index_select(0, rows))

    def loss(self, network: nn.Module, rows: Tensor) -> Tensor:
        return cross_entropy(self.logits(network, rows), self.labels[rows])

    @torch.no_grad()
    def predict(self, network: nn.Module, rows: Tensor) -> Tensor:
        network.eval()
        parts = [rows] if self.per_vertex else rows.split(self.batch)
        return torch.cat([self.logits(network, part) for part in parts])

    def scores(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Loss, accuracy and, for two classes, ROC AUC. None of them waits for the device."""
        right = logits.argmax(1) == labels
        found = {"loss": cross_entropy(logits, labels), "accuracy": right.double().mean()}
        if self.binary:
            found["auc"] = auc(logits[:, 1] - logits[:, 0], labels)
        return found


def auc(score: Tensor, labels: Tensor) -> Tensor:
    """The Mann–Whitney form, with ties counted half. It is NaN where a class is missing."""
    ordered = score.sort().values
    below, through = (torch.searchsorted(ordered, score, right=side) for side in (False, True))
    ranks, positive = (below + through + 1).double() / 2, labels.double()
    n = positive.sum()
    return ((ranks * positive).sum() - n * (n + 1) / 2) / (n * (len(labels) - n))


def _features(x: Any, device: str, dense: bool) -> Any:
    if not dense:
        filled = x.nnz if sp.issparse(x) else np.count_nonzero(x)
        if filled < SPARSE_BELOW * x.shape[0] * x.shape[1]:
            return Sparse.from_scipy(x, torch.float32, torch.device(device))
    # Arrays that came through Ray are read-only, which torch can't share.
    array = np.require(x.toarray() if sp.issparse(x) else x, np.float32, ["C", "W"])
    return torch.from_numpy(array).to(device)
