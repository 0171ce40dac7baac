"""Running a plan: choose the settings, check the networks, write the manifest, and train."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from suites.config.spec import Spec
from suites.data import origins
from suites.execute import search
from suites.execute.checks import EquivalenceChecks
from suites.execute.dispatch import Dispatch
from suites.execute.reuse import StoredTrials
from suites.execute.runner import Local, Runner
from suites.execute.stacking import Stacker
from suites.models import pickled_code
from suites.plan import candidates
from suites.plan.dataset_plans import Selection
from suites.plan.planner import Plan
from suites.store import experiment_files, units
from suites.store.manifests import Manifest
from suites.store.records import Record
from suites.store.results import Results
from suites.tasks import TASKS, preparation


class Sweep:
    """One plan on one results folder.

    `log` gets each record of the plan once it is on disk, also those of an earlier run.
    `parts` are all the plans of its command, in order, and that `started` at this time.
    """

    def __init__(
        self,
        plan: Plan,
        results: Results,
        log: Callable[[Record], None] = lambda record: None,
        runner: Runner | None = None,
        parts: Sequence[Plan] = (),
        started: float = 0.0,
    ) -> None:
        self.plan, self.results, self.log = plan, results, log
        self._parts, self._started = parts or [plan], started or time.time()
        self.runner = runner or Local()
        self._checks = EquivalenceChecks(self.runner, plan.datasets)
        self._stacker = Stacker(plan.experiment.stack, plan.datasets)

    def run(self, command: str = "", tracking_uri: str = "", experiment: str = "") -> list[Record]:
        """Return a record for each of the plan's specs. The arguments are for the manifest."""
        self.results.require_writable()
        self.results.tidy()
        with contextlib.closing(self.runner):
            specs = self._selected()
            stored = StoredTrials(self.results, self.plan.datasets)
            # Before the manifest, so that a mismatch leaves the folder's last results as they were.
            self._checks.run(spec for spec in specs if not stored.reusable(spec))
            trials = [stored.trial_id(spec) for spec in specs]
            self._store_origins(specs)
            grouped = self._store_units(specs, stored)
            self.manifest = self._manifest(trials, grouped, command, tracking_uri, experiment)
            with self.results.lock("manifest"):
                self.results.declare(self.manifest)
            records = self._train(specs, stored)
        # An edit to a user's layer in the meantime may have changed an id.
        trials = [record.trial_id for record in records]
        self.manifest = dataclasses.replace(self.manifest, trials=trials)
        return records

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """Hold the folder's manifest to that of `run`, whatever other command uses the folder."""
        with self.results.lock("manifest"):
            self.results.declare(self.manifest)
            yield

    def _train(self, specs: list[Spec], stored: StoredTrials) -> list[Record]:
        dispatch = Dispatch(specs, stored, self.runner, self._checks, self._stacker, self.log)
        if reused := dispatch.reuse():
            folder = self.results.folder
            print(f"{reused} of {len(specs)} trials are already in {folder}", file=sys.stderr)
        return dispatch.train("training")

    def _selected(self) -> list[Spec]:
        """Return the plan's specs, with the settings that a search and tuning chose."""
        plan, specs = self.plan, self.plan.specs
        selections = [plan.selections.get(spec, Selection([], {})) for spec in specs]
        architectures = [selection.candidates for selection in selections]
        if any(architectures):
            specs = search.selected(specs, architectures, self._trainer_for("search"))
        if count := plan.experiment.tune:
            settings = [
                candidates.for_tuning(spec, selection.tuned_keys, count)
                for spec, selection in zip(specs, selections, strict=True)
            ]
            specs = search.selected(specs, settings, self._trainer_for("tuning"))
        return specs

    def _trainer_for(self, name: str) -> search.Run:
        """Return what trains a search's trials, and keeps them in the subfolder of that name."""
        results = Results(self.results.folder / name)
        results.tidy()
        stored = StoredTrials(results, self.plan.datasets)

        def train(specs: list[Spec]) -> list[Record]:
            dispatch = Dispatch(specs, stored, self.runner, self._checks, self._stacker)
            dispatch.reuse()
            return dispatch.train(name)

        return train

    def _manifest(
        self, trials: list[str], grouped: set[str], command: str, tracking_uri: str, experiment: str
    ) -> Manifest:
        plan, experiments = self.plan, [part.experiment for part in self._parts]
        return Manifest(
            suite=plan.experiment.suite,
            command=command,
            trials=trials,
            notes=plan.notes,
            datasets={
                name: dataclasses.replace(summary, grouped=name in grouped)
                for name, summary in plan.summaries.items()
            },
            searched=plan.searched,
            against=plan.experiment.against,
            tracking_uri=tracking_uri,
            experiment=experiment,
            directory=str(Path.cwd()) if command else "",
            config="" if self._data_is_in_memory else experiment_files.as_toml(*experiments),
            started=self._started,
            part=[part is plan for part in self._parts].index(True),
            parts=len(self._parts),
        )

    @property
    def _data_is_in_memory(self) -> bool:
        return not (self.plan.experiment.data or self.plan.experiment.datasets)

    def _store_origins(self, specs: list[Spec]) -> None:
        """Store where the data is, and the code that was handed over, for `suites.load`."""
        experiment, folder = self.plan.experiment, self.results.folder
        if not self._data_is_in_memory:
            for fingerprint in {spec.data for spec in specs}:
                origins.record_source(
                    folder / "data", fingerprint, experiment.data, experiment.data_dir
                )
        for spec in specs:
            pickled_code.save(folder / "code", spec)

    def _store_units(self, specs: list[Spec], stored: StoredTrials) -> set[str]:
        """Store the units of the scored rows, under each fingerprint that their trials have.

        Return the problems that have units.
        """
        part = "test" if self.plan.experiment.test else "validation"
        alike = collections.defaultdict(list)
        for spec in specs:
            alike[spec.dataset, spec.settings.data.negatives].append(spec)
        grouped: set[str] = set()
        for (name, negatives), trials in alike.items():
            fingerprints = collections.defaultdict(set)
            for spec in trials:
                record = stored.reusable(spec)
                fingerprints[spec.split].add((record.spec if record else spec).scored_rows)
            data = preparation.with_negatives(self.plan.datasets[name], negatives)
            for split, scored in TASKS[data.task].units(data, list(fingerprints), part):
                for fingerprint in fingerprints[split]:
                    units.save(self.results.folder, fingerprint, part, split, scored)
                grouped.update(spec.problem for spec in trials)
        return grouped


def sweeps_of(plans: Sequence[Plan], results: Results, runner: Runner | None = None) -> list[Sweep]:
    """Return a sweep for each part of one command."""
    started = time.time()
    return [Sweep(plan, results, runner=runner, parts=plans, started=started) for plan in plans]
