"""The speed benchmark in MLflow: a run for each timing, and one with the page and the plots."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from suites.tracking.stores import Tracker


class Timing(NamedTuple):
    name: str
    status: str
    reason: str
    parameters: dict[str, Any]
    figures: dict[str, float]


def log(
    uri: str, folder: Path, timings: Iterable[Timing], files: Iterable[Path], experiment_name: str
) -> None:
    tracker = Tracker(uri, folder, "speed", experiment_name)
    from mlflow.entities import Metric, Param

    client, experiment = tracker.client, tracker.experiment_id
    for name, status, reason, parameters, figures in timings:
        tags = {"kind": "speed", "status": status, "reason": reason}
        run = client.create_run(experiment, tags=tags, run_name=name).info
        metrics = [Metric(key, value, run.start_time, 0) for key, value in figures.items()]
        params = [Param(key, str(value)) for key, value in parameters.items()]
        client.log_batch(run.run_id, metrics, params)
        client.set_terminated(run.run_id, "FINISHED" if status == "ok" else "FAILED")
    run = client.create_run(experiment, tags={"kind": "summary"}, run_name="speed summary").info
    for path in filter(Path.exists, files):
        client.log_artifact(run.run_id, str(path))
    client.set_terminated(run.run_id)
