"""The attributes of the PyG `Data` that a whole network is given."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from suites.data.dataset import NO_LABEL, Dataset, is_weighted
from suites.data.encodings import ANY_KIND
from suites.networks.batch import Batch
from suites.tasks.targets import Target


def integer_arrays(data: Dataset) -> tuple[str, ...]:
    """Return which of "features" and "edge_attr" came as integers, or are all categories."""
    names = []
    for name, sizes in (("features", data.categories), ("edge_attr", data.arc_categories)):
        are_all_categories = bool(sizes) and all(sizes)
        if name in data.integers or are_all_categories:
            names.append(name)
    return tuple(names)


class Attributes:
    """The tensors from which a whole network's `Data` is made.

    `y` has the labels of the training rows alone, and `train_mask` marks those rows. Features that
    are all integers stay so, as OGB's encoders expect. Any other features end with the encodings,
    which `pe` and PyG's own attributes have too.
    """

    def __init__(self, data: Dataset, target: Target, train: np.ndarray, like: Tensor) -> None:
        self._integers = integer_arrays(data)
        self._is_weighted = is_weighted(data.graph)
        self._device = like.device
        self._encoded = dict(data.encoded)
        labels = np.full_like(data.labels, NO_LABEL if data.target == "classes" else np.nan)
        if data.has_virtual_nodes and data.task == "vertex":
            labels = np.concatenate([labels, labels[:1]])
        labels[train] = data.labels[train]
        self.y = target.as_predicted(torch.tensor(labels)).to(like.device)
        self.train_mask = torch.tensor(np.isin(np.arange(len(labels)), train), device=like.device)

    def of_graph(self, batch: Batch) -> dict[str, Tensor]:
        """Return the features and the arcs, as copies that a network may write to."""
        assert isinstance(batch.x, Tensor)
        own, encodings = batch.x.tensor_split([batch.x.shape[1] - sum(self._encoded.values())], 1)
        attributes = {
            "x": own.long() if "features" in self._integers else batch.x.clone(),
            "edge_index": batch.graph.edge_index.to(self._device, copy=True),
        }
        if self._encoded:
            attributes[ANY_KIND] = encodings.clone()
            columns = encodings.clone().split(list(self._encoded.values()), 1)
            attributes |= dict(zip(self._encoded, columns, strict=True))
        if self._is_weighted:
            attributes["edge_weight"] = batch.graph.weight.to(batch.x, copy=True)
        features = batch.edge_attr
        if features is not None:
            are_codes = "edge_attr" in self._integers
            attributes["edge_attr"] = features.long() if are_codes else features.clone()
        return attributes
