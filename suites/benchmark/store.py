"""The benchmark's results on disk, one file for each case, and in MLflow."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

from suites import storage, tracking
from suites.benchmark.cases import Case
from suites.benchmark.contenders import OURS
from suites.benchmark.race import Entry, Result
from suites.identity import digest

FORMAT = 1
# A result is shown beside another only if these were the same for both.
COMPARABLE = ("thetasx", "cpu", "gpu", "device", "threads", "torch", "torch-geometric")


def _path(folder: Path, case: Case, setting: dict[str, Any]) -> Path:
    key = digest([dataclasses.asdict(case), [setting.get(name) for name in COMPARABLE]])
    return folder / "cases" / f"{key[:16]}.json"


def save(folder: Path, result: Result, setting: dict[str, Any]) -> None:
    plain = {"format": FORMAT, "setting": setting, **dataclasses.asdict(result)}
    storage.write(_path(folder, result.case, setting), json.dumps(plain, indent=1))


def load(folder: Path, case: Case, setting: dict[str, Any]) -> Result | None:
    """The latest result of this case on this kind of machine, unless its file is damaged."""
    path = _path(folder, case, setting)
    try:
        plain = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if plain["format"] > FORMAT:
        raise ValueError(f"{path} has format {plain['format']}, newer than {FORMAT}: upgrade")
    # An entry that doesn't say is from 0.1.0, which captured our own steps alone.
    replayed = OURS if case.dataset and setting["device"] == "cuda" else None
    entries = [Entry(**{"captured": e["contender"] == replayed} | e) for e in plain["entries"]]
    return Result(case, entries, plain["facts"], plain["shared_hardware"])


def figures(entry: Entry) -> dict[str, float]:
    """An entry's numbers by name, for a table row or a run."""
    names = ("error", "setup_ms", "first_ms", "peak_mib")
    found = {name: value for name in names if (value := getattr(entry, name)) is not None}
    for name in ("forward_ms", "train_ms"):
        parts = (f"{name}_q1", name, f"{name}_q3")
        found |= zip(parts, getattr(entry, name), strict=False)
    return found


def log(uri: str, folder: Path, results: list[Result], setting: dict[str, Any]) -> None:
    """A run for each contender of each case, and one that holds the page and the plots."""
    tracker = tracking.Tracker(uri, folder, "speed")
    from mlflow.entities import Metric, Param

    client, experiment = tracker.client, tracker.experiment_id
    for result in results:
        case = result.case
        for entry in result.entries:
            tags = {"kind": "speed", "status": entry.status, "reason": entry.reason}
            name = f"{case.name} · {entry.contender}"
            run = client.create_run(experiment, tags=tags, run_name=name).info
            values = {"group": case.group, "model": case.model, "case": case.label}
            values |= {"contender": entry.contender, "shared_hardware": str(result.shared_hardware)}
            values |= {"backend": entry.backend, "captured": "yes" if entry.captured else "no"}
            params = [Param(k, str(v)) for k, v in (values | result.facts | setting).items()]
            metrics = [Metric(k, v, run.start_time, 0) for k, v in figures(entry).items()]
            client.log_batch(run.run_id, metrics, params)
            client.set_terminated(run.run_id, "FINISHED" if entry.status == "ok" else "FAILED")
    run = client.create_run(experiment, tags={"kind": "summary"}, run_name="speed summary").info
    for name in ("README.md", "results.csv", "arcs.png", "terms.png"):
        if (folder / name).exists():
            client.log_artifact(run.run_id, str(folder / name))
    client.set_terminated(run.run_id)
