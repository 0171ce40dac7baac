"""Steps on batches of graphs that a GPU can replay: each is padded to one of a few sizes."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from suites.core import faults
from suites.tasks.graphs import Graphs
from suites.trials import randomness
from suites.trials.step import Step
from unified.cuts import Unpadded

# Of the outputs with padding, relative to the largest without.
TOLERANCE = 1e-3


class PaddedSteps(Step):
    """A captured step for each number of graphs and each size, all on one optimiser.

    If the network would notice the padding, its steps are eager and unpadded, and `note` says why.
    """

    def __init__(self, network: nn.Module, task: Graphs, optimiser: torch.optim.Optimizer) -> None:
        super().__init__(lambda rows: task.loss(network, rows), optimiser, True, network)
        self._task, self._steps = task, dict[tuple[int, int], Step]()

    def __call__(self, rows: Tensor) -> Tensor:
        if self._capture and not self._steps and (why := obstacle(self._network, self._task, rows)):
            self._stay_eager(why)
        if not self._capture:
            return self.eager(rows)
        task, room = self._task, self._task.room(rows)

        def loss(rows: Tensor) -> Tensor:
            return task.loss_on(self._network, task.batch(rows, room))

        if (len(rows), room) not in self._steps:
            self._steps[len(rows), room] = Step(loss, self.optimiser, True, self._network)
        step = self._steps[len(rows), room]
        found = step(rows.to(task.labels.device, non_blocking=True))
        self.captured |= step.captured
        if step.note:
            self.close()
            self.captured, self.note = False, step.note
        return found

    def close(self) -> None:
        super().close()
        self._steps.clear()


class _WithoutDropout(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return args[0] if function is nn.functional.dropout else function(*args, **(kwargs or {}))


@torch.no_grad()
def obstacle(network: nn.Module, task: Graphs, rows: Tensor) -> str:
    """Why padding would change what the network computes in training. A copy of it is tried."""
    device = task.labels.device

    def outputs(rows: Tensor, room: int) -> Tensor:
        with randomness.seeded(0, device.type), _WithoutDropout():
            return copy.deepcopy(network).train()(*task.batch(rows, room)[:-1])

    try:
        plain, padded = outputs(rows, 0), outputs(rows.to(device), 2 * task.room(rows))
    except Unpadded as error:
        return str(error)
    except faults.ANY as error:
        return f"a padded batch raised {faults.reason(error)}"
    near = (padded - plain).abs().max() <= TOLERANCE * plain.abs().max()
    return "" if near else "padding a batch would change its outputs"
