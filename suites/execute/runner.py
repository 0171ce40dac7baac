"""Where a sweep's work is done, and the runner that does it on this machine, trial by trial."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol

from tqdm import tqdm

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.execute import progress
from suites.execute.executor import Executor, Stack
from suites.store.records import Record
from suites.store.results import Results
from suites.train import checkpoints
from suites.train.stacked.run import Answer
from suites.train.trial import Check

Datasets = dict[str, Dataset]


class Runner(Protocol):
    """It draws work as it has room, and answers in any order."""

    def check(self, specs: Iterable[Spec], datasets: Datasets) -> Iterator[tuple[Spec, Check]]: ...

    def run(
        self, stacks: Iterable[Stack], datasets: Datasets, results: Results, bar: tqdm
    ) -> Iterator[tuple[Spec, Answer | Record]]: ...

    def close(self) -> None:
        """End the processes that were started for the sweep."""


class Local:
    def __init__(self) -> None:
        self._executor = Executor()

    def check(self, specs: Iterable[Spec], datasets: Datasets) -> Iterator[tuple[Spec, Check]]:
        for spec in specs:
            yield spec, self._executor.check(spec, datasets[spec.dataset])

    def run(
        self, stacks: Iterable[Stack], datasets: Datasets, results: Results, bar: tqdm
    ) -> Iterator[tuple[Spec, Answer | Record]]:
        for stack in stacks:
            files = [checkpoints.in_file(results.checkpoint_path(s.trial_id)) for s in stack]
            data, follow = datasets[stack[0].dataset], progress.follow(bar, *stack)
            yield from self._executor.train(stack, data, files, follow)

    def close(self) -> None:
        self._executor.close()
