"""Trial records, the source of truth: one JSON file each. docs/sweeps.md gives the format."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from suites.core import storage
from suites.core.identity import digest
from suites.store import migrate, ownership

FORMAT = 3
# The note of a trial whose layer has no S.
OUTSIDE = "outside the formalism"
UNVERIFIED = "not verified: it is no unified.Layer, so there is no S to check it against"
NO_ARC_FEATURES = "it ignores the edge features"
# What a command writes beside its records, under names that a user's own files may have.
REPORTS = ("report.html", "results.csv", "summary.csv", "paper.tex", "tables.tex", "tables.md")


class Damaged(ValueError):
    """A stored file is not what was written."""


@dataclass(frozen=True)
class Record:
    """What one trial did. A metric that was not measured is absent; a curve's NaN is None.

    `settings` are those of the spec that took effect, with the layer's own defaults. `files` names
    what was stored with it: "weights" and "predictions". `dependencies` are what a user's layer
    loaded and read, as `dependencies.observed` gives them.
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
    files: list[str] = field(default_factory=list)
    dependencies: dict[str, Any] = field(default_factory=dict)
    # Set by `migrate`, and never stored.
    migrated_checksum: str = ""

    @property
    def captured(self) -> bool:
        """Whether `step_ms` is that of a CUDA graph."""
        return self.environment.get("captured") == "yes"

    @property
    def checksum(self) -> str:
        """MLflow's run of this trial is replaced when this changes."""
        return self.migrated_checksum or digest(self.plain())

    def plain(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "migrated_checksum"}


