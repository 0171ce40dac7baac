"""Trial records, the source of truth: one JSON file each. docs/sweeps.md gives the format."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from suites.core import storage
from suites.core.identity import digest, lasting

FORMAT = 2
# The note of a trial whose layer has no S.
OUTSIDE = "outside the formalism"
UNVERIFIED = "not verified: it is no unified.Layer, so there is no S to check it against"
NO_ARC_FEATURES = "it ignores the edge features"


class Damaged(ValueError):
    """A stored file is not what was written."""


@dataclass(frozen=True)
class Record:
    """What one trial did. A metric that was not measured is absent; a curve's NaN is None.

    `settings` are those of the spec that took effect, with the layer's own defaults.
    """

    trial_id: str
    spec: dict[str, Any]
    status: Literal["ok", "failed", "diverged", "skipped"]
    reason: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float | None]] = field(default_factory=dict)
    equivalence: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    shared_hardware: bool = False
    started: float = 0.0
    ended: float = 0.0
    settings: dict[str, Any] = field(default_factory=dict)
    traceback: str = ""

    @property
    def captured(self) -> bool:
        """Whether `step_ms` is that of a CUDA graph."""
        if "captured" in self.environment:
            return self.environment["captured"] == "yes"
        # The first records of 0.1.0 don't say. It captured the built-in layers, and no others.
        spec, first = self.spec, self.environment.get("thetasx") == "0.1.0"
        ours = first and spec["implementation"] == "unified" and not spec["source"]
        return ours and spec["device"] == "cuda" and "step_ms" in self.metrics

    @property
    def checksum(self) -> str:
        """MLflow's run of this trial is replaced when this changes."""
        return digest(lasting(self))


@dataclass(frozen=True)
class Manifest:
    """What the last command asked for. `published` maps "dataset/model" to [figure, source].

    By data set, `trivial` has each trivial row's metrics on each split, and `shown` the metrics
    of its table, the ranking one first. `origins` says where the settings came from, by data set,
    recipe and model. `against` is the model that the others are tested against. `about` describes
    each data set, and `experiment` is MLflow's, if the user named it. `assessed` has what `assess`
    found of its layer apart from the trials.
    """

    suite: str
    command: str
    trials: list[str]
    published: dict[str, list[list[Any]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    tracking_uri: str = ""
    tuned: list[str] = field(default_factory=list)
    trivial: dict[str, dict[str, list[dict[str, float]]]] = field(default_factory=dict)
    shown: dict[str, list[str]] = field(default_factory=dict)
    tasks: dict[str, str] = field(default_factory=dict)
    origins: dict[str, dict[str, dict[str, str]]] = field(default_factory=dict)
    against: str = ""
    about: dict[str, str] = field(default_factory=dict)
    experiment: str = ""
    assessed: dict[str, Any] = field(default_factory=dict)

    def joined(self, other: Manifest) -> Manifest:
        """With the trials and data sets of the other too."""
        ours, theirs = vars(self), vars(other)
        lists = {key: ours[key] + theirs[key] for key in ours if isinstance(ours[key], list)}
        tables = {key: ours[key] | theirs[key] for key in ours if isinstance(ours[key], dict)}
        return dataclasses.replace(self, **lists, **tables)


def _write(path: Path, body: dict[str, Any]) -> None:
    sealed = {"format": FORMAT, "checksum": digest(body), **body}
    storage.write(path, json.dumps(sealed, allow_nan=False) + "\n")


def _read(path: Path) -> dict[str, Any]:
    try:
        body = dict(json.loads(path.read_bytes()))
        version, checksum = int(body.pop("format")), body.pop("checksum", None)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise Damaged(f"{path} is damaged: run the same command again to remake it") from error
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this thetasx reads up to {FORMAT}: upgrade it"
        )
    if checksum != digest(body):
        raise Damaged(f"{path} fails its checksum: run the same command again to remake it")
    return body


@dataclass(frozen=True)
class Results:
    """A results folder."""

    folder: Path

    def record_path(self, trial_id: str) -> Path:
        return self.folder / "records" / f"{trial_id}.json"

    def weights_path(self, trial_id: str) -> Path:
        return self.folder / "weights" / f"{trial_id}.pt"

    def predictions_path(self, trial_id: str) -> Path:
        return self.folder / "predictions" / f"{trial_id}.npz"

    def checkpoint_path(self, trial_id: str) -> Path:
        return self.folder / "checkpoints" / f"{trial_id}.pt"

    def lock(self, name: str) -> FileLock:
        """Held across processes, and let go when its holder dies."""
        return FileLock(self.folder / "locks" / name)

    def tidy(self) -> None:
        for folder in (self.folder, *self.folder.glob("*/")):
            storage.tidy(folder)

    def save(self, record: Record) -> None:
        _write(self.record_path(record.trial_id), dataclasses.asdict(record))

    def load(self, trial_id: str) -> Record | None:
        path = self.record_path(trial_id)
        try:
            record = Record(**_read(path))
        except FileNotFoundError:
            return None
        if record.trial_id != trial_id:
            raise Damaged(f"{path} holds another trial: run the same command again to remake it")
        return record

    def finished(self, start: str) -> Record:
        """The one trial whose id begins so, if it has a result."""
        matches = [one for one in self.require_some() if one.startswith(str(start))]
        if len(matches) != 1 or (record := self.load(matches[0])) is None:
            raise ValueError(
                f"{len(matches)} trials in {self.folder} begin with {start!r}: "
                "give an id from the trial_id column of results.csv"
            )
        if record.status != "ok":
            lack = f"trial {record.trial_id} is {record.status}, so it has no weights"
            raise ValueError(f"{lack}: {record.reason}")
        return record

    def require_some(self) -> list[str]:
        if not (every := self.trial_ids()):
            raise ValueError(f"{self.folder} holds no results: name a run's folder")
        return every

    def trial_ids(self) -> list[str]:
        """Of every record, whichever command asked for it."""
        return sorted(path.stem for path in self.folder.glob("records/[!.]*.json"))

    def save_manifest(self, manifest: Manifest) -> None:
        _write(self.folder / "manifest.json", dataclasses.asdict(manifest))

    def save_inspection(self, key: str, found: dict[str, Any]) -> None:
        _write(self.folder / "inspections" / f"{key}.json", found)

    def inspection(self, key: str) -> dict[str, Any] | None:
        try:
            return _read(self.folder / "inspections" / f"{key}.json")
        except (FileNotFoundError, Damaged):
            return None

    def manifest(self) -> Manifest:
        if not (path := self.folder / "manifest.json").exists():
            raise ValueError(f"{self.folder} holds no results: name a run's folder with --out")
        return Manifest(**_read(path))

    def asked(self) -> list[Record]:
        """The records of the last command's trials, as far as they have run."""
        return [record for trial in self.manifest().trials if (record := self.load(trial))]


def latest() -> Path:
    """The folder under runs/ that was written last."""
    manifests = list(Path("runs").glob("*/manifest.json"))
    if not manifests:
        raise ValueError("there are no results under runs/: name a run's folder with --out")
    return max(manifests, key=lambda path: path.stat().st_mtime).parent
