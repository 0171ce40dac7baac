"""The driver: checks equivalence, runs what is not yet recorded, and writes each record."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator

from filelock import FileLock, Timeout
from tqdm import tqdm

from suites.core import storage
from suites.core.recipes import TUNED
from suites.core.records import Damaged, Manifest, Record, Results
from suites.core.spec import Spec
from suites.data import kept
from suites.execution import progress, search, tuning
from suites.execution.runner import InProcess, Runner, Stack
from suites.models import held
from suites.planning import experiments
from suites.planning.planner import Plan
from suites.planning.specs import named
from suites.trials.stacked.admission import kin
from suites.trials.stacked.run import Smaller
from suites.trials.trial import Check, Outcome

WAIT_SECONDS = 0.5
# Each member holds a lock, which is an open file. A larger stack is no faster for each of them.
MAX_STACK = 128


def _network(spec: Spec) -> Spec:
    """What trials must share for one equivalence check to stand for them all."""
    training = {"rate": 1, "weight_decay": 0, "dropout": 0, "epochs": 1, "refit": False}
    settings = spec.settings.changed(training)
    return dataclasses.replace(
        spec, settings=settings, recipe="", split=0, seed=0, draw=0, test=True
    )


class Sweep:
    """`log` gets each record of the plan once it is on disk, also those of an earlier run."""

    def __init__(
        self,
        plan: Plan,
        results: Results,
        log: Callable[[Record], None] = lambda record: None,
        runner: Runner | None = None,
    ) -> None:
        self.plan, self.results, self.log = plan, results, log
        self.runner = runner or InProcess()
        self._checks: dict[Spec, Check] = {}
        self._smaller: dict[Spec, Smaller] = {}

    def run(self, command: str = "", tracking_uri: str = "", experiment: str = "") -> list[Record]:
        plan, specs = self.plan, self.plan.specs
        self.results.tidy()
        if plan.candidates:
            specs = search.searched(specs, plan.candidates, self._study("search"))
        if plan.experiment.tune:
            specs = tuning.tuned(specs, plan.experiment.tune, self._study("tuning"))
        # Before the manifest, so that a mismatch leaves the folder's last results as they were.
        self._check(spec for spec in specs if not _settled(_stored(self.results, spec)))
        trials = [spec.trial_id for spec in specs]
        asked = plan.experiment
        tuned = list(dict.fromkeys([*map(named, plan.searched), *TUNED * bool(asked.tune)]))
        self.manifest = Manifest(
            asked.suite, command, trials, plan.published, plan.notes, tracking_uri, tuned,
            plan.trivial, plan.shown, {name: data.task for name, data in plan.datasets.items()},
            plan.origins, asked.against, plan.about, experiment,
        )  # fmt: skip
        for fingerprint in {spec.data for spec in specs} if asked.data or asked.datasets else ():
            kept.point(self.results.folder / "data", fingerprint, asked.data, asked.data_dir)
        for spec in specs:
            held.save(self.results.folder / "code", spec)
        with self.results.lock("manifest"):
            self._declare()
        return self._complete(specs, self.results, "training")

    def _study(self, name: str) -> Callable[[list[Spec]], list[Record]]:
        """It runs trials that score no test, and keeps their records in a folder of that name."""
        (results := Results(self.results.folder / name)).tidy()
        return lambda specs: self._complete(specs, results, name)

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """After `run`. In the block the manifest is this sweep's, whatever else uses the folder."""
        with self.results.lock("manifest"):
            self._declare()
            yield

    def _declare(self) -> None:
        experiments.write(self.results.folder / "experiment.toml", self.plan.experiment)
        self.results.save_manifest(self.manifest)

    def _check(self, specs: Iterable[Spec]) -> None:
        new = [one for one in dict.fromkeys(map(_network, specs)) if one not in self._checks]
        with progress.bar(len(new), "checking equivalence") as bar:
            for network, check in self.runner.check(new, self.plan.datasets):
                self._checks[network] = check
                bar.update()

    def _complete(self, specs: list[Spec], results: Results, title: str) -> list[Record]:
        """Each trial is claimed with a lock, so that two runs on one folder share the work."""
        before = {spec: _stored(results, spec) for spec in specs}
        self._check(spec for spec, record in before.items() if not _settled(record))
        done: dict[Spec, Record] = {}
        locks: dict[Spec, FileLock] = {}

        def finish(spec: Spec, record: Record) -> None:
            done[spec] = record
            if _settled(record):
                results.checkpoint_path(spec.trial_id).unlink(missing_ok=True)
            if results is self.results:
                self.log(record)
            # Only now, or a failure could be logged over another run's later success.
            if lock := locks.pop(spec, None):
                lock.release()

        def claimed(stack: Stack) -> Iterator[Spec]:
            for spec in stack:
                try:
                    (lock := results.lock(spec.trial_id)).acquire(timeout=0)
                except Timeout:
                    continue
                locks[spec] = lock
                record = _stored(results, spec, set_aside=True)
                if record and record != before[spec]:  # another run has just done it
                    finish(spec, record)
                elif isinstance(check := self._checks[_network(spec)], Record):
                    record = dataclasses.replace(check, trial_id=spec.trial_id, spec=spec.plain())
                    finish(spec, self._save(results, spec, record))
                else:
                    yield spec

        for spec, record in before.items():
            if record and _settled(record):
                finish(spec, record)
        reused = len(done)
        if reused and results is self.results:
            print(
                f"{reused} of {len(specs)} trials are already in {results.folder}", file=sys.stderr
            )
        try:
            with progress.bar(len(before) - reused, title) as bar:
                while True:
                    stacks = self._stacks(spec for spec in before if spec not in done)
                    ours, again = filter(None, (tuple(claimed(one)) for one in stacks)), False
                    for spec, answer in self.runner.run(ours, self.plan.datasets, results, bar):
                        if isinstance(answer, Smaller):
                            self._smaller[spec], again = answer, True
                            locks.pop(spec).release()
                        else:
                            finish(spec, self._save(results, spec, answer))
                        bar.update(len(done) - reused - bar.n)
                    if again:
                        continue
                    if len(done) == len(before):
                        return [done[spec] for spec in specs]
                    bar.set_postfix_str("waiting for another run on this folder", refresh=False)
                    bar.update(len(done) - reused - bar.n)
                    time.sleep(WAIT_SECONDS)
        finally:
            for lock in locks.values():
                lock.release()

    def _stacks(self, specs: Iterable[Spec]) -> Iterator[Stack]:
        """As few as `--stack` allows, and of about one size."""
        asked, groups = min(self.plan.experiment.stack, MAX_STACK), collections.defaultdict(list)
        for spec in specs:
            most = self._smaller[spec].size if spec in self._smaller else asked
            groups[(kin(spec), most) if most > 1 else (spec, 1)].append(spec)
        for (_, most), alike in groups.items():
            count = math.ceil(len(alike) / most)
            cuts = [len(alike) * number // count for number in range(count + 1)]
            yield from (tuple(alike[start:end]) for start, end in itertools.pairwise(cuts))

    def _save(self, results: Results, spec: Spec, answer: Outcome | Record) -> Record:
        outcome = Outcome(answer) if isinstance(answer, Record) else answer
        record, checks = outcome.record, self._checks[_network(spec)]
        if spec in self._smaller and record.status in ("ok", "diverged"):
            record = dataclasses.replace(record, notes=[*record.notes, self._smaller[spec].note])
        if isinstance(checks, list) and checks:
            largest = max(max(one["float32"], one["float64"]) for one in checks)
            metrics = {**record.metrics, "equivalence_error": largest, "equivalence_passed": 1}
            record = dataclasses.replace(record, equivalence=checks, metrics=metrics)
        if outcome.weights:
            storage.write(results.weights_path(spec.trial_id), outcome.weights)
        if outcome.predictions:
            storage.write(results.predictions_path(spec.trial_id), outcome.predictions)
        results.save(record)
        return record


def _settled(record: Record | None) -> bool:
    """A failed trial is tried again, since the cause may have gone."""
    return record is not None and record.status != "failed"


def _stored(results: Results, spec: Spec, set_aside: bool = False) -> Record | None:
    """A damaged record counts as none. Only the holder of the trial's lock may move it."""
    try:
        return results.load(spec.trial_id)
    except Damaged:
        if set_aside:
            path = results.record_path(spec.trial_id)
            path.replace(path.with_suffix(".damaged"))
            tqdm.write(f"{path} was damaged: it is set aside, and the trial runs again", sys.stderr)
        return None
