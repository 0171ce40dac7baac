"""Stacks, whose trials train as one network: how a sweep forms them, and how one is trained."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.store.records import Record
from suites.train import costs, trial
from suites.train.checkpoints import Checkpoint
from suites.train.stacked.run import Answer, Smaller, run_stack
from suites.train.training import Progress

# Trials that train as one network. One that is alone is an ordinary trial.
Stack = tuple[Spec, ...]

# Each member holds a lock, which is an open file. A larger stack is no faster for each of them.
MAX_STACK = 128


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
    else:
        yield stack[0], trial.run_trial(stack[0], data, files[0], progress, timings)


class Stacker:
    """What groups trials into stacks of up to `size`, and knows those that need a smaller one."""

    def __init__(self, size: int) -> None:
        self._size = min(size, MAX_STACK)
        self._smaller: dict[Spec, Smaller] = {}

    def stacks(self, specs: Iterable[Spec]) -> Iterator[Stack]:
        """Yield as few stacks as their limits allow, and of about one size."""
        groups = collections.defaultdict(list)
        for spec in specs:
            limit = self._smaller[spec].size if spec in self._smaller else self._size
            key = (spec.architecture(), limit) if limit > 1 else (spec, 1)
            groups[key].append(spec)
        for (_, limit), group in groups.items():
            count = math.ceil(len(group) / limit)
            cuts = [len(group) * number // count for number in range(count + 1)]
            for start, end in itertools.pairwise(cuts):
                yield tuple(group[start:end])

    def shrink(self, spec: Spec, smaller: Smaller) -> None:
        self._smaller[spec] = smaller

    def noted_in(self, record: Record, spec: Spec) -> Record:
        """Return the record with a note that says why, if the trial trained in a smaller stack."""
        if spec not in self._smaller or record.status not in ("ok", "diverged"):
            return record
        return dataclasses.replace(record, notes=[*record.notes, self._smaller[spec].note])
