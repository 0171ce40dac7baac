"""The one form in which a graph stores its arcs: a list, with the values on them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from unified.graph import arcs, checks
from unified.kernels import modes


@dataclass(frozen=True, eq=False)
class ArcList:
    """Checked arcs from some sources to some targets. Nothing may write to its tensors.

    Arcs are either as a caller listed them, or merged. Listed arcs keep their order, their repeats
    and their device, and their values may be differentiable. Merged arcs are distinct, are sorted
    by source and then by target, lie on the CPU, and have constant weights and no other values.
    """

    ends: Tensor  # [2, arcs]: sources and targets. It is int64, or int32 if they are merged
    shape: tuple[int, int]  # the numbers of targets and of sources, as in `Sparse`
    is_merged: bool
    weight: Tensor | None = None  # [arcs]. None stands for weights of 1
    features: Tensor | None = None  # [arcs, D]
    types: Tensor | None = None  # [arcs]

    @classmethod
    def listed(cls, edge_index: Any, num_vertices: int) -> ArcList:
        """Check and copy these arcs. `with_values` gives them their values."""
        device = edge_index.device if isinstance(edge_index, Tensor) else "cpu"
        with modes.outside_modes():
            checked = checks.checked_ends(edge_index, num_vertices)
            ends = torch.from_numpy(checked.astype(np.int64, order="C")).to(device)
        return cls(ends, (int(num_vertices), int(num_vertices)), is_merged=False)

    @classmethod
    def merged(cls, edge_index: Any, num_vertices: int, weight: Any) -> ArcList:
        """Check and sort these arcs, and sum the weights of any that are repeated."""
        return cls._from_matrix(arcs.merge(edge_index, num_vertices, weight))

    @classmethod
    def _from_matrix(cls, matrix: sp.csr_array) -> ArcList:
        """Take over a matrix [source, target] that is sorted and has no repeats."""
        num_sources, num_targets = map(int, matrix.shape)
        pairs = np.empty((2, matrix.nnz), np.int32)
        pairs[0] = np.arange(num_sources, dtype=np.int32).repeat(np.diff(matrix.indptr))
        pairs[1] = matrix.indices
        weights = np.require(matrix.data, requirements="W")  # a pickle's may be read-only
        with modes.outside_modes():
            ends = torch.from_numpy(pairs)
            weight = None if (weights == 1).all() else torch.from_numpy(weights)
        return cls(ends, (num_targets, num_sources), is_merged=True, weight=weight)

    def with_values(self, weight: Any = None, features: Any = None, types: Any = None) -> ArcList:
        """Return the same listed arcs, with these values in place of any that they had."""
        assert not self.is_merged
        weight = checks.checked_values("weight", weight, self.num_arcs, max_axes=1)
        features = checks.checked_values("features", features, self.num_arcs, max_axes=2)
        if features is not None and features.dim() == 1:
            features = features[:, None]
        types = checks.checked_labels("types", types, self.num_arcs, "arc")
        return ArcList(self.ends, self.shape, False, weight, features, types)

    @property
    def num_arcs(self) -> int:
        return self.ends.shape[1]

    @property
    def is_differentiable(self) -> bool:
        return checks.is_differentiable(self.weight) or checks.is_differentiable(self.features)

    def to_matrix(self) -> sp.csr_array:
        """Return the summed weights as a matrix [source, target], without their gradient.

        It may share the list's memory, so nothing may write to it.
        """
        num_targets, num_sources = self.shape
        if not self.is_merged:
            weight = None if self.weight is None else self.weight.detach()
            return arcs.merge(self.ends, num_sources, weight)
        with modes.outside_transforms():
            source, target = self.ends.numpy()
            weights = np.ones(self.num_arcs) if self.weight is None else self.weight.numpy()
        starts = np.searchsorted(source, np.arange(num_sources + 1, dtype=np.int32))
        return sp.csr_array((weights, target, starts.astype(np.int32)), (num_sources, num_targets))

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_merged:
            return ArcList, (self.ends, self.shape, False, self.weight, self.features, self.types)
        # A tensor's pickle holds its address, so equal graphs would not give equal bytes. And
        # `multiprocessing` would move it to shared memory, from under the arrays of `to_matrix`.
        return ArcList._from_matrix, (self.to_matrix(),)
