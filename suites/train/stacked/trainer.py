"""The epochs that some members train together, until one of them should leave."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from suites.config.recipes import TrainingSettings
from suites.tasks import Task
from suites.train.stacked.members import Member, StackedNetwork
from suites.train.step import Step, set_rate
from suites.train.training import Progress, Trainer, validation_scores

# On a GPU a smaller stack has to be captured again, and is hardly faster. So this share of the
# members must have stopped before they leave. On a CPU the first one leaves at once.
GPU_STOPPED = 0.5

Group = dict[str, Any]


def rate_and_decay(member: Member) -> tuple[float, float]:
    return member.trainer.settings.rate, member.trainer.settings.weight_decay


class StackedTrainer(Trainer):
    """Neighbours in `members` that have one `rate_and_decay` share the optimiser's tensors."""

    def __init__(self, members: Sequence[Member], task: Task) -> None:
        self.members, self.task, self.network = members, task, StackedNetwork(members)
        first, *others = (member.trainer for member in members)
        self.settings = first.settings
        self.state = first.state.mapped(
            lambda *tensors: torch.stack(tensors), *(other.state for other in others)
        )
        self._weights = list(self.network.weights.values())
        # By a parameter's name, the slice of it that each group of members trains.
        self._slices: dict[str, list[Tensor]] = {}
        # For each slice, its members with their own parameters.
        self._owners: dict[Tensor, list[tuple[Member, Tensor]]] = {}
        self._groups: list[tuple[TrainingSettings, list[Group]]] = []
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

    def _groups_of(self, alike: Sequence[Member], start: int) -> Iterator[Group]:
        """Yield one member's parameter groups, on the slices of the stack that these members are."""
        by_name = [dict(member.network.named_parameters()) for member in alike]
        slice_of = {}
        for name, parameter in by_name[0].items():
            rows = self.network.weights[name][start : start + len(alike)]
            slice_of[parameter] = rows = rows.detach().requires_grad_(parameter.requires_grad)
            self._slices.setdefault(name, []).append(rows)
            self._owners[rows] = list(zip(alike, (named[name] for named in by_name), strict=True))
        for group in alike[0].trainer.step.optimiser.param_groups:
            yield group | {"params": [slice_of[parameter] for parameter in group["params"]]}

    def _joined_optimiser(self, cls: Any) -> torch.optim.Optimizer:
        optimiser = cls([group for _, groups in self._groups for group in groups], fused=True)
        for rows, owners in self._owners.items():
            states = [member.trainer.step.optimiser.state.get(own, {}) for member, own in owners]
            for key, value in states[0].items():
                stacked = value if key == "step" else torch.stack([state[key] for state in states])
                optimiser.state[rows][key] = stacked
        return optimiser

    def _loss(self, rows: Tensor) -> Tensor:
        network, task = self.network, self.task
        trained = {
            name: torch.cat(slices) if len(slices) > 1 else slices[0]
            for name, slices in self._slices.items()
        }
        if not task.drawn:
            return network.each(lambda: task.loss(network, rows), weights=trained)
        return network.each(lambda own_rows: task.loss(network, own_rows), rows, weights=trained)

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
        return self.network.each(lambda: validation_scores(self.task, self.network))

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
        """Each member gets copies, since a view would be saved with the whole stack."""
        for number, member in enumerate(self.members):
            member.trainer.state = self.state.of_member(number)
            for own, stacked in zip(member.trainer.weights(), self._weights, strict=True):
                own.copy_(stacked[number])
        for rows, state in self.step.optimiser.state.items():
            for number, (member, own) in enumerate(self._owners[rows]):
                member.trainer.step.optimiser.state[own] = {
                    key: (value if key == "step" else value[number]).clone()
                    for key, value in state.items()
                }
