"""Bringing trials to their records: each is reused, trained here, or left to another run.

A trial is claimed with a lock before it trains, so that two runs on one folder share the work.
"""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from filelock import FileLock, Timeout
from tqdm import tqdm

from suites.config.spec import Spec
from suites.core import storage
from suites.execute import progress
from suites.execute.checks import EquivalenceChecks
from suites.execute.reuse import StoredTrials
from suites.execute.runner import Runner
from suites.execute.stacking import Stack, Stacker
from suites.store.records import Record
from suites.store.results import Damaged, Results
from suites.train.stacked.run import Smaller
from suites.train.trial import Outcome

WAIT_SECONDS = 0.5


class Dispatch:
    """Some trials on their way to the folder of `stored`.

    `log` gets each record once it is on disk, also those that were there before.
    """

    def __init__(
        self,
        specs: Sequence[Spec],
        stored: StoredTrials,
        runner: Runner,
        checks: EquivalenceChecks,
        stacker: Stacker,
        log: Callable[[Record], None] = lambda record: None,
    ) -> None:
        self._specs, self._stored, self._results = specs, stored, stored.results
        self._runner, self._checks, self._stacker, self._log = runner, checks, stacker, log
        self._reusable = {spec: stored.reusable(spec) for spec in specs}
        self._ids = {spec: stored.trial_id(spec) for spec in self._reusable}
        # Finished trials count too, so that a resumed run has the stacks of an unbroken one.
        self._planned = stacker.stacks(self._ids)
        self._records: dict[Spec, Record] = {}
        self._locks: dict[Spec, FileLock] = {}

    def reuse(self) -> int:
        """Take the stored records that stand for these trials, and return how many there are."""
        for spec, record in self._reusable.items():
            if record:
                self._finish(spec, record)
        return len(self._records)

    def train(self, title: str) -> list[Record]:
        """Check and train the other trials. Return the record of every spec, in their order."""
        pending = self._pending()
        self._checks.run(pending)
        try:
            with progress.bar(len(pending), title) as bar:
                while self._pending():
                    needs_smaller_stacks = self._train_unclaimed(bar)
                    if self._pending() and not needs_smaller_stacks:
                        bar.set_postfix_str("waiting for another run on this folder", refresh=False)
                        self._show_progress(bar)
                        time.sleep(WAIT_SECONDS)
        finally:
            for lock in self._locks.values():
                lock.release()
        return [self._records[spec] for spec in self._specs]

    def _pending(self) -> list[Spec]:
        return [spec for spec in self._ids if spec not in self._records]

    def _show_progress(self, bar: tqdm) -> None:
        left = len(self._ids) - len(self._records)
        bar.update(bar.total - left - bar.n)

    def _train_unclaimed(self, bar: tqdm) -> bool:
        """Train what no other run holds. Say whether some trials came back for a smaller stack."""
        needs_smaller_stacks = False
        stacks = self._claimed_stacks(self._planned)
        for spec, answer in self._runner.run(stacks, self._stored.datasets, self._results, bar):
            if isinstance(answer, Smaller):
                self._stacker.shrink(spec, answer)
                self._locks.pop(spec).release()
                needs_smaller_stacks = True
            else:
                self._finish(spec, self._save(spec, answer))
            self._show_progress(bar)
        return needs_smaller_stacks

    def _claimed_stacks(self, planned: Iterable[Stack]) -> Iterator[Stack]:
        """Yield the stacks to train. Each is claimed only when the runner has room for it."""
        for whole in planned:
            open_specs = [
                spec for spec in whole if not (spec in self._records or spec in self._locks)
            ]
            for stack in self._stacker.as_shrunk(open_specs):
                if claimed := self._claimed_members(stack):
                    yield claimed
                    # If they have come back, they go next, while a worker still has their code.
                    yield from self._claimed_stacks([claimed])

    def _claimed_members(self, stack: Stack) -> Stack:
        """Claim members up to one that another run holds, since that run is claiming the rest."""
        claimed = []
        with contextlib.suppress(Timeout):
            for spec in stack:
                if self._claim(spec):
                    claimed.append(spec)
        return tuple(claimed)

    def _claim(self, spec: Spec) -> bool:
        """Take the trial's lock or raise `Timeout`, and say whether we are now to train it."""
        lock = self._results.lock(spec.trial_id)
        lock.acquire(timeout=0)
        self._locks[spec] = lock
        record = _load_or_set_aside(self._results, self._ids[spec])
        if record and self._stored.is_new(record):  # another run has just done it
            self._finish(spec, record)
            return False
        if failure := self._checks.failure(spec):
            self._finish(spec, self._save(spec, Outcome(failure)))
            return False
        return True

    def _save(self, spec: Spec, outcome: Outcome) -> Record:
        """Write the trial's files, and then its record."""
        results, trial_id, files = self._results, self._ids[spec], []
        if outcome.predictions:
            storage.write(results.predictions_path(trial_id), outcome.predictions)
            files.append("predictions")
        if outcome.weights:
            storage.write(results.weights_path(trial_id), outcome.weights)
            files.append("weights")
        record = dataclasses.replace(outcome.record, trial_id=trial_id, files=files)
        record = self._checks.added_to(self._stacker.noted_in(record, spec), spec)
        results.save(record)
        return record

    def _finish(self, spec: Spec, record: Record) -> None:
        self._records[spec] = record
        self._stored.add(record)
        if record.status != "failed":
            self._results.checkpoint_path(spec.trial_id).unlink(missing_ok=True)
        self._log(record)
        # The lock goes last, or a failure could be logged over another run's later success.
        if lock := self._locks.pop(spec, None):
            lock.release()


def _load_or_set_aside(results: Results, trial_id: str) -> Record | None:
    """Load a record, where a damaged one counts as none. Only the lock's holder may move it."""
    try:
        return results.load(trial_id)
    except Damaged:
        path = results.record_path(trial_id)
        path.replace(path.with_suffix(".damaged"))
        tqdm.write(f"{path} was damaged: it is set aside, and the trial runs again", sys.stderr)
        return None
