"""A data set on a device: what a network is fed, and how it is scored."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from suites.data import fitting
from suites.data.dataset import Dataset, arc_types, is_weighted
from suites.networks.batch import Batch, Layout
from suites.tasks.targets import TARGETS, Target


class Task(abc.ABC):
    """Holds the targets of the training and validation rows only, so training can't see a test's.

    With no `split` it holds none, and only predicts. `dense` is for networks that take no
    `Sparse`. A subclass says how rows make batches.
    """

    readout: ClassVar[str]
    # Whether every training batch has the same shapes, so that a step can be replayed.
    static: ClassVar[bool] = True
    # Whether an epoch's batches are drawn at random, and so differ between seeds.
    drawn: ClassVar[bool] = True
    rows_on_host: ClassVar[bool] = False

    def __init__(
        self,
        data: Dataset,
        split: int | None,
        device: str,
        *,
        batch: int,
        refit: bool = False,
        dense: bool = False,
    ) -> None:
        none = np.empty(0, np.int64)
        train, validation, test = (none, none, none) if split is None else data.split(split)
        self.target, self.graph = self.target_of(data, train), data.graph
        if refit:
            train, validation = np.concatenate([train, validation]), none
        self._parts = parts = {"train": train, "validation": validation, "test": test}
        home = "cpu" if self.rows_on_host else device
        self.rows = {part: torch.tensor(rows, device=home) for part, rows in parts.items()}
        known, labels = np.concatenate([train, validation]), np.full_like(data.labels, -1)
        labels[known] = data.labels[known]
        self.labels = torch.tensor(labels, device=device)
        self.size = min(batch, len(train)) or batch
        self.x = self._features(data, device, dense)
        self.edge_attr = None if data.edge_attr is None else tensor(data.edge_attr, device)
        self._index(data, train, device)

    def _index(self, data: Dataset, train: np.ndarray, device: str) -> None:  # noqa: B027
        """Keep whatever else `batch` needs of the data."""

    @classmethod
    def at(cls, data: Dataset, split: int) -> Dataset:
        """The data as the trials of that split may see it."""
        return fitting.for_split(data, split)

    @classmethod
    def target_of(cls, data: Dataset, train: np.ndarray) -> Target:
        return TARGETS[data.target](data, train)

    @classmethod
    def trivial(cls, data: Dataset, target: Target, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The outputs for these rows of what needs no training, by its name in a table."""
        return {target.trivial: np.tile(target.guess(), (len(rows), 1))}

    @classmethod
    def layout(cls, data: Dataset, split: int | None = None) -> Layout:
        """The sizes of a network. With a `split`, its graph is the one that training may see."""
        if kinds := data.arc_categories:
            on_arcs = sum(max(size, 1) for size in kinds), kinds[0] * (len(kinds) == 1)
        elif data.edge_attr is not None:
            on_arcs = data.edge_attr.shape[1], arc_types(data.edge_attr)
        else:
            on_arcs = int(is_weighted(data.graph)), 0
        sizes = data.features.shape[1], len(data.classes), data.graph, data.shape, *on_arcs
        return Layout(data.name, cls.readout, *sizes, data.target, data.categories, kinds)

    def _features(self, data: Dataset, device: str, dense: bool) -> Any:
        return tensor(data.features, device)

    @abc.abstractmethod
    def pieces(self, rows: Tensor) -> Sequence[Tensor]:
        """These rows, in order, as many at a time as one batch takes."""

    @abc.abstractmethod
    def batch(self, rows: Tensor) -> Batch:
        """Cut on the device, so that a replayed step needs only its rows."""

    def batches(self, part: str, generator: torch.Generator | None = None) -> Sequence[Tensor]:
        """The rows of each batch of a part. For "train", they are an epoch's."""
        return self.pieces(self.rows[part])

    @property
    def steps(self) -> int:
        """In an epoch."""
        return len(self.pieces(self.rows["train"]))

    def loss(self, network: nn.Module, rows: Tensor) -> Tensor:
        return self.loss_on(network, self.batch(rows))

    def loss_on(self, network: nn.Module, batch: Batch) -> Tensor:
        *given, target = batch
        assert isinstance(target, Tensor)
        return self.target.loss(network(*given), target)

    def outputs(self, network: nn.Module, rows: Tensor) -> Tensor:
        return network(*self.batch(rows)[:-1])

    @torch.no_grad()
    def predict(self, network: nn.Module, rows: Tensor) -> Tensor:
        network.eval()
        return torch.cat([self.outputs(network, piece) for piece in self.pieces(rows)])

    def scores(self, outputs: Tensor, target: Tensor, final: bool = False) -> dict[str, Tensor]:
        """The loss and the metrics. Unless they are the `final` ones, none waits for the device."""
        metrics = [metric for metric in self.target.metrics if final or metric.each_epoch]
        found = {metric.name: metric.score(outputs, target) for metric in metrics}
        return {"loss": self.target.loss(outputs, target), **found}


def tensor(x: Any, device: str) -> Tensor:
    # Arrays that came through Ray are read-only, which torch can't share.
    array = np.require(x.toarray() if sp.issparse(x) else x, np.float32, ["C", "W"])
    return torch.from_numpy(array).to(device)
