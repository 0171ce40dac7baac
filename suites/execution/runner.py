"""Where a sweep's work is done, and the runner that does it in this process."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Protocol

from tqdm import tqdm

from suites.core import machine
from suites.core.records import Record, Results
from suites.core.spec import Spec
from suites.data.dataset import Dataset
from suites.execution import progress
from suites.execution.apart import Apart
from suites.trials import checkpoints, costs, trial
from suites.trials.stacked.run import Answer, Smaller, run_stack
from suites.trials.trial import Check

Datasets = dict[str, Dataset]
# Trials that train as one network. One that is alone is an ordinary trial.
Stack = tuple[Spec, ...]


class Runner(Protocol):
    """It draws work as it has room, and answers in any order."""

    def check(self, specs: Iterable[Spec], datasets: Datasets) -> Iterator[tuple[Spec, Check]]: ...

    def run(
        self, stacks: Iterable[Stack], datasets: Datasets, results: Results, bar: tqdm
    ) -> Iterator[tuple[Spec, Answer | Record]]: ...


class InProcess:
    """Here, unless a trial has cost this process its GPU: the later ones then run apart."""

    def __init__(self) -> None:
        self._gpu = machine.gpu_in_use()
        self._timings: costs.Timings = {}

    def check(self, specs: Iterable[Spec], datasets: Datasets) -> Iterator[tuple[Spec, Check]]:
        with contextlib.closing(Apart(self._gpu)) as apart:
            for spec in specs:
                given = spec, datasets[spec.dataset]
                lost = machine.lost(spec.device)
                yield spec, apart.call(trial.check, *given) if lost else trial.check(*given)

    def run(
        self, stacks: Iterable[Stack], datasets: Datasets, results: Results, bar: tqdm
    ) -> Iterator[tuple[Spec, Answer | Record]]:
        with contextlib.closing(Apart(self._gpu)) as apart:
            for stack in stacks:
                spec, data = stack[0], datasets[stack[0].dataset]
                files = [checkpoints.in_file(results.checkpoint_path(s.trial_id)) for s in stack]
                follow, lost = progress.follow(bar, *stack), machine.lost(spec.device)
                if lost and len(stack) > 1:
                    why = Smaller.singly("an earlier trial had cost this process its GPU")
                    yield from ((member, why) for member in stack)
                elif lost:
                    yield spec, apart.call(trial.run_trial, spec, data, files[0])
                elif len(stack) > 1:
                    yield from run_stack(stack, data, files, follow, self._timings)
                else:
                    yield spec, trial.run_trial(spec, data, files[0], follow, self._timings)
