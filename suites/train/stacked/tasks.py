"""The tasks of a stack's members as one, in which each has its own split and its own batches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from suites.tasks import Task
from suites.train.stacked.members import Member, StackedNetwork
from suites.train.training import validation_scores


class StackedTask:
    """The first member's task, in which each member of the `network` has its own split's tensors.

    Batches whose size varies are padded to the largest among the members.
    """

    def __init__(self, members: Sequence[Member], network: StackedNetwork) -> None:
        self._members, self._network, self._task = members, network, members[0].task
        self._device = self._task.labels.device
        self._tasks = list(dict.fromkeys(member.task for member in members))
        self._has_own_rows = self._task.drawn or len(self._tasks) > 1
        of_splits = [member.task.of_split() for member in members]
        # This has the tensors that differ between the members, as [members, ...].
        self._own_tensors = {
            name: torch.stack([tensors[name] for tensors in of_splits]).to(self._device)
            for name, first in of_splits[0].items()
            if any(not _same(tensors[name], first) for tensors in of_splits)
        }

    def joined(self, member_rows: Sequence[Tensor]) -> Tensor:
        """Return the rows of a step as [members, ...], or as they are if all must have the same."""
        return torch.stack(list(member_rows)) if self._has_own_rows else member_rows[0]

    def training_batches(self) -> Sequence[Tensor]:
        """Return the `joined` rows of each step of an epoch."""
        if not self._has_own_rows:
            return self._task.batches("train")
        home = self._task.rows["train"].device.type
        epochs = [member.task.batches("train", member.generators[home]) for member in self._members]
        return [self.joined(rows) for rows in zip(*epochs, strict=True)]

    def for_each_member(
        self,
        work: Callable[[Task, Tensor], Any],
        rows: Tensor,
        room: int,
        weights: dict[str, Tensor] | None = None,
    ) -> Any:
        """Return `work(task, rows)` for every member, with its own task and its part of `rows`.

        `room` is the size to which the batches are padded, and `weights` replace the network's.
        """
        task = self._task.padded_to(room)

        def as_one_member(tensors: dict[str, Tensor], own_rows: Tensor = rows) -> Any:
            return work(task.with_split(tensors), own_rows)

        inputs = [rows.to(self._device)] if self._has_own_rows else []
        return self._network.for_each_member(
            as_one_member, self._own_tensors, *inputs, weights=weights
        )

    @functools.cached_property
    def _validation(self) -> tuple[Tensor, int]:
        """The `joined` validation rows, and the size to which their batches are padded."""
        rows = self.joined([member.task.rows["validation"] for member in self._members])
        pieces = (piece for task in self._tasks for piece in task.batches("validation"))
        return rows.to(self._device), max(map(self._task.room, pieces), default=0)

    def validation_scores(self) -> dict[str, Tensor]:
        """Return each member's scores. All must have as many validation rows."""
        return self.for_each_member(
            lambda task, rows: validation_scores(task, self._network, rows), *self._validation
        )


def _same(a: Tensor, b: Tensor) -> bool:
    return a is b or torch.equal(a, b)
