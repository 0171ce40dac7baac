"""Arcs as PyG lists them: in the caller's order, with repeats kept apart."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from unified.graph import arcs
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
            ends = arcs.ends_of(edge_index, num_vertices)
            return cls(torch.from_numpy(ends.astype(np.int64, order="C")).to(device))

    def carrying(self, weight: Any, features: Any, types: Any) -> Listing:
        """The same arcs, with these values in place of any that they had."""
        count = self.ends.shape[1]
        weight = _numbers("weight", weight, count, 1)
        features = _numbers("features", features, count, 2)
        if features is not None and features.dim() == 1:
            features = features[:, None]
        return Listing(self.ends, weight, features, labels("types", types, count, "arc"))

    @property
    def live(self) -> bool:
        return any(map(is_live, (self.weight, self.features)))


def is_live(values: Any) -> bool:
    """Whether a gradient may be asked of them, so that nothing made from them can be kept."""
    return isinstance(values, Tensor) and (values.requires_grad or modes.tracked(values))


def _own(values: Any) -> Tensor:
    if is_live(values):
        return values
    with modes.lasting():
        return values.clone() if isinstance(values, Tensor) else torch.tensor(np.asarray(values))


def _numbers(name: str, given: Any, count: int, most_axes: int) -> Tensor | None:
    if given is None:
        return None
    values = _own(given)
    if values.dim() > most_axes and values.shape[1:] == (1,):
        values = values[:, 0]
    if not 0 < values.dim() <= most_axes or len(values) != count:
        wanted = f"[{count}]" if most_axes == 1 else f"[{count}, features]"
        raise ValueError(f"the arcs' {name} must have shape {wanted}, got {list(values.shape)}")
    if values.is_complex():
        raise ValueError(f"the arcs' {name} must be real numbers, got {values.dtype}")
    if not is_live(values) and (bad := ~values.isfinite()).any():
        raise ValueError(f"the {name} of edge {int(bad.nonzero()[0, 0])} must be finite")
    return values


def labels(name: str, given: Any, count: int, of: str) -> Tensor | None:
    """A checked copy of one number from 0 up for each arc or vertex."""
    if given is None:
        return None
    values = _own(given)
    whole = not (values.is_floating_point() or values.is_complex()) or not count
    if values.shape != (count,) or not whole or (values < 0).any():
        raise ValueError(
            f"{name} must be {count} integers from 0 up, one for each {of}; "
            f"got {values.dtype} of shape {list(values.shape)}"
        )
    with modes.lasting():
        return values.long()
