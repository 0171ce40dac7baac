"""Checking and training on this machine: built-in layers in this process, a user's in a worker."""

from __future__ import annotations

import dataclasses
import math
import os
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.models import pickled_code
from suites.runtime import dependencies, isolation, machine
from suites.store.records import Record
from suites.train import checkpoints, costs, trial
from suites.train.checkpoints import Checkpoint
from suites.train.stacked.run import Answer, Smaller, run_stack
from suites.train.training import Progress
from suites.train.trial import Check, Outcome

# Trials that train as one network. One that is alone is an ordinary trial.
Stack = tuple[Spec, ...]

# A worker reports its progress no more often, since waking its parent would slow a short step.
PROGRESS_SECONDS = 0.2


class Executor:
    """It also moves the built-in layers to a worker, once this process can't use their GPU."""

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
            (check,) = self._in_worker(spec, data, _check, spec)
        except isolation.Crashed as crash:
            return trial.unfinished(spec, str(crash))
        return check

    def train(
        self, stack: Stack, data: Dataset, files: Sequence[Checkpoint], progress: Progress
    ) -> Iterator[tuple[Spec, Answer]]:
        if self._stays_here(stack[0]):
            self._worker.close()
            yield from _train(stack, data, files, progress, self._timings)
            return
        saved, waiting = [file.load() for file in files], list(stack)
        try:
            given = stack, saved, files[0].seconds
            for event in self._in_worker(stack[0], data, _train_and_send, *given):
                if isinstance(event, _Answered):
                    waiting.remove(stack[event.member])
                    yield stack[event.member], event.answer
                elif isinstance(event, _Saved):
                    files[event.member].save(event.checkpoint)
                else:
                    progress(event)
        except isolation.Crashed as crash:
            for spec in waiting:
                failed = Outcome(trial.unfinished(spec, str(crash)))
                yield spec, failed if len(stack) == 1 else Smaller.singly(str(crash))

    def close(self) -> None:
        self._worker.close()

    def _stays_here(self, spec: Spec) -> bool:
        # Ray may give a process another GPU for each trial, and CUDA only looks once.
        moved = spec.device == "cuda" and _visible_gpus() != self._first_visible
        wants_worker = pickled_code.is_users(spec) or moved or machine.lost(spec.device)
        return not (wants_worker and pickled_code.can_travel(spec))

    def _in_worker(
        self, spec: Spec, data: Dataset, work: Callable[..., None], *arguments: Any
    ) -> Iterator[Any]:
        owner: Hashable = pickled_code.owner(spec), _visible_gpus()
        known = self._worker.serves(owner) and self._data_sent == spec.data
        if spec.device == "cuda" and not machine.lost(spec.device):
            torch.cuda.empty_cache()
        self._data_sent = spec.data
        pickles = pickled_code.pickles(spec)
        given = self._gpu, spec.device, pickles, None if known else data, work, *arguments
        return self._worker.events(owner, _work, *given)


def _visible_gpus() -> str | None:
    return os.environ.get("CUDA_VISIBLE_DEVICES")


def _train(
    stack: Stack,
    data: Dataset,
    files: Sequence[Checkpoint],
    progress: Progress,
    timings: costs.Timings,
) -> Iterator[tuple[Spec, Answer]]:
    if len(stack) > 1:
        yield from run_stack(stack, data, files, progress, timings)
    else:
        yield stack[0], trial.run_trial(stack[0], data, files[0], progress, timings)


# The rest runs in the worker.


class _Answered(NamedTuple):
    member: int
    answer: Answer


class _Saved(NamedTuple):
    member: int
    checkpoint: bytes


# The latest data set is kept, with the operators that its graph has built.
_data: Dataset
_timings: costs.Timings = {}


def _work(
    gpu: int | None,
    device: str,
    pickles: dict[str, bytes],
    data: Dataset | None,
    work: Callable[..., None],
    *arguments: Any,
) -> None:
    global _data
    if data is not None:
        _data = data
    machine.use_gpu(gpu)
    pickled_code.receive(pickles)
    work(*arguments)
    if machine.lost(device):
        isolation.retire()


def _check(spec: Spec) -> None:
    check = trial.check(spec, _data)
    isolation.send(_with_dependencies(check) if isinstance(check, Record) else check)


def _train_and_send(stack: Stack, saved: list[bytes], seconds: float) -> None:
    last_report = -math.inf

    def progress(done: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report >= PROGRESS_SECONDS:
            last_report = time.monotonic()
            isolation.send(done)

    files = [_checkpoint(n, stack[n], content, seconds) for n, content in enumerate(saved)]
    for spec, answer in _train(stack, _data, files, progress, _timings):
        if isinstance(answer, Outcome):
            answer = answer._replace(record=_with_dependencies(answer.record))
        isolation.send(_Answered(stack.index(spec), answer))


def _with_dependencies(record: Record) -> Record:
    return dataclasses.replace(record, dependencies=dependencies.observed(record.spec.folder))


def _checkpoint(member: int, spec: Spec, saved: bytes, seconds: float) -> Checkpoint:
    """A user's layer goes on from a checkpoint only if its dependencies are still the same."""

    def load() -> bytes:
        if not (saved and pickled_code.is_users(spec)):
            return saved
        stored = checkpoints.restored(saved, "cpu").get("dependencies", {})
        return saved if dependencies.unchanged(stored, spec.folder) else b""

    def save(content: bytes) -> None:
        state = checkpoints.restored(content, "cpu")
        state["dependencies"] = dependencies.observed(spec.folder)
        isolation.send(_Saved(member, checkpoints.serialised(state)))

    return Checkpoint(load, save, seconds)
