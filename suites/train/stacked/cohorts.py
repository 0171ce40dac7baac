"""The step that all members of a stack take together, or some neighbours among them."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from suites.tasks import Task
from suites.train.padding import StepsBySize
from suites.train.stacked.members import Member, StackedNetwork
from suites.train.stacked.tasks import StackedTask
from suites.train.step import Step


class Cohort:
    """Members that take a step together, as `network`.

    `slices` has the parameters that the optimiser trains, by name, for each run of neighbours.
    """

    def __init__(
        self,
        members: Sequence[Member],
        network: StackedNetwork,
        slices: Sequence[Mapping[str, Tensor]],
        optimiser: torch.optim.Optimizer,
    ) -> None:
        self.network, self.task = network, StackedTask(members, network)
        first, generators = members[0], network.stack.generators
        # The step must not refer to the cohort, or both would wait for the collector.
        padded_loss = functools.partial(_losses, self.task, network, slices)

        def loss(rows: Tensor) -> Tensor:
            return padded_loss(rows, first.task.room(rows))

        capture = first.trainer.step.may_capture
        self.step: Step
        if capture and not first.task.static:
            self.step = StepsBySize(
                loss, padded_loss, first.task, optimiser, first.network, generators
            )
        else:
            self.step = Step(loss, optimiser, capture, first.network, generators=generators)


def _losses(
    tasks: StackedTask,
    network: StackedNetwork,
    slices: Sequence[Mapping[str, Tensor]],
    rows: Tensor,
    room: int,
) -> Tensor:
    """Return each member's loss on its part of these rows, in a batch that is padded to `room`."""
    weights = dict(slices[0])
    if len(slices) > 1:
        weights = {name: torch.cat([named[name] for named in slices]) for name in weights}

    def loss(task: Task, rows: Tensor) -> Tensor:
        return task.loss(network, rows)

    return tasks.for_each_member(loss, rows, room, weights)
