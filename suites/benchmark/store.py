"""The benchmark's results on disk, one file for each case."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

from suites.benchmark.cases import Case
from suites.benchmark.results import Entry, Result
from suites.core import storage
from suites.core.identity import digest

FORMAT = 2
# A result is shown beside another only if these were the same for both.
COMPARABLE = ("thetasx", "cpu", "gpu", "device", "threads", "torch", "torch-geometric")


def _path(folder: Path, case: Case, setting: dict[str, Any]) -> Path:
    key = digest([dataclasses.asdict(case), [setting.get(name) for name in COMPARABLE]])
    return folder / "cases" / f"{key[:16]}.json"


def save(folder: Path, result: Result, setting: dict[str, Any]) -> None:
    plain = {"format": FORMAT, "setting": setting, **dataclasses.asdict(result)}
    storage.write(_path(folder, result.case, setting), json.dumps(plain, indent=1))


def load(folder: Path, case: Case, setting: dict[str, Any]) -> Result | None:
    """Return the case's latest result on this kind of machine, or None if no sound file has it."""
    path = _path(folder, case, setting)
    try:
        plain = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    if plain["format"] > FORMAT:
        raise ValueError(f"{path} has format {plain['format']}, newer than {FORMAT}: upgrade")
    entries = [Entry(**entry) for entry in plain["entries"]]
    return Result(case, entries, plain["facts"], plain["shared_hardware"])


def figures(entry: Entry) -> dict[str, float]:
    """Return an entry's numbers by name, for a row of results.csv or a run in MLflow."""
    numbers = {name: getattr(entry, name) for name in ("error", "setup_ms", "first_ms", "peak_mib")}
    for name in ("forward_ms", "train_ms"):
        numbers |= zip((f"{name}_q1", name, f"{name}_q3"), getattr(entry, name), strict=False)
    return {name: value for name, value in numbers.items() if value is not None}


def described(result: Result, entry: Entry) -> dict[str, Any]:
    """Return what was timed and how, as the parameters of a run in MLflow."""
    return {
        "group": result.case.group,
        "model": result.case.model,
        "case": result.case.label,
        "contender": entry.contender,
        "shared_hardware": str(result.shared_hardware),
        "backend": entry.backend,
        "captured": "yes" if entry.captured else "no",
        **result.facts,
    }
