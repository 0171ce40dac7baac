"""Stacks, whose trials train as one network: how a sweep forms them, and how one is trained."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.store.records import Record
from suites.tasks import TASKS
from suites.tasks.task import StepShape
from suites.train import costs, trial
from suites.train.checkpoints import Checkpoint
from suites.train.stacked import saves
from suites.train.stacked.run import Answer, Smaller, run_stack
from suites.train.stacked.sizes import largest_stack, splits_may_share
from suites.train.training import Progress

# Trials that train as one network. One that is alone is an ordinary trial.
Stack = tuple[Spec, ...]

# Each member holds a lock, which is an open file. A larger stack is no faster for each of them.
MAX_STACK = 128
# Splits of different sizes share a stack only if an epoch has at least so many full batches.
FEWEST_BATCHES = 4


def train_stack(
    stack: Stack,
    data: Dataset,
    files: Sequence[Checkpoint],
    progress: Progress,
    timings: costs.Timings,
) -> Iterator[tuple[Spec, Answer]]:
    """Train in this process, and yield each spec with its answer as soon as there is one."""
    if len(stack) > 1:
        yield from run_stack(stack, data, files, progress, timings)
        return
    if saves.is_from_stack(files[0]):  # the last member of a stack ends as it would have there
        ((spec, answer),) = run_stack(stack, data, files, progress, timings)
        if not isinstance(answer, Smaller):
            yield spec, answer
            return
    yield stack[0], trial.run_trial(stack[0], data, files[0], progress, timings)


class Stacker:
    """What groups trials into stacks, and knows those that need a smaller one.

    A stack has up to `size` members or, if that is 0, as many as its shapes allow.
    """

    def __init__(self, size: int, datasets: Mapping[str, Dataset]) -> None:
        self._size, self._datasets = size, datasets
        self._smaller: dict[Spec, Smaller] = {}
        self._sizes_of_split = functools.cache(functools.partial(_sizes_of_split, datasets))
        self._shape_of_step = functools.cache(functools.partial(_shape_of_step, datasets))

    def stacks(self, specs: Iterable[Spec]) -> list[Stack]:
        """Return as few stacks as their limits allow, in the order of their first members."""
        positions = {spec: position for position, spec in enumerate(specs)}
        if self._size == 1:
            return [(spec,) for spec in positions]
        by_network = collections.defaultdict(list)
        for spec in positions:
            by_network[dataclasses.replace(spec.architecture(), split=0)].append(spec)
        groups = (group for trials in by_network.values() for group in self._of_one_shape(trials))
        stacks = (stack for group in groups for stack in _cut(group, self._limit(group)))
        return sorted(stacks, key=lambda stack: positions[stack[0]])

    def _of_one_shape(self, trials: Sequence[Spec]) -> list[list[Spec]]:
        """Group the trials of one network so that each group's splits can share a stack."""
        # Each group is known by its first trial.
        groups: dict[Spec, list[Spec]] = collections.defaultdict(list)
        first_by_split: dict[int, Spec] = {}
        for spec in trials:
            if spec.split not in first_by_split:
                fitting = (first for first in groups if self._can_join(spec, first))
                first_by_split[spec.split] = next(fitting, spec)
            groups[first_by_split[spec.split]].append(spec)
        return list(groups.values())

    def _can_join(self, spec: Spec, other: Spec) -> bool:
        """Say whether two splits have one shape, apart perhaps from an epoch's last batches."""
        data, batch = self._datasets[spec.dataset], spec.settings.training.batch
        task = TASKS[data.task]
        if not (task.splits_are_alike(data) and splits_may_share(data)):
            return False
        if spec.settings.data.edge_noise or spec.settings.data.label_rate < 1:
            return False  # each split draws its own
        ours, theirs = (self._sizes_of_split(spec.dataset, each.split) for each in (spec, other))
        if "batch" in task.unused or min(ours[0], theirs[0]) < FEWEST_BATCHES * batch:
            return ours == theirs
        return abs(ours[0] - theirs[0]) <= batch

    def _limit(self, group: Sequence[Spec]) -> int:
        if self._size:
            return min(self._size, MAX_STACK)
        step = self._shape_of_step(group[0].dataset, group[0].settings.training.batch)
        return largest_stack(group[0], step, min(len(group), MAX_STACK))

    def shrink(self, spec: Spec, smaller: Smaller) -> None:
        self._smaller[spec] = smaller

    def as_shrunk(self, members: Sequence[Spec]) -> list[Stack]:
        """Return these members of one stack as one, or in the smaller stacks that they need."""
        by_limit = collections.defaultdict(list)
        for spec in members:
            by_limit[self._smaller[spec].size if spec in self._smaller else MAX_STACK].append(spec)
        return [stack for limit, group in by_limit.items() for stack in _cut(group, limit)]

    def noted_in(self, record: Record, spec: Spec) -> Record:
        """Return the record with a note that says why, if its stack was smaller than asked for."""
        if not self._size or spec not in self._smaller or record.status not in ("ok", "diverged"):
            return record
        return dataclasses.replace(record, notes=[*record.notes, self._smaller[spec].note])


def _cut(group: Sequence[Spec], limit: int) -> list[Stack]:
    """Cut the group into as few stacks as the limit allows, and of about one size."""
    count = math.ceil(len(group) / limit)
    cuts = [len(group) * number // count for number in range(count + 1)]
    return [tuple(group[start:end]) for start, end in itertools.pairwise(cuts)]


def _sizes_of_split(datasets: Mapping[str, Dataset], name: str, number: int) -> tuple[int, int]:
    """Count a split's training rows and its validation rows."""
    split = datasets[name].split(number)
    return len(split.train), len(split.validation)


def _shape_of_step(datasets: Mapping[str, Dataset], name: str, batch: int) -> StepShape:
    return TASKS[datasets[name].task].step_shape(datasets[name], batch)