@dataclass(frozen=True)
class Manifest:
    """What a command asked for. `published` maps "dataset/model" to [figure, source].

    By data set, `trivial` has each trivial row's metrics on each split, and `shown` the metrics
    of its table, the ranking one first. `origins` says where the settings came from, by data set,
    recipe and model. `against` is the model that the others are tested against. `about` describes
    each data set, and `experiment` is MLflow's, if the user named it. `assessed` has what `assess`
    found of its layer apart from the trials. `command` ran in the folder `directory`, and `config`
    is the text of an experiment file that does the same, if one can.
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
    directory: str = ""
    config: str = ""
    # The data sets whose scored rows are grouped in units, which are stored in units/.
    grouped: list[str] = field(default_factory=list)

    @property
    def rerun_line(self) -> str:
        """The command, as a shell can run it from any folder."""
        if not self.directory:
            return self.command
        return f"cd {shlex.quote(self.directory)} && {self.command}"

    def joined(self, other: Manifest) -> Manifest:
        """With the trials and data sets of the other too."""
        ours, theirs = vars(self), vars(other)
        lists = {key: ours[key] + theirs[key] for key in ours if isinstance(ours[key], list)}
        tables = {key: ours[key] | theirs[key] for key in ours if isinstance(ours[key], dict)}
        return dataclasses.replace(self, **lists, **tables)


def _write(path: Path, body: dict[str, Any]) -> None:
    sealed = {"format": FORMAT, "checksum": digest(body), **body}
    storage.write(path, json.dumps(sealed, allow_nan=False) + "\n")


def _read(path: Path) -> tuple[dict[str, Any], int]:
    """Return the body of a sealed file, and its format."""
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
    return body, version


def _is_sealed(path: Path) -> bool:
    """Say whether `_write` made this file, even if it has been damaged since."""
    return path.is_file() and bool(re.match(rb'\{"format": \d+, "checksum"', path.read_bytes()))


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

    def write(self, name: str, content: str | bytes) -> None:
        """Write a table, a page or a picture, unless that would replace a file of the user's."""
        ownership.write(self.folder, self.folder / name, content)

    def require_writable(self) -> None:
        """Refuse a folder in which a command would replace files of the user's."""
        paths = [self.folder / name for name in (*REPORTS, "experiment.toml")]
        manifest = self.folder / "manifest.json"
        if manifest.exists() and not _is_sealed(manifest):
            paths.append(manifest)
        ownership.require(self.folder, paths)

    def tidy(self) -> None:
        for folder in (self.folder, *self.folder.glob("*/")):
            storage.tidy(folder)

    def save(self, record: Record) -> None:
        _write(self.record_path(record.trial_id), record.plain())

    def load(self, trial_id: str) -> Record | None:
        path = self.record_path(trial_id)
        try:
            record = Record(**migrate.record(*_read(path)))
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

    def records(self) -> Iterator[Record]:
        """Yield every record that is not damaged, whichever command asked for it."""
        for trial_id in self.trial_ids():
            with contextlib.suppress(Damaged):
                if record := self.load(trial_id):
                    yield record

    def save_manifest(self, manifest: Manifest) -> None:
        """Make it the folder's last. It and the one that it replaces stay in `manifests/`."""
        last = self.folder / "manifest.json"
        with contextlib.suppress(FileNotFoundError, Damaged):
            if not self._manifest_path(replaced := self.read_manifest(last)).exists():
                _write(self._manifest_path(replaced), dataclasses.asdict(replaced))
        for path in (self._manifest_path(manifest), last):
            _write(path, dataclasses.asdict(manifest))

    def declare(self, manifest: Manifest) -> None:
        """Make it the folder's last command, with its `experiment.toml` if a file can rerun it."""
        self.save_manifest(manifest)
        if manifest.config:
            self.write("experiment.toml", manifest.config)
        elif ownership.is_ours(self.folder, path := self.folder / "experiment.toml"):
            path.unlink()  # it is of an earlier command, whose manifest has its text

    def _manifest_path(self, manifest: Manifest) -> Path:
        key = digest([manifest.command, manifest.trials])[:12]
        return self.folder / "manifests" / f"{key}.json"

    def read_manifest(self, path: Path) -> Manifest:
        return Manifest(**migrate.manifest(*_read(path), self.folder))

    def manifests(self) -> Iterator[Manifest]:
        """Yield the manifest of each command that was run here, the latest first."""
        kept = sorted(self.folder.glob("manifests/[!.]*.json"), key=_modified, reverse=True)
        for path in (self.folder / "manifest.json", *kept):
            with contextlib.suppress(FileNotFoundError, Damaged):
                yield self.read_manifest(path)

    def save_inspection(self, key: str, found: dict[str, Any]) -> None:
        _write(self.folder / "inspections" / f"{key}.json", found)

    def inspection(self, key: str) -> dict[str, Any] | None:
        try:
            return _read(self.folder / "inspections" / f"{key}.json")[0]
        except (FileNotFoundError, Damaged):
            return None

    def manifest(self) -> Manifest:
        """Return the last command's. If every manifest is lost, the records stand for one."""
        if (path := self.folder / "manifest.json").exists():
            return self.read_manifest(path)
        if kept := next(self.manifests(), None):
            return kept
        if not (records := list(self.records())):
            raise ValueError(f"{self.folder} holds no results: name a run's folder with --out")
        note = "The manifest is lost, so each row has the trials of its latest settings."
        return Manifest("recovered", "", _latest_trials(records), notes=[note])

    def asked(self) -> list[Record]:
        """The records of the last command's trials, as far as they have run."""
        return [record for trial in self.manifest().trials if (record := self.load(trial))]


def _latest_trials(records: list[Record]) -> list[str]:
    """Return the ids of the trials that can share each row with its newest one."""
    newest_of_row: dict[str, str] = {}
    newest_of_split: dict[tuple[str, int], str] = {}
    chosen: dict[tuple[str, int, int], Record] = {}
    for record in sorted(records, key=lambda record: -record.ended):
        spec = record.spec
        names = ("dataset", "model", "recipe", "control", "implementation", "test")
        row = digest([spec[name] for name in names])
        # A search gives each split its own settings, but never other data, code or epochs.
        shared = digest([spec["data"], spec["source"], spec["modules"], spec["settings"]["epochs"]])
        settings = digest([spec["settings"], spec["options"]])
        if newest_of_row.setdefault(row, shared) != shared:
            continue
        if newest_of_split.setdefault((row, spec["split"]), settings) == settings:
            chosen.setdefault((row, spec["split"], spec["seed"]), record)
    return [record.trial_id for record in reversed(chosen.values())]


def _modified(path: Path) -> float:
    return path.stat().st_mtime


def latest() -> Path:
    """Return the folder under runs/ that was written last."""
    written = [*Path("runs").glob("*/manifest.json"), *Path("runs").glob("*/records")]
    if not written:
        raise ValueError("there are no results under runs/: name a run's folder with --out")
    return max(written, key=_modified).parent
