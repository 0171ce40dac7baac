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
    """The latest result of this case on this kind of machine, unless its file is damaged."""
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
    """An entry's numbers by name, for a table row or a run."""
    names = ("error", "setup_ms", "first_ms", "peak_mib")
    found = {name: value for name in names if (value := getattr(entry, name)) is not None}
    for name in ("forward_ms", "train_ms"):
        parts = (f"{name}_q1", name, f"{name}_q3")
        found |= zip(parts, getattr(entry, name), strict=False)
    return found


def described(result: Result, entry: Entry) -> dict[str, Any]:
    """What was timed, and how."""
    case = result.case
    values = {"group": case.group, "model": case.model, "case": case.label}
    values |= {"contender": entry.contender, "shared_hardware": str(result.shared_hardware)}
    values |= {"backend": entry.backend, "captured": "yes" if entry.captured else "no"}
    return values | result.facts
