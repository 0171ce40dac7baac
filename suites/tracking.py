"""Logging records to MLflow, once each. MLflow is imported here, and only when it is used."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from suites import storage
from suites.records import Record

# A server that is down must cost seconds, and nothing may call home. The user's own values win.
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
}
SQLITE = "sqlite:///"
CURVE_POINTS = 1000
STATUS = {"ok": "FINISHED", "skipped": "FINISHED", "failed": "FAILED", "diverged": "FAILED"}


def chosen_uri(given: str | None) -> str:
    """The store that the user named, or "" for the results folder's own."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI", "")
    return f"{SQLITE}{Path(uri[len(SQLITE) :]).absolute()}" if uri.startswith(SQLITE) else uri


def shareable(uri: str) -> str:
    """The URI without a user name and password, for files and messages."""
    credentials, at, _ = urlsplit(uri).netloc.rpartition("@")
    return uri.replace(credentials + at, "", 1)


class Tracker:
    """One suite's experiment in one store."""

    def __init__(self, uri: str, folder: Path, suite: str) -> None:
        self.uri = uri or f"{SQLITE}{(folder / 'mlflow.db').absolute()}"
        self.file = Path(self.uri.removeprefix(SQLITE)) if self.uri.startswith(SQLITE) else None
        self.lock = FileLock(f"{self.file}.lock" if self.file else folder / "locks" / "mlflow")
        self.suite = suite
        for name, value in DEFAULTS.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        with self.lock:
            if self.file and not self.file.exists():
                # MLflow builds a store in many steps, and can't open one that is half built.
                with storage.replacing(self.file) as partial:
                    MlflowClient(f"{SQLITE}{partial}").search_experiments()
            self.client: Any = MlflowClient(self.uri)
            self.experiment_id = self._experiment(f"thetasx/{suite}")

    def _experiment(self, name: str) -> str:
        if found := self.client.get_experiment_by_name(name):
            return str(found.experiment_id)
        artifacts = (self.file.parent / "mlartifacts").as_uri() if self.file else None
        return str(self.client.create_experiment(name, artifacts))

    def log(self, record: Record) -> bool:
        """Whether there was anything to do. A run that was cut short is completed."""
        client, checksum = self.client, record.checksum
        with self.lock:
            run = None
            for old in client.search_runs(
                [self.experiment_id], f"tags.trial_id = '{record.trial_id}'"
            ):
                if old.data.tags.get("checksum") == checksum and run is None:
                    run = old
                else:  # the trial has since run again
                    client.set_terminated(old.info.run_id, "KILLED")
                    client.delete_run(old.info.run_id)
            if run and run.info.status != "RUNNING":
                return False
            tags = {"trial_id": record.trial_id, "checksum": checksum, "kind": "trial"}
            tags |= {"status": record.status, "reason": record.reason[:4000]}
            start = int(1e3 * record.started)
            run = run or client.create_run(self.experiment_id, start, tags, run_name(record))
            client.log_batch(run.info.run_id, *_entries(record))
            client.set_terminated(run.info.run_id, STATUS[record.status], int(1e3 * record.ended))
        return True


def run_name(record: Record) -> str:
    spec = record.spec
    words = [spec["model"], spec["control"], spec["dataset"], spec["recipe"]]
    words += [spec["implementation"].replace("unified", ""), f"split {spec['split']}"]
    return " · ".join([*filter(None, words), f"seed {spec['seed']}"])


def _entries(record: Record) -> tuple[list[Any], list[Any]]:
    from mlflow.entities import Metric, Param

    when = int(1e3 * record.ended)
    metrics = [Metric(name, value, when, 0) for name, value in record.metrics.items()]
    for name, curve in record.curves.items():
        # A curve has a name of its own: its last point is not the kept weights' score.
        points = [(epoch, value) for epoch, value in enumerate(curve, 1) if value is not None]
        points = points[:: -1 - (len(points) - 1) // CURVE_POINTS] if points else []
        metrics += [Metric(f"curve/{name}", value, when, epoch) for epoch, value in points]
    values = {key: value for key, value in record.spec.items() if key not in ("settings", "source")}
    values |= record.spec["settings"] | record.environment
    values["shared_hardware"] = record.shared_hardware
    return metrics, [Param(key, str(value)[:500]) for key, value in values.items() if value != ""]


class Patient:
    """A tracker for a sweep. When its store fails, it says so once and the work goes on."""

    def __init__(self, uri: str, folder: Path, suite: str) -> None:
        self.folder = folder
        self.tracker: Tracker | None = None
        try:
            self.tracker = Tracker(uri, folder, suite)
        except ModuleNotFoundError as error:
            raise ValueError(f"{error}: pip install mlflow, or pass --no-tracking") from error
        except Exception as error:
            if not uri.startswith("http"):
                raise refusal(uri or str(folder / "mlflow.db"), error) from error
            self._give_up(error)

    def log(self, record: Record) -> None:
        try:
            if self.tracker:
                self.tracker.log(record)
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self.tracker = None
        print(
            f"MLflow can't be reached ({type(error).__name__}). The records are safe; to log them "
            f"later: python -m suites.sync --out {self.folder}",
            file=sys.stderr,
        )


def refusal(uri: str, error: Exception) -> ValueError:
    cause = str(error).strip().partition("\n")[0].replace(uri, shareable(uri))
    return ValueError(f"can't use the MLflow store {shareable(uri)}: {cause[:300]}")
