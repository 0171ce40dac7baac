"""Checks and trials as Ray tasks. A worker touches no results folder: all goes through Ray."""

from __future__ import annotations

import dataclasses
import functools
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
from suites.execute.executor import Executor, Stack
from suites.models import pickled_code
from suites.runtime import machine
from suites.store.records import Record
from suites.store.results import Results
from suites.train import checkpoints, trial
from suites.train.equivalence import Mismatch
from suites.train.stacked.run import Answer, Smaller
from suites.train.trial import Check, Outcome

ATTEMPTS = 3
POLL_SECONDS = 0.5


# A worker's latest data set, kept between tasks with the operators that its graph has built.
_latest: dict[str, Dataset] = {}


@functools.cache
def _executor() -> Executor:
    return Executor()


def _data(spec: Spec, pickled: bytes, objects: dict[str, bytes]) -> Dataset:
    pickled_code.receive(objects)
    if spec.version != VERSION:
        raise ValueError(f"the worker has thetasx {VERSION}, and the driver {spec.version}")
    if spec.data not in _latest:
        _latest.clear()
        _latest[spec.data] = pickle.loads(pickled)
    return _latest[spec.data]


def _check(spec: Spec, data: bytes, objects: dict[str, bytes]) -> list[Check]:
    return [_executor().check(spec, _data(spec, data, objects))]


def _train(
    spec: Spec, data: bytes, objects: dict[str, bytes],
    saved: dict[Spec, bytes], post: Queue, seconds: float,
) -> list[Answer]:  # fmt: skip
    """`saved` has the checkpoint of each trial of the stack that begins with `spec`."""

    def checkpoint(own: Spec) -> checkpoints.Checkpoint:
        def send(content: bytes) -> None:
            # Not `post.put`, which waits: Ray lends a waiting task's CPUs to another.
            post.actor.put.remote((own.trial_id, content))  # type: ignore[attr-defined]

        return checkpoints.Checkpoint(lambda: saved[own], send, seconds)

    given, files = _data(spec, data, objects), list(map(checkpoint, saved))
    answers = dict(_executor().train(tuple(saved), given, files, lambda done: None))
    if spec.device == "cuda" and not machine.lost(spec.device):
        torch.cuda.empty_cache()  # the next trial on this GPU may be in another process
    return [answers[own] for own in saved]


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
        self._sent: dict[str, Any] = {}
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        lasting = {"max_restarts": -1, "max_task_retries": -1}
        self._post = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here, **lasting})

    def room(self, threads: int, device: str) -> int:
        """How many such trials the living nodes hold at once."""
        needs = {"CPU": threads, **({"GPU": self.gpu_share} if device == "cuda" else {})}
        return sum(
            min(int(node["Resources"].get(kind, 0) / amount) for kind, amount in needs.items())
            for node in ray.nodes()
            if node["Alive"]
        )

    def check(
        self, specs: Iterable[Spec], datasets: dict[str, Dataset]
    ) -> Iterator[tuple[Spec, Check]]:
        def submit(stack: Stack) -> Any:
            return self._submit(_check, stack[0], datasets)

        return self._each(((spec,) for spec in specs), submit, lambda _: None)

    def run(
        self, stacks: Iterable[Stack], datasets: dict[str, Dataset], results: Results, bar: tqdm
    ) -> Iterator[tuple[Spec, Answer | Record]]:
        def submit(stack: Stack) -> Any:
            files = [checkpoints.in_file(results.checkpoint_path(s.trial_id)) for s in stack]
            saved = {spec: file.load() for spec, file in zip(stack, files, strict=True)}
            return self._submit(_train, stack[0], datasets, saved, self._post, files[0].seconds)

        def collect(running: list[Spec]) -> None:
            try:
                latest = dict(self._post.get_nowait_batch(self._post.size()))
            except Empty:  # its node was lost between the two calls; later checkpoints will come
                latest = {}
            for trial_id in latest.keys() & {spec.trial_id for spec in running}:
                checkpoints.in_file(results.checkpoint_path(trial_id)).save(latest[trial_id])
            bar.update(0)

        for spec, answer in self._each(stacks, submit, collect):
            if isinstance(answer, Outcome) and not self.alone:
                shared = dataclasses.replace(answer.record, shared_hardware=True)
                answer = answer._replace(record=shared)
            yield spec, answer

    def close(self) -> None:
        """Ray's processes end with the cluster."""

    def _submit(
        self, task: Callable[..., Any], spec: Spec, datasets: dict[str, Dataset], *rest: Any
    ) -> Any:
        if spec.data not in self._sent:
            # As bytes: Ray would hand the worker read-only arrays.
            self._sent[spec.data] = ray.put(pickle.dumps(datasets[spec.dataset]))
        gpus = self.gpu_share if spec.device == "cuda" else 0
        given = spec, self._sent[spec.data], pickled_code.pickles(spec), *rest
        return _remote(task, spec.threads, gpus).remote(*given)

    def _each(
        self,
        stacks: Iterable[Stack],
        submit: Callable[[Stack], Any],
        collect: Callable[[list[Spec]], None],
    ) -> Iterator[tuple[Spec, Any]]:
        """Each spec with its answer, or with the record of why there is none."""
        waiting, stalled = iter(stacks), False
        running: dict[Any, tuple[Stack, int]] = {}
        width = 1
        while True:
            while len(running) < width and (stack := next(waiting, None)):
                running[submit(stack)] = stack, 1
            if not running:
                return
            room = min(self.room(s[0].threads, s[0].device) for s, _ in running.values())
            if not room and not stalled:
                tqdm.write("No node has room for a trial: waiting for one to join", sys.stderr)
            # Some trials are queued ahead, so that no worker waits while the driver writes. Stacks
            # are not: each of their members holds a lock.
            ahead = (room + 1) * all(len(stack) == 1 for stack, _ in running.values())
            stalled, width = not room, self.limit or max(1, room + ahead)
            ready, _ = ray.wait(list(running), timeout=POLL_SECONDS)
            collect([spec for stack, _ in running.values() for spec in stack])
            for task in ready:
                stack, attempt = running.pop(task)
                try:
                    answers = ray.get(task)
                except RayError as error:
                    too_large = len(stack) > 1 and isinstance(error, OutOfMemoryError)
                    if not (too_large or isinstance(error, RayTaskError) or attempt == ATTEMPTS):
                        lost = "its worker was lost, so it runs again"
                        tqdm.write(f"{progress.named(stack)}: {lost}", sys.stderr)
                        running[submit(stack)] = stack, attempt + 1
                        continue
                    answers = [_in_place_of(stack, error)] * len(stack)
                yield from zip(stack, answers, strict=True)


def _in_place_of(stack: Stack, error: RayError) -> Record | Smaller:
    record = _failure(stack[0], error)
    if len(stack) == 1:
        return record
    too_large = isinstance(error, OutOfMemoryError)
    return Smaller.halved(len(stack)) if too_large else Smaller.singly(record.reason)


def _failure(spec: Spec, error: RayError) -> Record:
    if not isinstance(error, RayTaskError):
        kind = "out of memory" if isinstance(error, OutOfMemoryError) else type(error).__name__
        return trial.unfinished(spec, f"{kind}: its worker was lost {ATTEMPTS} times")
    if isinstance(error.cause, Mismatch):
        raise error.cause
    # Ray's own errors quote a traceback, whose last line is the cause.
    last = str(error.cause).strip().rpartition("\n")[2]
    return trial.unfinished(spec, f"{type(error.cause).__name__}: {last}")
