"""What an `Executor` has its worker process do, and the events that come back."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.execute.stacking import Stack, train_stack
from suites.models import pickled_code
from suites.runtime import dependencies, isolation, machine
from suites.store.records import Record
from suites.train import checkpoints, costs, trial
from suites.train.checkpoints import Checkpoint
from suites.train.stacked.run import Answer
from suites.train.trial import Outcome

# A worker reports its progress no more often, since waking its parent would slow a short step.
PROGRESS_SECONDS = 0.2


class Context(NamedTuple):
    """What any work needs from the parent. `data` is None where the worker already has it."""

    gpu: int | None
    device: str
    pickles: dict[str, bytes]
    data: Dataset | None


class Answered(NamedTuple):
    member: int
    answer: Answer


class Saved(NamedTuple):
    member: int
    checkpoint: bytes


# The latest data set is kept, with the operators that its graph has built.
_data: Dataset
_timings: costs.Timings = {}


def run(context: Context, work: Callable[..., None], *arguments: Any) -> None:
    """Do the work in this context. A process that has lost its GPU gets no more."""
    global _data
    if context.data is not None:
        _data = context.data
    machine.use_gpu(context.gpu)
    pickled_code.receive(context.pickles)
    work(*arguments)
    if machine.lost(context.device):
        isolation.retire()


def check(spec: Spec) -> None:
    """Send the result of the trial's equivalence check."""
    result = trial.check(spec, _data)
    isolation.send(_with_dependencies(result) if isinstance(result, Record) else result)


def train_and_send(stack: Stack, saved: list[bytes], seconds: float) -> None:
    """Train on from the `saved` checkpoints. Send the share done, and `Saved` and `Answered`."""
    last_report = -math.inf

    def progress(done: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report >= PROGRESS_SECONDS:
            last_report = time.monotonic()
            isolation.send(done)

    files = [_checkpoint(member, spec, saved[member], seconds) for member, spec in enumerate(stack)]
    for spec, answer in train_stack(stack, _data, files, progress, _timings):
        if isinstance(answer, Outcome):
            answer = answer._replace(record=_with_dependencies(answer.record))
        isolation.send(Answered(stack.index(spec), answer))


def _with_dependencies(record: Record) -> Record:
    return dataclasses.replace(record, dependencies=dependencies.observed(record.spec.folder))


def _checkpoint(member: int, spec: Spec, saved: bytes, seconds: float) -> Checkpoint:
    """Return a checkpoint that the parent keeps.

    A user's layer goes on from it only if its dependencies are still the same.
    """

    def load() -> bytes:
        if not (saved and pickled_code.is_users(spec)):
            return saved
        stored = checkpoints.restored(saved, "cpu").get("dependencies", {})
        return saved if dependencies.unchanged(stored, spec.folder) else b""

    def save(content: bytes) -> None:
        state = checkpoints.restored(content, "cpu")
        state["dependencies"] = dependencies.observed(spec.folder)
        isolation.send(Saved(member, checkpoints.serialised(state)))

    return Checkpoint(load, save, seconds)
