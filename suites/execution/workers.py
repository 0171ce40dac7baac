"""Checks and trials as Ray tasks. A worker touches no results folder: all goes through Ray."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from tqdm import tqdm

from suites import VERSION
from suites.core.records import Record, Results
from suites.core.spec import Spec
from suites.data.dataset import Dataset
from suites.models import held
from suites.trials import checkpoints, trial
from suites.trials.equivalence import Mismatch
from suites.trials.trial import Check, Outcome

ATTEMPTS = 3
POLL_SECONDS = 0.5


# A worker's latest data set, kept between tasks with the operators that its graph has built.
_latest: dict[str, Dataset] = {}


def _data(spec: Spec, pickled: bytes, objects: dict[str, bytes]) -> Dataset:
    held.receive(objects)
    if spec.version != VERSION:
        raise ValueError(f"the worker has thetasx {VERSION}, and the driver {spec.version}")
    if spec.data not in _latest:
        _latest.clear()
        _latest[spec.data] = pickle.loads(pickled)
    return _latest[spec.data]


def _check(spec: Spec, data: bytes, objects: dict[str, bytes]) -> Check:
    return trial.check(spec, _data(spec, data, objects))


def _train(
    spec: Spec, data: bytes, objects: dict[str, bytes], saved: bytes, post: Queue, seconds: float
) -> Outcome:
    def send(content: bytes) -> None:
        # Not `post.put`, which waits: Ray lends a waiting task's CPUs to another.
        post.actor.put.remote((spec.trial_id, content))  # type: ignore[attr-defined]

    checkpoint = checkpoints.Checkpoint(lambda: saved, send, seconds)
    return trial.run_trial(spec, _data(spec, data, objects), checkpoint)


@functools.cache
def _remote(task: Callable[..., Any], cpus: int, gpus: float) -> Any:
    # The driver does the retrying, since only it has the latest checkpoint.
    return ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=0)(task)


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
        return self._each(specs, lambda spec: self._submit(_check, spec, datasets), lambda _: None)

    def run(
        self, specs: Iterable[Spec], datasets: dict[str, Dataset], results: Results, bar: tqdm
    ) -> Iterator[tuple[Spec, Outcome | Record]]:
        def submit(spec: Spec) -> Any:
            file = checkpoints.in_file(results.checkpoint_path(spec.trial_id))
            return self._submit(_train, spec, datasets, file.load(), self._post, file.seconds)

        def collect(running: list[Spec]) -> None:
            try:
                latest = dict(self._post.get_nowait_batch(self._post.size()))
            except Empty:  # its node was lost between the two calls; later checkpoints will come
                latest = {}
            for trial_id in latest.keys() & {spec.trial_id for spec in running}:
                checkpoints.in_file(results.checkpoint_path(trial_id)).save(latest[trial_id])
            bar.update(0)

        for spec, answer in self._each(specs, submit, collect):
            if isinstance(answer, Outcome) and not self.alone:
                shared = dataclasses.replace(answer.record, shared_hardware=True)
                answer = answer._replace(record=shared)
            yield spec, answer

    def _submit(
        self, task: Callable[..., Any], spec: Spec, datasets: dict[str, Dataset], *rest: Any
    ) -> Any:
        if spec.data not in self._sent:
            # As bytes: Ray would hand the worker read-only arrays.
            self._sent[spec.data] = ray.put(pickle.dumps(datasets[spec.dataset]))
        gpus = self.gpu_share if spec.device == "cuda" else 0
        given = spec, self._sent[spec.data], held.pickles(spec), *rest
        return _remote(task, spec.threads, gpus).remote(*given)

    def _each(
        self,
        specs: Iterable[Spec],
        submit: Callable[[Spec], Any],
        collect: Callable[[list[Spec]], None],
    ) -> Iterator[tuple[Spec, Any]]:
        """Each spec with its task's answer, or with the record of why there is none."""
        waiting, stalled = iter(specs), False
        running: dict[Any, tuple[Spec, int]] = {}
        width = 1
        while True:
            for spec in itertools.islice(waiting, max(0, width - len(running))):
                running[submit(spec)] = spec, 1
            if not running:
                return
            room = min(self.room(spec.threads, spec.device) for spec, _ in running.values())
            if not room and not stalled:
                tqdm.write("No node has room for a trial: waiting for one to join", sys.stderr)
            # Some are queued ahead, so that no worker waits while the driver writes.
            stalled, width = not room, self.limit or 2 * room + 1
            ready, _ = ray.wait(list(running), timeout=POLL_SECONDS)
            collect([spec for spec, _ in running.values()])
            for task in ready:
                spec, attempt = running.pop(task)
                try:
                    answer = ray.get(task)
                except RayError as error:
                    if isinstance(error, RayTaskError) or attempt == ATTEMPTS:
                        answer = _failure(spec, error)
                    else:
                        name = f"{spec.dataset} {spec.model} seed {spec.seed}"
                        tqdm.write(f"{name}: its worker was lost, so it runs again", sys.stderr)
                        running[submit(spec)] = spec, attempt + 1
                        continue
                yield spec, answer


def _failure(spec: Spec, error: RayError) -> Record:
    if not isinstance(error, RayTaskError):
        kind = "out of memory" if isinstance(error, OutOfMemoryError) else type(error).__name__
        return trial.unfinished(spec, f"{kind}: its worker was lost {ATTEMPTS} times")
    if isinstance(error.cause, Mismatch):
        raise error.cause
    # Ray's own errors quote a traceback, whose last line is the cause.
    last = str(error.cause).strip().rpartition("\n")[2]
    return trial.unfinished(spec, f"{type(error.cause).__name__}: {last}")
