"""The attributes of the PyG `Data` that a whole network is given."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from suites.data.dataset import NO_LABEL, Dataset, is_weighted
from suites.networks.batch import Batch
from suites.tasks.targets import Target


class Attributes:
    """`y` has the labels of the training rows alone, and `train_mask` marks those rows.

    Columns that are all categories stay integers, as OGB's encoders expect.
    """

    def __init__(self, data: Dataset, target: Target, train: np.ndarray, like: Tensor) -> None:
        self._has_codes = bool(data.categories) and all(data.categories)
        self._has_arc_codes = bool(data.arc_categories) and all(data.arc_categories)
        self._is_weighted = is_weighted(data.graph)
        self._device = like.device
        labels = np.full_like(data.labels, NO_LABEL if data.target == "classes" else np.nan)
        labels[train] = data.labels[train]
        self.y = target.as_predicted(torch.tensor(labels)).to(like.device)
        self.train_mask = torch.tensor(np.isin(np.arange(len(labels)), train), device=like.device)

    def of_graph(self, batch: Batch) -> dict[str, Tensor]:
        """Return the features and the arcs, as copies that a network may write to."""
        assert isinstance(batch.x, Tensor)
        attributes = {
            "x": batch.x.long() if self._has_codes else batch.x.clone(),
            "edge_index": batch.graph.edge_index.to(self._device, copy=True),
        }
        if self._is_weighted:
            attributes["edge_weight"] = batch.graph.weight.to(batch.x, copy=True)
        if (features := batch.edge_attr) is not None:
            attributes["edge_attr"] = features.long() if self._has_arc_codes else features.clone()
        return attributes
