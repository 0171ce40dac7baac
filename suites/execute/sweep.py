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
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from suites.config.spec import Spec
from suites.core import storage
from suites.data import origins
from suites.execute import progress, search
from suites.execute.executor import Stack
from suites.execute.reuse import StoredTrials
from suites.execute.runner import Local, Runner
from suites.models import pickled_code
from suites.plan import candidates
from suites.plan.dataset_plans import Selection
from suites.plan.planner import Plan
from suites.store import experiment_files, units
from suites.store.manifests import Manifest
from suites.store.records import Record
from suites.store.results import Damaged, Results
from suites.tasks import TASKS
from suites.train.stacked.run import Smaller
from suites.train.trial import Check, Outcome

WAIT_SECONDS = 0.5
# Each member holds a lock, which is an open file. A larger stack is no faster for each of them.
MAX_STACK = 128


def _network(spec: Spec) -> Spec:
    """What trials must share for one equivalence check to stand for them all."""
    architecture = spec.architecture().changed({"epochs": 1, "refit": False})
    return dataclasses.replace(architecture, split=0, draw=0, test=True)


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
        self.runner = runner or Local()
        self._checks: dict[Spec, Check] = {}
        self._smaller: dict[Spec, Smaller] = {}

    def run(self, command: str = "", tracking_uri: str = "", experiment: str = "") -> list[Record]:
        self.results.require_writable()
        self.results.tidy()
        with contextlib.closing(self.runner):
            specs, stored = self._selected(), StoredTrials(self.results, self.plan.datasets)
            # Before the manifest, so that a mismatch leaves the folder's last results as they were.
            self._check(spec for spec in specs if not stored.reusable(spec))
            trials = [stored.trial_id(spec) for spec in specs]
            self._keep_origins(specs)
            grouped = self._keep_units(specs, stored)
            self.manifest = self._manifest(trials, grouped, command, tracking_uri, experiment)
            with self.results.lock("manifest"):
                self.results.declare(self.manifest)
            records = self._complete(specs, stored, "training")
        # An edit to a user's layer in the meantime may have changed an id.
        self.manifest = dataclasses.replace(self.manifest, trials=[r.trial_id for r in records])
        return records

    def _selected(self) -> list[Spec]:
        """Return the plan's specs, with the settings that a search and tuning chose."""
        plan, specs = self.plan, self.plan.specs
        selections = [plan.selections.get(spec, Selection([], {})) for spec in specs]
        if plan.experiment.search:
            architectures = [selection.candidates for selection in selections]
            specs = search.selected(specs, architectures, self._study("search"))
        if count := plan.experiment.tune:
            settings = [
                candidates.for_tuning(spec, selection.tuned_keys, count)
                for spec, selection in zip(specs, selections, strict=True)
            ]
            specs = search.selected(specs, settings, self._study("tuning"))
        return specs

    def _study(self, name: str) -> Callable[[list[Spec]], list[Record]]:
        """It runs trials that score no test, and keeps their records in a folder of that name."""
        (results := Results(self.results.folder / name)).tidy()
        stored = StoredTrials(results, self.plan.datasets)
        return lambda specs: self._complete(specs, stored, name)

    def _manifest(
        self, trials: list[str], grouped: set[str], command: str, tracking_uri: str, experiment: str
    ) -> Manifest:
        plan, asked = self.plan, self.plan.experiment
        in_memory = not (asked.data or asked.datasets)
        return Manifest(
            suite=asked.suite,
            command=command,
            trials=trials,
            notes=plan.notes,
            datasets={
                name: dataclasses.replace(summary, grouped=name in grouped)
                for name, summary in plan.summaries.items()
            },
            searched=plan.searched,
            against=asked.against,
            tracking_uri=tracking_uri,
            experiment=experiment,
            directory=str(Path.cwd()) if command else "",
            config="" if in_memory else experiment_files.as_toml(asked),
        )

    def _keep_origins(self, specs: list[Spec]) -> None:
        """Store where the data is, and the code that was handed over, for `suites.load`."""
        asked, folder = self.plan.experiment, self.results.folder
        for fingerprint in {spec.data for spec in specs} if asked.data or asked.datasets else ():
            origins.record_source(folder / "data", fingerprint, asked.data, asked.data_dir)
        for spec in specs:
            pickled_code.save(folder / "code", spec)

    def _keep_units(self, specs: list[Spec], stored: StoredTrials) -> set[str]:
        """Store the units of the scored rows, under each fingerprint that their trials have.

        Return the names of the data sets that have units.
        """
        part = "test" if self.plan.experiment.test else "validation"
        grouped = set()
        for name, data in self.plan.datasets.items():
            fingerprints = collections.defaultdict(set)
            for spec in (spec for spec in specs if spec.dataset == name):
                record = stored.reusable(spec)
                fingerprints[spec.split].add(record.spec.data if record else spec.data)
            for split, scored in TASKS[data.task].units(data, list(fingerprints), part):
                for fingerprint in fingerprints[split]:
                    units.save(self.results.folder, fingerprint, part, split, scored)
                grouped.add(name)
        return grouped

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """After `run`. In the block the manifest is this sweep's, whatever else uses the folder."""
        with self.results.lock("manifest"):
            self.results.declare(self.manifest)
            yield

    def _check(self, specs: Iterable[Spec]) -> None:
        new = [one for one in dict.fromkeys(map(_network, specs)) if one not in self._checks]
        with progress.bar(len(new), "checking equivalence") as bar:
            for network, check in self.runner.check(new, self.plan.datasets):
                self._checks[network] = check
                bar.update()

    def _complete(self, specs: list[Spec], stored: StoredTrials, title: str) -> list[Record]:
        """Each trial is claimed with a lock, so that two runs on one folder share the work."""
        results, reusable = stored.results, {spec: stored.reusable(spec) for spec in specs}
        ids = {spec: stored.trial_id(spec) for spec in reusable}
        self._check(spec for spec, record in reusable.items() if not record)
        done: dict[Spec, Record] = {}
        locks: dict[Spec, FileLock] = {}

        def finish(spec: Spec, record: Record) -> None:
            done[spec] = record
            stored.add(record)
            if record.status != "failed":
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
                record = _load_or_set_aside(results, ids[spec])
                if record and stored.is_new(record):  # another run has just done it
                    finish(spec, record)
                elif isinstance(check := self._checks[_network(spec)], Record):
                    record = dataclasses.replace(check, spec=spec)
                    finish(spec, self._save(results, spec, ids[spec], record))
                else:
                    yield spec

        for spec, record in reusable.items():
            if record:
                finish(spec, record)
        reused = len(done)
        if reused and results is self.results:
            print(
                f"{reused} of {len(specs)} trials are already in {results.folder}", file=sys.stderr
            )
        try:
            with progress.bar(len(ids) - reused, title) as bar:
                while True:
                    stacks = self._stacks(spec for spec in ids if spec not in done)
                    ours, again = filter(None, (tuple(claimed(one)) for one in stacks)), False
                    for spec, answer in self.runner.run(ours, self.plan.datasets, results, bar):
                        if isinstance(answer, Smaller):
                            self._smaller[spec], again = answer, True
                            locks.pop(spec).release()
                        else:
                            finish(spec, self._save(results, spec, ids[spec], answer))
                        bar.update(len(done) - reused - bar.n)
                    if again:
                        continue
                    if len(done) == len(ids):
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
            groups[(spec.architecture(), most) if most > 1 else (spec, 1)].append(spec)
        for (_, most), alike in groups.items():
            count = math.ceil(len(alike) / most)
            cuts = [len(alike) * number // count for number in range(count + 1)]
            yield from (tuple(alike[start:end]) for start, end in itertools.pairwise(cuts))

    def _save(
        self, results: Results, spec: Spec, trial_id: str, answer: Outcome | Record
    ) -> Record:
        outcome = Outcome(answer) if isinstance(answer, Record) else answer
        record, checks = outcome.record, self._checks[_network(spec)]
        if spec in self._smaller and record.status in ("ok", "diverged"):
            record = dataclasses.replace(record, notes=[*record.notes, self._smaller[spec].note])
        if isinstance(checks, list) and checks:
            largest = max(max(one["float32"], one["float64"]) for one in checks)
            metrics = {**record.metrics, "equivalence_error": largest, "equivalence_passed": 1}
            record = dataclasses.replace(record, equivalence=checks, metrics=metrics)
        files = []
        if outcome.predictions:
            storage.write(results.predictions_path(trial_id), outcome.predictions)
            files.append("predictions")
        if outcome.weights:
            storage.write(results.weights_path(trial_id), outcome.weights)
            files.append("weights")
        record = dataclasses.replace(record, trial_id=trial_id, files=files)
        results.save(record)
        return record


def _load_or_set_aside(results: Results, trial_id: str) -> Record | None:
    """A damaged record counts as none. Only the holder of the trial's lock may move it."""
    try:
        return results.load(trial_id)
    except Damaged:
        path = results.record_path(trial_id)
        path.replace(path.with_suffix(".damaged"))
        tqdm.write(f"{path} was damaged: it is set aside, and the trial runs again", sys.stderr)
        return None
