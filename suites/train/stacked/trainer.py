"""The epochs that some members train together, until one of them should leave."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from suites.config.recipes import TrainingSettings
from suites.tasks import Task
from suites.train.padding import StepsBySize
from suites.train.stacked.members import Member, StackedNetwork
from suites.train.stacked.tasks import StackedTask
from suites.train.state import TrainState
from suites.train.step import Step, set_rate
from suites.train.training import Progress, Trainer

# On a GPU a smaller stack has to be captured again, and is hardly faster. So this share of the
# members must have stopped before they leave. On a CPU the first one leaves at once.
GPU_STOPPED = 0.5

ParameterGroup = dict[str, Any]


def rate_and_decay(member: Member) -> tuple[float, float]:
    return member.trainer.settings.rate, member.trainer.settings.weight_decay


def gradient_of(parameter: Tensor) -> Tensor:
    """Return a parameter's gradient, which is 0 if the loss did not depend on it."""
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad


class StackedTrainer(Trainer):
    """It trains the members as one network, and then hands each its own state back.

    Neighbours in `members` that have the same `rate_and_decay` share the optimiser's tensors.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self.members, self.network = members, StackedNetwork(members)
        self.task, self.stacked_task = members[0].task, StackedTask(members, self.network)
        first = members[0].trainer
        self.settings = first.settings
        self.state = TrainState.stacked([member.trainer.state for member in members])
        self._weights = list(self.network.weights.values())
        # For each parameter's name, this has the slices that the groups of members train.
        self._slices: dict[str, list[Tensor]] = {}
        # For each slice, this has its members with their own parameters.
        self._owners: dict[Tensor, list[tuple[Member, Tensor]]] = {}
        self._groups: list[tuple[TrainingSettings, list[ParameterGroup]]] = []
        start = 0
        for _, neighbours in itertools.groupby(members, rate_and_decay):
            alike = list(neighbours)
            self._groups.append((alike[0].trainer.settings, list(self._groups_of(alike, start))))
            start += len(alike)
        self.step = self._joined_step()

    def _joined_step(self) -> Step:
        first, generators = self.members[0], self.network.stack.generators
        optimiser = self._joined_optimiser(type(first.trainer.step.optimiser))
        capture = first.spec.device == "cuda" and first.network.is_replayable
        if capture and not self.task.static:
            return StepsBySize(
                self._loss, self._padded_loss, self.task, optimiser, first.network, generators
            )
        return Step(self._loss, optimiser, capture, first.network, generators=generators)

    def _groups_of(self, alike: Sequence[Member], start: int) -> Iterator[ParameterGroup]:
        """Yield the parameter groups of members that share a rate and a decay, from `start` on.

        They are the first member's groups, with slices of the stack in place of its parameters.
        """
        by_name = [dict(member.network.named_parameters()) for member in alike]
        slice_of = {}
        for name, parameter in by_name[0].items():
            weights = self.network.weights[name][start : start + len(alike)]
            weights = weights.detach().requires_grad_(parameter.requires_grad)
            slice_of[parameter] = weights
            self._slices.setdefault(name, []).append(weights)
            member_parameters = [parameters[name] for parameters in by_name]
            self._owners[weights] = list(zip(alike, member_parameters, strict=True))
        for group in alike[0].trainer.step.optimiser.param_groups:
            yield group | {"params": [slice_of[parameter] for parameter in group["params"]]}

    def _joined_optimiser(self, cls: Any) -> torch.optim.Optimizer:
        """Return one optimiser for all slices, with the states of the members' own stacked."""
        optimiser = cls([group for _, groups in self._groups for group in groups], fused=True)
        for weights, owners in self._owners.items():
            states = [
                member.trainer.step.optimiser.state.get(parameter, {})
                for member, parameter in owners
            ]
            for key, value in states[0].items():
                values = [state[key] for state in states]
                stacked = value.clone() if key == "step" else torch.stack(values)
                optimiser.state[weights][key] = stacked
        return optimiser

    def _loss(self, rows: Tensor) -> Tensor:
        return self._padded_loss(rows, self.task.room(rows))

    def _padded_loss(self, rows: Tensor, room: int) -> Tensor:
        """Return each member's loss, on one of the batches of `begin_epoch`."""
        weights = {
            name: torch.cat(slices) if len(slices) > 1 else slices[0]
            for name, slices in self._slices.items()
        }

        def loss(task: Task, rows: Tensor) -> Tensor:
            return task.loss(self.network, rows)

        return self.stacked_task.for_each_member(loss, rows, room, weights)

    def gradients(self) -> Tensor:
        """Return the last step's gradients, with each member's laid end to end in a row."""
        by_name = (torch.cat(list(map(gradient_of, slices))) for slices in self._slices.values())
        return torch.cat([gradient.reshape(len(self.members), -1) for gradient in by_name], 1)

    def begin_epoch(self, epoch: int) -> Sequence[Tensor]:
        for settings, groups in self._groups:
            set_rate(groups, settings, epoch)
        self.network.train()
        return self.stacked_task.training_batches()

    def take_step(self, rows: Tensor) -> Tensor:
        return self.step(rows)

    def validate(self) -> dict[str, Tensor]:
        return self.stacked_task.validation_scores()

    def weights(self) -> Sequence[Tensor]:
        return self._weights

    def should_stop(self) -> bool:
        enough = GPU_STOPPED * len(self.members) if self.state.end.is_cuda else 1
        return bool(self.state.end.count_nonzero() >= max(1, enough))

    def train_until(self, deadline: float, progress: Progress) -> None:
        """Train, and then hand each member its own state."""
        super().train_until(deadline, progress)
        self._hand_back()

    def close(self) -> None:
        """Let go of its step, which refers back to it and so would wait for the collector."""
        self.step.close()
        del self.step

    @torch.no_grad()
    def _hand_back(self) -> None:
        """Copy each member's state to its trainer. A view would be saved with the whole stack."""
        for number, member in enumerate(self.members):
            member.trainer.state = self.state.of_member(number)
            for weight, stacked in zip(member.trainer.weights(), self._weights, strict=True):
                weight.copy_(stacked[number])
        for weights, state in self.step.optimiser.state.items():
            for number, (member, parameter) in enumerate(self._owners[weights]):
                member.trainer.step.optimiser.state[parameter] = {
                    key: (value if key == "step" else value[number]).clone()
                    for key, value in state.items()
                }
