"""S is a 0/1 pattern that picks parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from unified.forms.base import Form, Signal, sparse_tensor
from unified.planner import WEIGHTS_FIRST, Shapes, Work


@dataclass
class Indexed(Form):
    """Θ·S is only Θ laid out anew, so one of torch's own routines does all the work.

    `routine(theta, x, bias, backend)` applies the layer. `ones(slices)` lists where those
    slices of S are 1, as rows (position in `slices`, j, i). `shape` is (J, I).
    """

    routine: Callable[[Tensor, Signal, Tensor | None, str], Tensor]
    ones: Callable[[Tensor], Tensor]
    shape: tuple[int, int]

    def work(self, shapes: Shapes) -> dict[str, Work]:
        return {WEIGHTS_FIRST: Work()}

    def apply(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        return self.routine(theta, x, bias, backend)

    def select(self, slices: Tensor) -> Tensor:
        indices = self.ones(slices)
        return sparse_tensor(
            indices, indices.new_ones(indices.shape[1]), (len(slices), *self.shape)
        )
