"""What the commands that train share: MLflow beside the sweep, the report and the last lines."""

from __future__ import annotations

import argparse
import collections
import shlex
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from suites.config import model_names
from suites.core.notes import Note
from suites.runtime import isolation
from suites.store.manifests import Manifest
from suites.store.records import Record
from suites.store.results import Results

if TYPE_CHECKING:
    from suites.execute.sweep import Sweep

MISMATCH = UNFINISHED = 1
LISTED_FAILURES = 10


def prepare(options: argparse.Namespace, models: Iterable[str]) -> None:
    """Do what needs no torch: refuse a wrong --out, and start the server for a user's layers."""
    if options.out:
        Results(options.out).require_writable()
    start_server_for(models)


def start_server_for(models: Iterable[str]) -> None:
    """Start the workers' server early if a model is a user's file, which is built in a worker."""
    if any(model_names.is_file(model_names.split(model)[1]) for model in models):
        isolation.prepare()


class Job:
    """One command's sweeps on one results folder. `suite` names its experiment in MLflow."""

    def __init__(
        self, command: str, options: argparse.Namespace, results: Results, suite: str
    ) -> None:
        from suites.tracking import stores
        from suites.tracking.safe_tracker import SafeTracker

        results.require_writable()
        results.folder.mkdir(parents=True, exist_ok=True)
        uri = stores.chosen_uri(options.tracking_uri)
        words = map(stores.shareable, options.words)
        self.command = shlex.join(["python", "-m", f"suites.{command}", *words])
        self.uri, self.experiment = stores.shareable(uri), options.experiment
        self.results, self._tracker = results, None
        self._records: list[Record] = []
        self._printed: set[Note] = set()
        if not options.no_tracking:
            self._tracker = SafeTracker(uri, results.folder, suite, options.experiment)

    def train(self, sweep: Sweep) -> Manifest:
        """Print the plan's notes, run its trials and log each. Return the sweep's manifest."""
        for note in sweep.plan.notes:
            if note not in self._printed:
                print(note, file=sys.stderr)
        self._printed.update(sweep.plan.notes)
        if self._tracker:
            sweep.log = self._tracker.log
        try:
            self._records += sweep.run(self.command, self.uri, self.experiment)
        except (KeyboardInterrupt, OSError):
            advice = f"Finished trials are kept in {self.results.folder}: the same command resumes."
            print(f"\n{advice}", file=sys.stderr)
            raise
        return sweep.manifest

    def report(self, sweep: Sweep, hint: str = "") -> int:
        """Write and print the report of the sweep's manifest, and return the exit status."""
        from suites.reporting import output
        from suites.reporting.report import Report

        folder, tracker = self.results.folder, self._tracker
        quoted = shlex.quote(str(folder))
        with sweep.reporting():
            report = Report(self.results)
            print(output.write(report))
            if tracker:
                tracker.summarise(report)
        print(f"\n{_summary(self._records)}")
        if hint:
            print(hint)
        print(f"Report: {folder / 'report.html'}")
        shown = set(report.manifest.trials)
        if any(not shown.issuperset(other.trials) for other in self.results.commands()):
            print(f"With the earlier commands: python -m suites.report --all --out {quoted}")
        next_command = "dashboard" if tracker and tracker.is_working else "sync"
        print(f"MLflow: python -m suites.{next_command} --out {quoted}")
        is_unfinished = any(record.status in ("failed", "diverged") for record in self._records)
        return UNFINISHED if is_unfinished else 0


def _summary(of_every_part: list[Record]) -> str:
    records = {record.trial_id: record for record in of_every_part}.values()
    counts = collections.Counter(record.status for record in records)
    causes = collections.Counter(
        f"{record.spec.model} on {record.spec.dataset}: {record.reason}"
        for record in records
        if record.status == "failed"
    )
    by_status = ", ".join(f"{count} {status}" for status, count in counts.items())
    lines = [f"Trials: {by_status or 'none'}."]
    lines += [f"  {count} failed, {cause}" for cause, count in causes.most_common(LISTED_FAILURES)]
    if causes:
        lines.append("  The same command tries the failed ones again; results.csv has each reason,")
        lines.append("  and each trial's file in records/ has its traceback.")
    return "\n".join(lines)
