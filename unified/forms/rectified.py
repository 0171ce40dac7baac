"""S has a slice for each input channel, which holds the arcs whose ReLU is open in that channel."""

from __future__ import annotations

import torch
from torch import Tensor

from unified.forms.base import (
    Signal,
    VertexMajor,
    densify,
    on_entries,
    project,
    sparse_tensor,
)
from unified.graph.sparse import Sparse
from unified.planner import PROPAGATE_FIRST, Shapes, Work


class Rectified(VertexMajor):
    """S_p[j, i] = [source[..., i, p] + m[e, p] > 0] on the entries e of `pattern`, plus root · I.

    m = features · projection or, with no projection, the features [entries, P] themselves.
    An open arc carries its m beside x, so that it sends ReLU(x + m). Slice p reads channel p alone,
    so Θ is `columns` [Q, P, 1]. The gates are never held: the kernel finds them as it sums, from
    the x that it is given, which must be `source`.
    """

    def __init__(
        self,
        pattern: Sparse,
        source: Signal,
        features: Tensor,
        columns: Tensor,
        *,
        root: Tensor,
        projection: Tensor | None = None,
    ) -> None:
        self.pattern, self.source, self.features = pattern, source, features
        self.theta = columns
        self.slices = columns.shape[1]
        self.root, self.projection = root, projection

    def work(self, shapes: Shapes) -> dict[str, Work]:
        inputs = shapes.batch * shapes.sources * shapes.p
        messages = shapes.batch * len(self.features) * shapes.p
        work = Work(
            dense=inputs * shapes.q * shapes.passes,
            sparse=2 * messages * shapes.after,
            moved=4 * inputs,
            calls=2,
        )
        return {PROPAGATE_FIRST: work}

    def _needs_no_batch(self, order: str) -> bool:
        return True

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        x, features, projection = densify(x), self.features, self.projection
        if x.dim() == 3:  # the signals of a batch are further channels
            if projection is None:
                features = features.repeat(1, x.shape[1])
            else:
                projection = projection.repeat(1, x.shape[1])
        sums = self.pattern.rectified_sums(x.flatten(1), features, projection, backend)
        return project(sums.view(x.shape).addcmul(self.root, x), theta.squeeze(2).T, bias=bias)

    def select(self, slices: Tensor) -> Tensor:
        x, terms = self.source.to_dense(), self.features
        if self.projection is not None:
            terms = terms @ self.projection
        gates = x[..., slices][..., self.pattern.ends()[1], :] + terms[:, slices] > 0
        on_arcs = on_entries(gates.mT.to(x.dtype), self.pattern)
        *outer, vertex = torch.ones_like(x[..., slices].mT).nonzero(as_tuple=True)
        diagonal = torch.stack([*outer, vertex, vertex])
        on_roots = sparse_tensor(diagonal, self.root.repeat(len(vertex)), on_arcs.shape)
        return (on_arcs + on_roots).coalesce()
