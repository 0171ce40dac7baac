"""The interface through which a sweep has its work done, and the runner for this machine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol

from tqdm import tqdm

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.execute import progress
from suites.execute.executor import Executor
from suites.execute.stacking import Stack
from suites.store.results import Results
from suites.train import checkpoints
from suites.train.stacked.run import Answer
from suites.train.trial import Check

Datasets = dict[str, Dataset]


class Runner(Protocol):
    """What does a sweep's work. It draws work as it has room, and answers in any order."""

    def check(self, specs: Iterable[Spec], datasets: Datasets) -> Iterator[tuple[Spec, Check]]: ...

    def run(
        self, stacks: Iterable[Stack], datasets: Datasets, results: Results, bar: tqdm
    ) -> Iterator[tuple[Spec, Answer]]: ...

    def close(self) -> None:
        """End the processes that were started for the sweep."""


def checkpoint_of(spec: Spec, results: Results) -> checkpoints.Checkpoint:
    return checkpoints.in_file(results.checkpoint_path(spec.trial_id))


class Local:
    """The runner that works on this machine, on one stack at a time."""

    def __init__(self) -> None:
        self._executor = Executor()

    def check(self, specs: Iterable[Spec], datasets: Datasets) -> Iterator[tuple[Spec, Check]]:
        for spec in specs:
            yield spec, self._executor.check(spec, datasets[spec.dataset])

    def run(
        self, stacks: Iterable[Stack], datasets: Datasets, results: Results, bar: tqdm
    ) -> Iterator[tuple[Spec, Answer]]:
        for stack in stacks:
            files = [checkpoint_of(spec, results) for spec in stack]
            data = datasets[stack[0].dataset]
            yield from self._executor.train(stack, data, files, progress.follow(bar, *stack))

    def close(self) -> None:
        self._executor.close()
