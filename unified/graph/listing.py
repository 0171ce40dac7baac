"""Arcs as PyG lists them: in the caller's order, with repeats kept apart."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from unified.graph import checks
from unified.kernels import modes


class Listing(NamedTuple):
    """`ends` is [2, arcs], `weight` and `types` are [arcs], and `features` is [arcs, D]."""

    ends: Tensor
    weight: Tensor | None = None
    features: Tensor | None = None
    types: Tensor | None = None

    @classmethod
    def of(cls, edge_index: Any, num_vertices: int) -> Listing:
        device = edge_index.device if isinstance(edge_index, Tensor) else "cpu"
        with modes.lasting():
            ends = checks.checked_ends(edge_index, num_vertices)
            return cls(torch.from_numpy(ends.astype(np.int64, order="C")).to(device))

    def carrying(self, weight: Any, features: Any, types: Any) -> Listing:
        """The same arcs, with these values in place of any that they had."""
        count = self.ends.shape[1]
        weight = checks.checked_values("weight", weight, count, 1)
        features = checks.checked_values("features", features, count, 2)
        if features is not None and features.dim() == 1:
            features = features[:, None]
        return Listing(
            self.ends, weight, features, checks.checked_labels("types", types, count, "arc")
        )

    @property
    def live(self) -> bool:
        return any(map(checks.is_differentiable, (self.weight, self.features)))
