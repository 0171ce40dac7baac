"""The driver: checks equivalence, runs what is not yet recorded, and writes each record."""

from __future__ import annotations

import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from suites import progress, storage, tuning
from suites.data.dataset import Dataset
from suites.planning import Plan
from suites.records import Damaged, Manifest, Record, Results
from suites.trials import trial
from suites.trials.equivalence import Mismatch
from suites.trials.spec import Spec
from suites.trials.trial import Outcome

# Runs the specs that it draws from the iterator, and yields each with its outcome, in any order.
Runner = Callable[
    [Iterator[Spec], dict[str, Dataset], Results, tqdm], Iterator[tuple[Spec, Outcome]]
]


def in_process(
    specs: Iterator[Spec], datasets: dict[str, Dataset], results: Results, bar: tqdm
) -> Iterator[tuple[Spec, Outcome]]:
    for spec in specs:
        checkpoint, follow = results.checkpoint_path(spec.trial_id), progress.follow(bar, spec)
        yield spec, trial.run_trial(spec, datasets[spec.dataset], checkpoint, follow)


def _network(spec: Spec) -> Spec:
    """What trials must share for one equivalence check to stand for them all."""
    training = {"rate": 1, "weight_decay": 0, "dropout": 0, "epochs": 1, "refit": False}
    settings = spec.settings.changed(training)
    return dataclasses.replace(spec, settings=settings, recipe="", split=0, seed=0, test=True)


class Sweep:
    """`log` gets each record of the plan once it is on disk, also those of an earlier run."""

    def __init__(
        self,
        plan: Plan,
        results: Results,
        log: Callable[[Record], None] = lambda record: None,
        runner: Runner = in_process,
    ) -> None:
        self.plan, self.results, self.log, self.runner = plan, results, log, runner
        self._checks: dict[Spec, list[dict[str, Any]] | Exception] = {}

    def run(self, command: str = "", tracking_uri: str = "") -> list[Record]:
        plan, specs = self.plan, self.plan.specs
        if plan.experiment.tune:
            studies = Results(self.results.folder / "tuning")
            specs = tuning.tuned(
                specs, plan.experiment.tune, lambda some: self._complete(some, studies, "tuning")
            )
        self._check([spec for spec in specs if not _finished(self.results, spec)])
        storage.write(self.results.folder / "experiment.toml", plan.experiment.toml())
        trials = [spec.trial_id for spec in specs]
        self.results.save_manifest(
            Manifest(
                plan.experiment.suite, command, trials, plan.published, plan.notes, tracking_uri
            )
        )
        return self._complete(specs, self.results, "training")

    def _check(self, specs: list[Spec]) -> None:
        new = [one for one in dict.fromkeys(map(_network, specs)) if one not in self._checks]
        with progress.bar(len(new), "checking equivalence") as bar:
            for network in new:
                try:
                    self._checks[network] = trial.check(
                        network, self.plan.datasets[network.dataset]
                    )
                except Mismatch as error:
                    raise Mismatch(f"{network.model} on {network.dataset}: {error}") from error
                except Exception as error:
                    self._checks[network] = error.with_traceback(None)
                bar.update()

    def _complete(self, specs: list[Spec], results: Results, title: str) -> list[Record]:
        """Each trial is claimed with a lock, so that two runs on one folder share the work."""
        done = {spec: record for spec in specs if (record := _finished(results, spec))}
        self._check([spec for spec in specs if spec not in done])
        locks: dict[Spec, FileLock] = {}

        def finish(spec: Spec, record: Record) -> None:
            done[spec] = record
            if lock := locks.pop(spec, None):
                lock.release()
            if results is self.results:
                self.log(record)

        def claimed() -> Iterator[Spec]:
            for spec in (spec for spec in specs if spec not in done):
                try:
                    lock = FileLock(results.folder / "locks" / spec.trial_id, blocking=False)
                    lock.acquire()
                except Timeout:
                    continue
                locks[spec] = lock
                if record := _finished(results, spec):
                    finish(spec, record)
                elif isinstance(error := self._checks[_network(spec)], Exception):
                    finish(spec, self._save(results, spec, Outcome(trial.unfinished(spec, error))))
                else:
                    yield spec

        for spec, record in list(done.items()):
            finish(spec, record)
        kept = len(done)
        if kept and results is self.results:
            print(f"{kept} of {len(specs)} trials are already in {results.folder}", file=sys.stderr)
        try:
            with progress.bar(len(set(specs)) - kept, title) as bar:
                while True:
                    for spec, outcome in self.runner(claimed(), self.plan.datasets, results, bar):
                        finish(spec, self._save(results, spec, outcome))
                        bar.update(len(done) - kept - bar.n)
                    if all(spec in done for spec in specs):
                        return [done[spec] for spec in specs]
                    time.sleep(0.5)  # another run holds the rest
        finally:
            for lock in locks.values():
                lock.release()

    def _save(self, results: Results, spec: Spec, outcome: Outcome) -> Record:
        record, checks = outcome.record, self._checks[_network(spec)]
        if isinstance(checks, list) and checks:
            largest = max(max(one["float32"], one["float64"]) for one in checks)
            metrics = {**record.metrics, "equivalence_error": largest, "equivalence_passed": 1}
            record = dataclasses.replace(record, equivalence=checks, metrics=metrics)
        if outcome.weights:
            storage.write(results.weights_path(spec.trial_id), outcome.weights)
        results.save(record)
        if record.status != "failed":
            results.checkpoint_path(spec.trial_id).unlink(missing_ok=True)
        return record


def _finished(results: Results, spec: Spec) -> Record | None:
    """A failed trial is tried again, since the cause may have gone, and so is a damaged one."""
    try:
        record = results.load(spec.trial_id)
    except Damaged:
        path = results.record_path(spec.trial_id)
        path.replace(path.with_suffix(".damaged"))
        tqdm.write(f"{path} was damaged: it is set aside, and the trial runs again", sys.stderr)
        return None
    return record if record and record.status != "failed" else None
