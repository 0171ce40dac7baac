"""Checking and training on this machine: built-in layers in this process, a user's in a worker."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.execute import worker_side
from suites.execute.stacking import Stack, train_stack
from suites.models import pickled_code
from suites.runtime import isolation, machine
from suites.train import costs, trial
from suites.train.checkpoints import Checkpoint
from suites.train.stacked.run import Answer, Smaller
from suites.train.training import Progress
from suites.train.trial import Check, Outcome


class Executor:
    """What decides in which process a trial runs, and runs it there.

    The built-in layers move to a worker too, once this process can't use their GPU.
    """

    def __init__(self) -> None:
        self._worker = isolation.Worker()
        self._timings: costs.Timings = {}
        self._gpu, self._first_visible = machine.gpu_in_use(), _visible_gpus()
        self._data_sent = ""

    def check(self, spec: Spec, data: Dataset) -> Check:
        if self._stays_here(spec):
            self._worker.close()  # it may hold memory that is needed here
            return trial.check(spec, data)
        try:
            (check,) = self._in_worker(spec, data, worker_side.check, spec)
        except isolation.Crashed as crash:
            return trial.unfinished(spec, str(crash))
        return check

    def train(
        self, stack: Stack, data: Dataset, files: Sequence[Checkpoint], progress: Progress
    ) -> Iterator[tuple[Spec, Answer]]:
        if self._stays_here(stack[0]):
            self._worker.close()
            yield from train_stack(stack, data, files, progress, self._timings)
            return
        saved, seconds = [file.load() for file in files], files[0].seconds
        waiting = list(stack)
        try:
            work = worker_side.train_and_send
            for event in self._in_worker(stack[0], data, work, stack, saved, seconds):
                if isinstance(event, worker_side.Answered):
                    waiting.remove(stack[event.member])
                    yield stack[event.member], event.answer
                elif isinstance(event, worker_side.Saved):
                    files[event.member].save(event.checkpoint)
                else:
                    progress(event)
        except isolation.Crashed as crash:
            for spec in waiting:
                if len(stack) == 1:
                    yield spec, Outcome(trial.unfinished(spec, str(crash)))
                else:
                    yield spec, Smaller.singly(str(crash))

    def close(self) -> None:
        self._worker.close()

    def _stays_here(self, spec: Spec) -> bool:
        # Ray may give a process another GPU for each trial, and CUDA only looks once.
        gpu_changed = spec.device == "cuda" and _visible_gpus() != self._first_visible
        wants_worker = pickled_code.is_users(spec) or gpu_changed or machine.lost(spec.device)
        return not (wants_worker and pickled_code.can_travel(spec))

    def _in_worker(
        self, spec: Spec, data: Dataset, work: Callable[..., None], *arguments: Any
    ) -> Iterator[Any]:
        owner: Hashable = pickled_code.owner(spec), _visible_gpus()
        has_data = self._worker.serves(owner) and self._data_sent == spec.data
        if spec.device == "cuda" and not machine.lost(spec.device):
            torch.cuda.empty_cache()
        self._data_sent = spec.data
        context = worker_side.Context(
            self._gpu, spec.device, pickled_code.pickles(spec), None if has_data else data
        )
        return self._worker.events(owner, worker_side.run, context, work, *arguments)


def _visible_gpus() -> str | None:
    return os.environ.get("CUDA_VISIBLE_DEVICES")
