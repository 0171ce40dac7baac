"""Logging records to MLflow, once each. MLflow is imported here, and only when it is used."""

from __future__ import annotations

import contextlib
import math
import os
import re
import sqlite3
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from filelock import FileLock

from suites.config.recipes import OPTION
from suites.core import storage
from suites.core.messages import first_line
from suites.store.records import Record
from suites.tracking import schema

# A server that is down must cost seconds, and nothing may call home. The user's own values win.
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # it logs a traceback for each error that it also raises
}
SQLITE = "sqlite:///"
CURVE_POINTS = 1000
# These fields of a spec are no parameters of its run.
UNLOGGED = ("settings", "options", "point", "source", "modules", "folder")
# Without this tag, MLflow's pages take an experiment for one of language models, and hide its runs.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
STATUS = {"ok": "FINISHED", "skipped": "FINISHED", "failed": "FAILED", "diverged": "FAILED"}


def chosen_uri(asked: str | None, recorded: str = "") -> str:
    """Return the store that the user named, now or for the `recorded` run. "" is the folder's."""
    uri = asked or os.environ.get("MLFLOW_TRACKING_URI") or recorded
    if not uri.startswith(SQLITE):
        return uri
    return SQLITE + str(Path(_escaped(Path.cwd()), uri.removeprefix(SQLITE)))


def _escaped(path: Path) -> str:
    """Escape the two signs that SQLAlchemy reads in a path as it would in any URL."""
    return str(path).replace("%", "%25").replace("?", "%3F")


def shareable(text: str) -> str:
    """Remove the user name and password of any URI in the text, for files and messages.

    >>> shareable("--tracking-uri=https://ada:secret@example.org/x")
    '--tracking-uri=https://example.org/x'
    >>> shareable("postgresql://ada:se/cr@et@db/x"), shareable("postgresql://db/x?password=a&b=c")
    ('postgresql://db/x', 'postgresql://db/x?b=c')
    """
    text = re.sub(r"(?<=://)([^/\s:]*:\S*|[^/\s]*)@", "", text)
    return re.sub(r"(?i)(?<=[?&])(password|pwd)=[^&\s]*&?", "", text)


class Tracker:
    """A client for one experiment in one store: the one of that `name`, or else the suite's."""

    def __init__(self, uri: str, folder: Path, suite: str, name: str = "") -> None:
        self.uri = uri or SQLITE + _escaped((folder / "mlflow.db").absolute())
        path = unquote(self.uri.removeprefix(SQLITE).partition("?")[0])
        self.file = Path(path) if self.uri.startswith(SQLITE) else None
        self.lock = FileLock(f"{self.file}.lock" if self.file else folder / "locks" / "mlflow")
        for key, value in DEFAULTS.items():
            os.environ.setdefault(key, value)
        from mlflow import MlflowClient

        with self.lock:
            if self.file and not self.file.exists():
                # MLflow builds a store in many steps, and can't open one that is half built.
                with storage.replacing(self.file) as partial:
                    _create(partial)
            elif self.file:
                schema.upgrade(self.file)
            if self.file and not uri:
                _move_artifacts(self.file)
            self.client: Any = MlflowClient(self.uri)
            self.experiment_id = self._experiment(name or f"thetasx/{suite}")

    def _experiment(self, name: str) -> str:
        """Return the experiment's id, after creating or restoring it if need be."""
        if experiment := self.client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":  # it keeps its name, and takes no runs
                self.client.restore_experiment(experiment.experiment_id)
                print(
                    f"MLflow's experiment {name!r} had been deleted, and is now restored with its "
                    "runs. To keep apart from those, name another with --experiment.",
                    file=sys.stderr,
                )
            return str(experiment.experiment_id)
        artifacts = _artifacts_uri(self.file) if self.file else None
        return str(self.client.create_experiment(name, artifacts, EXPERIMENT_TAGS))

    def runs(self, query: str) -> Iterator[Any]:
        page = self.client.search_runs([self.experiment_id], query)
        yield from page
        while page.token:
            page = self.client.search_runs([self.experiment_id], query, page_token=page.token)
            yield from page

    def current(self, query: str, holds: Callable[[Any], bool]) -> Any:
        """Return the matching run whose data still holds, if any, and delete the others."""
        run = None
        for old in list(self.runs(query)):
            if run is None and holds(old.data):
                run = old
            else:
                self.client.set_terminated(old.info.run_id, "KILLED")
                self.client.delete_run(old.info.run_id)
        return run

    def log(self, record: Record) -> bool:
        """Log a trial, and say whether there was anything to do. A run cut short is completed."""
        client, checksum = self.client, record.checksum
        with self.lock:
            query = f"tags.trial_id = '{record.trial_id}'"
            run = self.current(query, lambda data: data.tags.get("checksum") == checksum)
            if run and run.info.status != "RUNNING":
                return False
            tags = {"trial_id": record.trial_id, "checksum": checksum, "kind": "trial"}
            tags |= {"status": record.status, "reason": record.reason[:4000]}
            start = int(1e3 * record.started)
            run = run or client.create_run(self.experiment_id, start, tags, _run_name(record))
            client.log_batch(run.info.run_id, _metrics(record), _parameters(record))
            client.set_terminated(run.info.run_id, STATUS[record.status], int(1e3 * record.ended))
        return True


