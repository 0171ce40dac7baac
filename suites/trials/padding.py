"""Steps on batches of graphs that a GPU can replay: each is padded to one of a few sizes."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from suites.core import faults
from suites.tasks.graphs import Graphs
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


@torch.no_grad()
def obstacle(network: nn.Module, task: Graphs, rows: Tensor) -> str:
    """Why padding would change what the network computes. It leaves the network as it was."""

    def outputs(rows: Tensor, room: int) -> Tensor:
        buffers = {name: buffer.clone() for name, buffer in network.named_buffers()}
        return torch.func.functional_call(network, buffers, task.batch(rows, room)[:-1])

    modes = {part: part.training for part in network.modules()}
    try:
        for part in modes:  # with each norm's statistics of the batch, and with no dropout
            part.training = bool(getattr(part, "track_running_stats", False))
        plain = outputs(rows, 0)
        padded = outputs(rows.to(task.labels.device), 2 * task.room(rows))
    except Unpadded as error:
        return str(error)
    except faults.ANY as error:
        return f"a padded batch raised {faults.reason(error)}"
    finally:
        for part, mode in modes.items():
            part.training = mode
    near = (padded - plain).abs().max() <= TOLERANCE * plain.abs().max()
    return "" if near else "padding a batch would change its outputs"
