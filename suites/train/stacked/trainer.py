"""The epochs that some members train together, until one of them should leave."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from suites.config.recipes import TrainingSettings
from suites.tasks import Task
from suites.train.stacked.members import Member, StackedNetwork
from suites.train.state import TrainState
from suites.train.step import Step, set_rate
from suites.train.training import Progress, Trainer, validation_scores

# On a GPU a smaller stack has to be captured again, and is hardly faster. So this share of the
# members must have stopped before they leave. On a CPU the first one leaves at once.
GPU_STOPPED = 0.5

ParameterGroup = dict[str, Any]


def rate_and_decay(member: Member) -> tuple[float, float]:
    return member.trainer.settings.rate, member.trainer.settings.weight_decay


class StackedTrainer(Trainer):
    """It trains the members as one network, and then hands each its own state back.

    Neighbours in `members` that have the same `rate_and_decay` share the optimiser's tensors.
    """

    def __init__(self, members: Sequence[Member], task: Task) -> None:
        self.members, self.task, self.network = members, task, StackedNetwork(members)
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
        self.step = Step(
            self._loss,
            self._joined_optimiser(type(first.step.optimiser)),
            first.device.type == "cuda",
            members[0].network,
            generators=self.network.stack.generators,
        )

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
                stacked = value if key == "step" else torch.stack([state[key] for state in states])
                optimiser.state[weights][key] = stacked
        return optimiser

    def _loss(self, rows: Tensor) -> Tensor:
        """Return each member's loss. If the task draws its batches, `rows` is [members, rows]."""
        network, task = self.network, self.task
        weights = {
            name: torch.cat(slices) if len(slices) > 1 else slices[0]
            for name, slices in self._slices.items()
        }
        if task.drawn:
            return network.for_each_member(partial(task.loss, network), rows, weights=weights)
        return network.for_each_member(partial(task.loss, network, rows), weights=weights)

    def begin_epoch(self, epoch: int) -> Sequence[Tensor]:
        for settings, groups in self._groups:
            set_rate(groups, settings, epoch)
        self.network.train()
        if not self.task.drawn:
            return self.task.batches("train")
        epochs = [self.task.batches("train", member.generator) for member in self.members]
        return [torch.stack(rows) for rows in zip(*epochs, strict=True)]

    def take_step(self, rows: Tensor) -> Tensor:
        return self.step(rows)

    def validate(self) -> dict[str, Tensor]:
        return self.network.for_each_member(lambda: validation_scores(self.task, self.network))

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
