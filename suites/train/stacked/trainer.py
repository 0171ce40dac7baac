"""The epochs that some members train together, until one of them should leave."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from suites.core.notes import Note
from suites.train.schedules import set_rate
from suites.train.stacked.cohorts import Cohort
from suites.train.stacked.members import Member, StackedNetwork
from suites.train.state import TrainState
from suites.train.training import Progress, Trainer

# On a GPU a smaller stack has to be captured again, and is hardly faster. So this share of the
# members must have stopped before they leave. On a CPU the first one leaves at once.
GPU_STOPPED = 0.5

ParameterGroup = dict[str, Any]


def _split_sizes(member: Member) -> tuple[int, int]:
    return len(member.task.rows["train"]), len(member.task.rows["validation"])


def place_in_stack(member: Member) -> tuple[float, ...]:
    """Return the key by which members are sorted. Those with one key take the same steps."""
    settings, spec = member.trainer.settings, member.spec
    key = *_split_sizes(member), settings.rate, settings.weight_decay
    if settings.schedule == "plateau":  # each member's own losses then set its rate
        return *key, spec.settings.network.dropout, spec.split, spec.seed
    return key


def _spans(members: Sequence[Member], key: Callable[[Member], Hashable]) -> list[slice]:
    """Return the runs of neighbours that have one key."""
    sizes = (len(list(alike)) for _, alike in itertools.groupby(members, key))
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def gradient_of(parameter: Tensor) -> Tensor:
    """Return a parameter's gradient, which is 0 if the loss did not depend on it."""
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad


class StackedTrainer(Trainer):
    """It trains the members as one network, and then hands each its own state back.

    Neighbours in `members` that have the same `place_in_stack` share the optimiser's tensors. Where
    the members' splits differ in size, those of each size take an epoch's last steps by themselves.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self.members, self.network = members, StackedNetwork(members)
        self.task, self.settings = members[0].task, members[0].trainer.settings
        self.state = TrainState.stacked([member.trainer.state for member in members])
        self._weights = list(self.network.weights.values())
        # For each slice, this has its members with their own parameters.
        self._owners: dict[Tensor, list[tuple[Member, Tensor]]] = {}
        # By the position of their first member, this has the slices that neighbours train.
        self._slices: dict[int, dict[str, Tensor]] = {}
        # By the same positions, this has the neighbours' parameter groups.
        self._groups = {
            span.start: list(self._groups_of(span)) for span in _spans(members, place_in_stack)
        }
        self._optimiser = self._joined_optimiser(type(members[0].trainer.step.optimiser))
        self._everyone = self._cohort(slice(0, len(members)), self.network)
        self.step, self.stacked_task = self._everyone.step, self._everyone.task
        self._by_size = [self._everyone]
        if len(spans := _spans(members, _split_sizes)) > 1:
            self._by_size = [self._cohort(span, self.network.part(span)) for span in spans]
        # For each of those cohorts, this has the batches that it has left in the epoch.
        self._last_batches: list[list[Tensor]] = []

    def _cohort(self, span: slice, network: StackedNetwork) -> Cohort:
        slices = [named for start, named in self._slices.items() if span.start <= start < span.stop]
        return Cohort(self.members[span], network, slices, self._optimiser)

    def _groups_of(self, span: slice) -> Iterator[ParameterGroup]:
        """Yield the parameter groups of these neighbours.

        They are the first member's groups, with slices of the stack in place of its parameters.
        """
        alike = self.members[span]
        by_name = [dict(member.network.named_parameters()) for member in alike]
        slice_of, self._slices[span.start] = {}, {}
        for name, parameter in by_name[0].items():
            weights = self.network.weights[name][span]
            weights = weights.detach().requires_grad_(parameter.requires_grad)
            slice_of[parameter] = self._slices[span.start][name] = weights
            member_parameters = [parameters[name] for parameters in by_name]
            self._owners[weights] = list(zip(alike, member_parameters, strict=True))
        for group in alike[0].trainer.step.optimiser.param_groups:
            yield group | {"params": [slice_of[parameter] for parameter in group["params"]]}

    def _joined_optimiser(self, cls: Any) -> torch.optim.Optimizer:
        """Return one optimiser for all slices, with the states of the members' own stacked."""
        optimiser = cls([group for groups in self._groups.values() for group in groups], fused=True)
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

    @property
    def notes(self) -> list[Note]:
        return [note for cohort in (self._everyone, *self._by_size) for note in cohort.step.notes]

    def gradients(self) -> Tensor:
        """Return the last step's gradients, with each member's laid end to end in a row."""

        def of_neighbours(slices: dict[str, Tensor]) -> Tensor:
            return torch.cat(
                [gradient_of(part).reshape(len(part), -1) for part in slices.values()], 1
            )

        return torch.cat(list(map(of_neighbours, self._slices.values())))

    def begin_epoch(self, epoch: int) -> Sequence[Tensor]:
        """Return the first batches of the epoch, in which all members have as many rows."""
        for first, groups in self._groups.items():
            settings = self.members[first].trainer.settings
            set_rate(groups, settings, epoch, self.state.plateau[first])
        self.network.train()
        epochs = [cohort.task.training_batches() for cohort in self._by_size]
        if len(epochs) == 1:
            return epochs[0]
        steps = zip(*epochs, strict=False)
        shared = list(itertools.takewhile(lambda step: len({r.shape[1] for r in step}) == 1, steps))
        self._last_batches = [list(batches[len(shared) :]) for batches in epochs]
        return [torch.cat(step) for step in shared]

    def take_step(self, rows: Tensor) -> Tensor:
        return self.step(rows)

    def end_steps(self, losses: list[Tensor]) -> Tensor:
        """Let each cohort take the steps that it has left."""
        if len(self._by_size) == 1:
            return super().end_steps(losses)
        sizes = [len(cohort.network.stack) for cohort in self._by_size]
        so_far = torch.stack(losses).split(sizes, 1)
        means = []
        for cohort, earlier, batches in zip(self._by_size, so_far, self._last_batches, strict=True):
            cohort.network.train()
            means.append(torch.stack([*earlier, *map(cohort.step, batches)]).mean(0))
        return torch.cat(means)

    def validate(self) -> dict[str, Tensor]:
        if len({len(member.task.rows["validation"]) for member in self.members}) == 1:
            return self.stacked_task.validation_scores()
        by_cohort = [cohort.task.validation_scores() for cohort in self._by_size]
        return {name: torch.cat([scores[name] for scores in by_cohort]) for name in by_cohort[0]}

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
        """Give back the memory of its steps."""
        for cohort in (self._everyone, *self._by_size):
            cohort.step.close()

    @torch.no_grad()
    def _hand_back(self) -> None:
        """Copy each member's state to its trainer. A view would be saved with the whole stack."""
        for number, member in enumerate(self.members):
            member.trainer.state = self.state.of_member(number)
            for weight, stacked in zip(member.trainer.weights(), self._weights, strict=True):
                weight.copy_(stacked[number])
        for weights, state in self._optimiser.state.items():
            for number, (member, parameter) in enumerate(self._owners[weights]):
                member.trainer.step.optimiser.state[parameter] = {
                    key: (value if key == "step" else value[number]).clone()
                    for key, value in state.items()
                }
