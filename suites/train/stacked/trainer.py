"""The epochs that some members train together, until one of them should leave."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from suites.config.recipes import Recipe
from suites.tasks import Task
from suites.train.stacked.members import Member, Together
from suites.train.step import Step, set_rate
from suites.train.training import Progress, validation

# On a GPU a smaller stack has to be captured again, and is hardly faster. So this share of the
# members must have stopped before they leave. On a CPU the first one leaves at once.
GPU_STOPPED = 0.5


def pace(member: Member) -> tuple[float, float]:
    return member.spec.settings.rate, member.spec.settings.weight_decay


class StackedTrainer:
    """Neighbours in `members` that have one `pace` share the optimiser's tensors."""

    def __init__(self, members: Sequence[Member], task: Task) -> None:
        self.members, self.task, self.network = members, task, Together(members)
        first, *others = (member.run for member in members)
        self.recipe, self.look = first.recipe, first.look
        self.ledger = first.ledger.mapped(
            lambda *own: torch.stack(own), *(r.ledger for r in others)
        )
        self._weights = list(self.network.weights.values())
        # By a parameter's name, the part of it that each group of members trains.
        self._parts: dict[str, list[Tensor]] = {}
        self._owners: dict[Tensor, list[tuple[Member, Tensor]]] = {}
        self._paces: list[tuple[Recipe, list[dict[str, Any]]]] = []
        for _, some in itertools.groupby(enumerate(members), lambda pair: pace(pair[1])):
            numbers, alike = zip(*some, strict=True)
            self._paces.append((alike[0].spec.settings, list(self._groups(alike, numbers[0]))))
        groups = [group for _, some in self._paces for group in some]
        optimiser = type(first.step.optimiser)(groups, fused=True)  # type: ignore[call-arg]
        for part, owners in self._owners.items():
            states = [member.run.step.optimiser.state.get(own, {}) for member, own in owners]
            for key, value in states[0].items():
                shared = key == "step"
                optimiser.state[part][key] = (
                    value if shared else torch.stack([s[key] for s in states])
                )
        self.step = Step(
            self._loss, optimiser, first.device.type == "cuda", members[0].network,
            generators=self.network.stack.generators,
        )  # fmt: skip

    def _groups(self, alike: Sequence[Member], start: int) -> Iterator[dict[str, Any]]:
        """Those of one member's optimiser, on the parts of the stack that these members are."""
        named = [dict(member.network.named_parameters()) for member in alike]
        found = {}
        for name, own in named[0].items():
            part = self.network.weights[name][start : start + len(alike)]
            found[own] = part = part.detach().requires_grad_(own.requires_grad)
            self._parts.setdefault(name, []).append(part)
            self._owners[part] = [(m, one[name]) for m, one in zip(alike, named, strict=True)]
        for group in alike[0].run.step.optimiser.param_groups:
            yield group | {"params": [found[own] for own in group["params"]]}

    def _loss(self, rows: Tensor) -> Tensor:
        network, task = self.network, self.task
        trained = {k: torch.cat(v) if len(v) > 1 else v[0] for k, v in self._parts.items()}
        if not task.drawn:
            return network.each(lambda: task.loss(network, rows), weights=trained)
        return network.each(lambda own: task.loss(network, own), rows, weights=trained)

    def _batches(self) -> Sequence[Tensor]:
        if not self.task.drawn:
            return self.task.batches("train")
        epochs = [self.task.batches("train", member.generator) for member in self.members]
        return [torch.stack(rows) for rows in zip(*epochs, strict=True)]

    def run(self, progress: Progress, until: float) -> None:
        """At least one epoch, and none that begins after the time `until`."""
        ledger, recipe, task = self.ledger, self.recipe, self.task
        leaving = max(1, GPU_STOPPED * len(self.members) * ledger.end.is_cuda)
        while ledger.epoch < recipe.epochs:
            for settings, groups in self._paces:
                set_rate(groups, settings, ledger.epoch)
            self.network.train()
            losses = []
            for rows in self._batches():
                losses.append(self.step(rows))
                progress((ledger.epoch + len(losses) / task.steps) / recipe.epochs)
            values = self.network.each(lambda: validation(task, self.network))
            ledger.enter(
                recipe, {"train_loss": torch.stack(losses).mean(0), **values}, self._weights
            )
            due = time.monotonic() >= until
            if due or (ledger.epoch % self.look == 0 and ledger.end.count_nonzero() >= leaving):
                break
        self._hand_back()

    def close(self) -> None:
        """Its step refers back to it, so its memory would wait for the garbage collector."""
        self.step.close()
        del self.step

    @torch.no_grad()
    def _hand_back(self) -> None:
        """As copies, since a view would be saved with the whole stack."""
        for number, member in enumerate(self.members):
            member.run.ledger = self.ledger.mapped(lambda every: every[number].clone())  # noqa: B023
            for own, every in zip(member.run.weights, self._weights, strict=True):
                own.copy_(every[number])
        for part, state in self.step.optimiser.state.items():
            for number, (member, own) in enumerate(self._owners[part]):
                member.run.step.optimiser.state[own] = {
                    key: (value if key == "step" else value[number]).clone()
                    for key, value in state.items()
                }
