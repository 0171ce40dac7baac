"""Log a folder's records to MLflow. Those that are there already are left alone."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from suites import cli
from suites.store.results import Results, latest
from suites.tracking import stores

if TYPE_CHECKING:
    from suites.tracking.summary import Logged


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="DIR", help="the same as --out")
    add("--out", type=Path, metavar="DIR", help="the results (default: the latest under runs/)")
    add("--tracking-uri", metavar="URI", help="the MLflow store (default: the one the run named)")
    cli.add_experiment(add, "the one the run named, or thetasx/SUITE")


def execute(options: argparse.Namespace) -> int:
    synced(options)
    return 0


def synced(options: argparse.Namespace) -> tuple[str, Logged]:
    """Log what the store lacks. Return its URI, and what it has of the sweep."""
    results = Results(options.folder or options.out or latest())
    manifest = results.manifest()
    records = list(filter(None, map(results.load, results.trial_ids())))
    from suites.reporting import output
    from suites.reporting.report import Report
    from suites.tracking import summary

    report = Report(results, joins_all=results.joined_mark.exists())
    if _report_is_stale(results):
        output.write(report, trusted=False)

    uri = stores.chosen_uri(options.tracking_uri, manifest.tracking_uri)
    try:
        name = options.experiment or manifest.experiment
        tracker = stores.Tracker(uri, results.folder, manifest.suite, name)
        logged = sum(map(tracker.log, tqdm(records, "logging", leave=False, disable=None)))
        logged_sweep = summary.log(tracker, report)
    except Exception as error:
        raise stores.refusal(uri or str(results.folder / "mlflow.db"), error) from error
    print(f"Logged {logged} of {len(records)} records to {stores.shareable(tracker.uri)}.")
    return tracker.uri, logged_sweep


def _report_is_stale(results: Results) -> bool:
    """Say whether the report is missing, or older than a record or the manifest.

    A sweep that was cut short has no report, or has that of the command before it. A report without
    a summary also lacks the figures that the links show.
    """
    report = results.folder / "report.html"
    if not (report.exists() and (results.folder / "summary.csv").exists()):
        return True
    sources = [results.folder / "manifest.json", *map(results.record_path, results.trial_ids())]
    written = report.stat().st_mtime
    return any(source.exists() and source.stat().st_mtime > written for source in sources)


if __name__ == "__main__":
    sys.exit(cli.command("sync"))