def _create(store: Path) -> None:
    """Make an empty store, and leave it closed, since Windows renames no open file."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(SQLITE + _escaped(store), _artifacts_uri(store)).engine.dispose()


def _artifacts_uri(store: Path) -> str:
    return (store.parent.resolve() / "mlartifacts").as_uri()


def _move_artifacts(store: Path) -> None:
    """Point the store at the artifacts beside it, in case its folder has been moved.

    MLflow keeps absolute paths, and has no call to change them.
    """
    here = _artifacts_uri(store)
    with contextlib.closing(sqlite3.connect(store, timeout=60)) as database, database:
        query = (
            "SELECT experiment_id, artifact_location FROM experiments "
            "WHERE artifact_location LIKE 'file:%/mlartifacts'"
        )
        for experiment_id, old in database.execute(query).fetchall():
            if old == here:
                continue
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                change = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                database.execute(f"{change} WHERE experiment_id = ?", (old, here, experiment_id))


def trial_name(record: Record, score: str = "") -> str:
    spec = record.spec
    words = [spec.model, score, spec.control, spec.dataset, spec.recipe_label]
    if spec.implementation != "unified":
        words.append(spec.implementation)
    return " · ".join([*filter(None, words), f"split {spec.split}", f"seed {spec.seed}"])


def _run_name(record: Record) -> str:
    """Name a run with its score, since MLflow's list shows no metric until a user adds one."""
    from suites.core import metrics

    part = "test" if record.spec.test else "validation"
    scored = metrics.present(record.metrics, part, record.spec.metric)
    if not scored:
        return trial_name(record)
    metric = scored[0]
    score = metric.scale * record.metrics[f"{part}_{metric.name}"]
    return trial_name(record, f"{score:#.4g}{metric.unit} {metric.title}")


def _metrics(record: Record) -> list[Any]:
    from mlflow.entities import Metric

    when = int(1e3 * record.ended)
    logged = [Metric(name, value, when, 0) for name, value in record.metrics.items()]
    for name, curve in record.curves.items():
        # A curve has a name of its own: its last point is not the kept weights' score.
        logged += [Metric(f"curve/{name}", value, when, epoch) for epoch, value in _thinned(curve)]
    return logged


def _thinned(curve: list[float | None]) -> list[tuple[int, float]]:
    """Return at most `CURVE_POINTS` epochs with their values, from the last one backwards."""
    points = [(epoch, value) for epoch, value in enumerate(curve, 1) if value is not None]
    stride = max(math.ceil(len(points) / CURVE_POINTS), 1)
    return points[::-stride]


def _parameters(record: Record) -> list[Any]:
    from mlflow.entities import Param

    spec = record.spec
    values = {key: value for key, value in spec.plain().items() if key not in UNLOGGED}
    values |= record.environment | {
        "recipe": spec.recipe_label,
        "description": record.network.description,
        "captured": "yes" if record.captured else "no",
        "stack": record.stack,
        "shared_hardware": record.shared_hardware,
    }
    # A model's option may have the name of one of the above.
    values |= {
        OPTION + key if key in values else key: value
        for key, value in (spec.point | record.settings).items()
    }
    return [Param(key, str(value)[:500]) for key, value in values.items() if value != ""]


def refusal(uri: str, error: Exception) -> ValueError:
    return ValueError(f"can't use the MLflow store {shareable(uri)}: {cause(error)}")


def cause(error: Exception) -> str:
    """Return one line that says what went wrong, without any password."""
    root = getattr(error.__cause__, "orig", error)  # SQLAlchemy wraps the database's own error
    return shareable(first_line(root))[:300] or type(error).__name__
