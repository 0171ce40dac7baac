"""S has a slice for each output channel, gated by what the ends of each arc hold."""

from __future__ import annotations

from torch import Tensor

from unified.forms.base import Signal, VertexMajor, add_bias, on_entries, project
from unified.graph.sparse import Sparse
from unified.planner import MIX_FIRST, Shapes, Work


class Gated(VertexMajor):
    """S_q[j, i] = σ(target[j, b, q] + source[i, b, q]) on the entries of `pattern`.

    Slice q writes channel q alone, so Θ is `rows` [Q, P, 1] and `shift` is [Q]. b runs over the
    `batch` axes of x. The gates are never held: the kernel computes them as it sums.
    """

    def __init__(
        self,
        pattern: Sparse,
        target: Tensor,
        source: Tensor,
        rows: Tensor,
        *,
        batch: tuple[int, ...] = (),
        shift: Tensor | None = None,
    ) -> None:
        self.pattern, self.target, self.source = pattern, target, source
        self.theta = rows
        self.slices = len(rows)
        self.batch, self.shift = batch, shift

    def work(self, shapes: Shapes) -> dict[str, Work]:
        outputs = shapes.batch * shapes.sources * shapes.q
        gates = shapes.batch * len(self.pattern.values) * shapes.q
        work = Work(
            dense=outputs * shapes.p * shapes.passes,
            sparse=4 * gates * shapes.after,
            moved=4 * outputs,
            calls=2,
        )
        return {MIX_FIRST: work}

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        values = project(x, theta[:, :, 0].T, backend, self.shift)
        return add_bias(self.pattern.gated(self.target, self.source, values, backend), bias)

    def select(self, slices: Tensor) -> Tensor:
        j, i = self.pattern.ends()
        gates = (self.target[..., slices][j] + self.source[..., slices][i]).sigmoid()
        values = gates.permute(1, 2, 0).reshape(*self.batch, len(slices), -1)
        return on_entries(values, self.pattern)
