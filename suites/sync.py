"""Log a folder's records to MLflow. Those that are there already are left alone."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from suites import cli, records, tracking


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="the results (default: the latest under runs/)")
    add("--tracking-uri", metavar="URI", help="the MLflow store (default: the one the run named)")


def execute(options: argparse.Namespace) -> int:
    results = records.Results(options.out or records.latest())
    manifest = results.manifest()
    found = [record for trial in results.trial_ids() if (record := results.load(trial))]
    uri = tracking.chosen_uri(options.tracking_uri) or manifest.tracking_uri
    try:
        tracker = tracking.Tracker(uri, results.folder, manifest.suite)
        logged = sum(map(tracker.log, found))
    except Exception as error:
        raise tracking.refusal(uri or str(results.folder / "mlflow.db"), error) from error
    print(f"Logged {logged} of {len(found)} records to {tracking.shareable(tracker.uri)}.")
    return 0


if __name__ == "__main__":
    sys.exit(cli.command("sync"))
