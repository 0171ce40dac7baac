"""Steps on batches of graphs that a GPU can replay: each is padded to one of a few sizes."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from suites.runtime import faults
from suites.tasks import Task
from suites.train import randomness
from suites.train.step import GRADIENT_TOLERANCE, Step, agree, trainable_parameters
from unified.graph.batches import PaddedBatchError

# Padding may change each of these by so much, relative to its size.
TOLERANCES = {"outputs": 1e-3, "gradients": GRADIENT_TOLERANCE, "buffers": 1e-3}


class StepsBySize(Step):
    """A captured step for each number of graphs and each size, all on one optimiser.

    `padded_loss(rows, room)` is what is captured, and `loss(rows)` serves the eager steps.
    """

    def __init__(
        self,
        loss: Callable[[Tensor], Tensor],
        padded_loss: Callable[[Tensor, int], Tensor],
        task: Task,
        optimiser: torch.optim.Optimizer,
        network: nn.Module,
        generators: Sequence[torch.Generator] = (),
    ) -> None:
        super().__init__(loss, optimiser, True, network, generators=generators)
        self._padded_loss, self._task = padded_loss, task
        # The key is the number of graphs and the padded size.
        self._steps: dict[tuple[int, int], Step] = {}

    def is_warm(self, rows: Tensor) -> bool:
        if not self._capture:
            return super().is_warm(rows)
        step = self._steps.get((rows.shape[-1], self._task.room(rows)))
        return step is not None and step.is_warm(rows)

    def __call__(self, rows: Tensor) -> Tensor:
        if not self._capture:
            return super().__call__(rows)
        graphs, room = rows.shape[-1], self._task.room(rows)
        if (graphs, room) not in self._steps:
            self._steps[graphs, room] = Step(
                lambda rows: self._padded_loss(rows, room),
                self.optimiser,
                True,
                self._network,
                generators=self._generators,
            )
        step = self._steps[graphs, room]
        step_loss = step(rows.to(self._task.labels.device, non_blocking=True))
        self.captured |= step.captured
        if step.notes:
            self.close()
            self.captured, self.notes = False, step.notes
        return step_loss

    def close(self) -> None:
        super().close()
        self._steps.clear()


class PaddedSteps(StepsBySize):
    """The captured steps of a single network.

    If the network would notice the padding, its steps are eager and unpadded, and `notes` says why.
    """

    def __init__(self, network: nn.Module, task: Task, optimiser: torch.optim.Optimizer) -> None:
        def loss(rows: Tensor, room: int = 0) -> Tensor:
            return task.padded_to(room).loss(network, rows)

        super().__init__(loss, loss, task, optimiser, network)

    def __call__(self, rows: Tensor) -> Tensor:
        if self._capture and not self._steps:
            reason = obstacle(self._network, self._task, rows)
            if reason:
                self._stay_eager(reason)
        return super().__call__(rows)


class _WithoutDropout(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return args[0] if function is nn.functional.dropout else function(*args, **(kwargs or {}))


def obstacle(network: nn.Module, task: Task, rows: Tensor) -> str:
    """Say why padding would change what the network computes in training, or return "".

    Copies of it are tried: one as it is, and one with other weights, since a gate or a scale that
    starts at 0 hides whatever lies behind it.
    """
    device = task.labels.device
    try:
        for variant in (network, _perturbed(network)):
            plain = _one_pass(variant, task, rows, 0)
            padded = _one_pass(variant, task, rows.to(device), 2 * task.room(rows))
            for quantity, tolerance in TOLERANCES.items():
                if not agree(padded[quantity], plain[quantity], tolerance):
                    return f"padding a batch would change its {quantity}"
    except PaddedBatchError as error:
        return str(error)
    except faults.ANY as error:
        return f"a padded batch raised {faults.reason(error)}"
    return ""


@torch.no_grad()
def _perturbed(network: nn.Module) -> nn.Module:
    """Return a copy whose weights have each moved away from 0, and so kept their signs."""
    clone, generator = copy.deepcopy(network), torch.Generator().manual_seed(0)
    for parameter in trainable_parameters(clone):
        fan_in = max(math.prod(parameter.shape[1:]), 1)
        distance = (1 + torch.rand(parameter.shape, generator=generator)) / (4 * math.sqrt(fan_in))
        parameter.add_(distance.to(parameter).copysign(parameter))
    return clone


def _one_pass(network: nn.Module, task: Task, rows: Tensor, room: int) -> dict[str, list[Tensor]]:
    """Run a copy forwards and backwards without dropout, and return what `TOLERANCES` names."""
    clone = copy.deepcopy(network).train()
    with randomness.seeded(0, task.labels.device.type), _WithoutDropout():
        outputs = task.padded_to(room).outputs(clone, rows)
        direction = torch.randn_like(outputs)
        parameters = trainable_parameters(clone)
        gradients = torch.autograd.grad(outputs, parameters, direction, materialize_grads=True)
    statistics = [buffer for buffer in clone.buffers() if buffer.is_floating_point()]
    return {"outputs": [outputs.detach()], "gradients": list(gradients), "buffers": statistics}
