"""The parts that turn the vertices' outputs into those of the rows that are scored."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from suites.networks.batch import Batch
from suites.networks.blocks import Dropout
from suites.networks.parts import Head, OnBatch


class Readout(OnBatch):
    """The part that gives the scored rows' outputs. `description` says how, if that is notable."""

    description = ""
    # Whether the vertices may have any number of channels, and not one for each output.
    takes_any_width = False
    # Whether the setting `width` says how many channels it gets, even from a single layer.
    reads_width = False

    def pick(self, x: Tensor, rows: Tensor) -> Tensor:
        """Return the outputs of these rows, from those of a whole network."""
        return x.index_select(0, rows)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return x if batch.rows is None else self.pick(x, batch.rows)


class Rows(Readout):
    """Each row is scored by its own outputs."""


class Pool(Readout):
    """The sum, mean or max over each graph's vertices. A graph without any gets 0."""

    def __init__(self, how: str) -> None:
        super().__init__()
        self.how, self.description = how, f"a {how} over each graph"

    def extra_repr(self) -> str:
        return self.how

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        parts = batch.graph.parts
        if parts is None:
            parts = torch.zeros(len(x), dtype=torch.long)
        count = int(parts.max()) + 1 if batch.rows is None else len(batch.rows)
        parts = parts.to(x.device)
        # The extra row is for the vertex that stands in where a batch has none.
        pooled = x.new_zeros(count + 1, x.shape[1])
        if self.how == "max":
            index = parts[:, None].expand_as(x)
            return pooled.scatter_reduce(0, index, x, "amax", include_self=False)[:count]
        total = pooled.index_add(0, parts, x)[:count]
        if self.how == "sum":
            return total
        sizes = x.new_zeros(count + 1).index_add(0, parts, x.new_ones(len(x)))
        return total / sizes[:count, None].clamp(min=1)


class Pairs(Readout):
    """Scores each pair of vertices by the inner product of their outputs, as a logit.

    Given no pairs, it returns the outputs of the vertices.
    """

    description = "the inner product of each pair's outputs"
    takes_any_width = reads_width = True

    def pick(self, x: Tensor, rows: Tensor) -> Tensor:
        first, second = (x.index_select(0, end) for end in rows.T)
        return self.score(first * second)

    def score(self, products: Tensor) -> Tensor:
        return products.sum(1, keepdim=True)


class PairMLP(Pairs):
    """Scores each pair by a three-layer MLP of the elementwise product of its ends' outputs."""

    description = "an MLP of the product of each pair's outputs"
    takes_any_width = False

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.mlp = nn.Sequential()
        for _ in range(2):
            self.mlp.extend([nn.Linear(width, width), nn.ReLU(), Dropout(dropout)])
        self.mlp.append(Head(width, 1))

    def score(self, products: Tensor) -> Tensor:
        return self.mlp(products)


class InUnits(nn.Module):
    """Puts outputs in the target's units. It uses float64, so a target near 10⁶ keeps its digits.

    `units` [2, outputs] holds the offset and the scale.
    """

    units: Tensor | None

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.register_buffer("units", torch.zeros(2, outputs, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        assert self.units is not None
        return self.units[0] + self.units[1] * x
