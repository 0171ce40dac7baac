"""Checks and trials as Ray tasks. A worker touches no results folder: all goes through Ray."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray
import torch
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from tqdm import tqdm

from suites import VERSION
from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.execute import progress
from suites.execute.executor import Executor
from suites.execute.runner import Datasets, checkpoint_of
from suites.execute.stacking import Stack
from suites.models import pickled_code
from suites.runtime import machine
from suites.runtime.faults import OUT_OF_MEMORY
from suites.store.records import Record
from suites.store.results import Results
from suites.train import checkpoints, trial
from suites.train.equivalence import Mismatch
from suites.train.stacked.run import Answer, Smaller
from suites.train.trial import Check, Outcome

ATTEMPTS = 3
POLL_SECONDS = 0.5


# A worker's latest data set, kept between tasks with the operators that its graph has built.
_latest_data: dict[str, Dataset] = {}


@functools.cache
def _executor() -> Executor:
    return Executor()


def _receive(spec: Spec, pickled: bytes, pickles: dict[str, bytes]) -> Dataset:
    """Take in the user's code that the driver sent, and return the trial's data."""
    pickled_code.receive(pickles)
    if spec.version != VERSION:
        raise ValueError(f"the worker has thetasx {VERSION}, and the driver {spec.version}")
    if spec.data not in _latest_data:
        _latest_data.clear()
        _latest_data[spec.data] = pickle.loads(pickled)
    return _latest_data[spec.data]


def _check(spec: Spec, data: bytes, pickles: dict[str, bytes]) -> list[Check]:
    return [_executor().check(spec, _receive(spec, data, pickles))]


def _train(
    spec: Spec,
    data: bytes,
    pickles: dict[str, bytes],
    saved: dict[Spec, bytes],
    queue: Queue,
    seconds: float,
) -> list[Answer]:
    """Train the stack that begins with `spec`. `saved` has the checkpoint of each of its trials."""

    def checkpoint(member: Spec) -> checkpoints.Checkpoint:
        def send(content: bytes) -> None:
            # Not `queue.put`, which waits: Ray lends a waiting task's CPUs to another.
            queue.actor.put.remote((member.trial_id, content))  # type: ignore[attr-defined]

        return checkpoints.Checkpoint(lambda: saved[member], send, seconds)

    stack, dataset = tuple(saved), _receive(spec, data, pickles)
    files = [checkpoint(member) for member in stack]
    answers = dict(_executor().train(stack, dataset, files, lambda done: None))
    if spec.device == "cuda" and not machine.lost(spec.device):
        torch.cuda.empty_cache()  # the next trial on this GPU may be in another process
    return [answers[member] for member in stack]


@functools.cache
def _remote(task: Callable[..., Any], cpus: int, gpus: float) -> Any:
    # The driver does the retrying, since only it has the latest checkpoint.
    # Without `max_calls`, Ray would start a new process for each task that has a GPU.
    return ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=0, max_calls=0)(task)


class Workers:
    """A sweep's runner on the connected cluster.

    `limit` caps the trials that run at once. Unless a trial runs `alone`, its timings are
    marked as taken on shared hardware.
    """

    def __init__(self, limit: int | None = None, gpu_share: float = 1, alone: bool = False) -> None:
        self.limit, self.gpu_share, self.alone = limit, gpu_share, alone
        self._data_references: dict[str, Any] = {}
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        always_restarted = {"max_restarts": -1, "max_task_retries": -1}
        self._checkpoint_queue = Queue(
            actor_options={"num_cpus": 0, "scheduling_strategy": here, **always_restarted}
        )

    def room(self, threads: int, device: str) -> int:
        """Return how many such trials the living nodes hold at once."""
        needs = {"CPU": float(threads)}
        if device == "cuda":
            needs["GPU"] = self.gpu_share
        return sum(
            min(int(node["Resources"].get(name, 0) / amount) for name, amount in needs.items())
            for node in ray.nodes()
            if node["Alive"]
        )

    def check(self, specs: Iterable[Spec], datasets: Datasets) -> Iterator[tuple[Spec, Check]]:
        def submit(stack: Stack) -> Any:
            return self._submit(_check, stack[0], datasets)

        return self._answers(((spec,) for spec in specs), submit, lambda _: None)

    def run(
        self, stacks: Iterable[Stack], datasets: Datasets, results: Results, bar: tqdm
    ) -> Iterator[tuple[Spec, Answer]]:
        def submit(stack: Stack) -> Any:
            files = [checkpoint_of(spec, results) for spec in stack]
            saved = {spec: file.load() for spec, file in zip(stack, files, strict=True)}
            return self._submit(
                _train, stack[0], datasets, saved, self._checkpoint_queue, files[0].seconds
            )

        def save_checkpoints(running: list[Spec]) -> None:
            try:
                latest = dict(
                    self._checkpoint_queue.get_nowait_batch(self._checkpoint_queue.size())
                )
            except Empty:  # its node was lost between the two calls; later checkpoints will come
                latest = {}
            for spec in running:
                if spec.trial_id in latest:
                    checkpoint_of(spec, results).save(latest[spec.trial_id])
            bar.update(0)

        for spec, answer in self._answers(stacks, submit, save_checkpoints):
            if isinstance(answer, Record):
                answer = Outcome(answer)
            elif isinstance(answer, Outcome) and not self.alone:
                shared = dataclasses.replace(answer.record, shared_hardware=True)
                answer = answer._replace(record=shared)
            yield spec, answer

    def close(self) -> None:
        """Do nothing, since Ray's processes end with the cluster."""

    def _submit(self, task: Callable[..., Any], spec: Spec, datasets: Datasets, *rest: Any) -> Any:
        if spec.data not in self._data_references:
            # As bytes: Ray would hand the worker read-only arrays.
            self._data_references[spec.data] = ray.put(pickle.dumps(datasets[spec.dataset]))
        gpus = self.gpu_share if spec.device == "cuda" else 0
        data, pickles = self._data_references[spec.data], pickled_code.pickles(spec)
        return _remote(task, spec.threads, gpus).remote(spec, data, pickles, *rest)

    def _answers(
        self,
        stacks: Iterable[Stack],
        submit: Callable[[Stack], Any],
        on_poll: Callable[[list[Spec]], None],
    ) -> Iterator[tuple[Spec, Any]]:
        """Yield each spec with its answer, or with the record of why there is none.

        `submit` starts a stack's task, and `on_poll` is often called with the running trials.
        """
        waiting, was_stalled = iter(stacks), False
        running: dict[Any, Stack] = {}
        losses: collections.Counter[Stack] = collections.Counter()
        most_tasks = 1
        while True:
            for stack in itertools.islice(waiting, max(0, most_tasks - len(running))):
                running[submit(stack)] = stack
            if not running:
                return
            room = min(self.room(spec.threads, spec.device) for spec, *_ in running.values())
            if not room and not was_stalled:
                tqdm.write("No node has room for a trial: waiting for one to join", sys.stderr)
            was_stalled = not room
            most_tasks = self._most_tasks(room, running.values())
            ready, _ = ray.wait(list(running), timeout=POLL_SECONDS)
            on_poll([spec for stack in running.values() for spec in stack])
            for task in ready:
                stack = running.pop(task)
                try:
                    answers = ray.get(task)
                except RayError as error:
                    losses[stack] += 1
                    if _is_worth_retrying(stack, error) and losses[stack] < ATTEMPTS:
                        name = progress.name_of(stack)
                        tqdm.write(f"{name}: its worker was lost, so it runs again", sys.stderr)
                        running[submit(stack)] = stack
                        continue
                    answers = [_answer_for(stack, error)] * len(stack)
                yield from zip(stack, answers, strict=True)

    def _most_tasks(self, room: int, running: Iterable[Stack]) -> int:
        """Return how many tasks to have submitted, where the nodes have `room` for so many.

        Single trials are queued ahead, so that no worker waits while the driver writes. Stacks are
        not, since each of their members holds a lock.
        """
        if self.limit:
            return self.limit
        if all(len(stack) == 1 for stack in running):
            return 2 * room + 1
        return max(1, room)


def _is_worth_retrying(stack: Stack, error: RayError) -> bool:
    """Say whether the worker was lost, and not because a stack was too large for its memory."""
    too_large = len(stack) > 1 and isinstance(error, OutOfMemoryError)
    return not (too_large or isinstance(error, RayTaskError))


def _answer_for(stack: Stack, error: RayError) -> Record | Smaller:
    """Return what stands for the answer of each trial of a task that ended with this error."""
    record = _failure(stack[0], error)
    if len(stack) == 1:
        return record
    too_large = isinstance(error, OutOfMemoryError)
    return Smaller.halved(len(stack)) if too_large else Smaller.singly(record.reason)


def _failure(spec: Spec, error: RayError) -> Record:
    if not isinstance(error, RayTaskError):
        cause = OUT_OF_MEMORY if isinstance(error, OutOfMemoryError) else type(error).__name__
        return trial.unfinished(spec, f"{cause}: its worker was lost {ATTEMPTS} times")
    if isinstance(error.cause, Mismatch):
        raise error.cause
    # Ray's own errors quote a traceback, whose last line is the cause.
    last = str(error.cause).strip().rpartition("\n")[2]
    return trial.unfinished(spec, f"{type(error.cause).__name__}: {last}")
