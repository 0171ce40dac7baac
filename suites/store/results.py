"""A results folder, and reading and writing the records and manifests in it."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from suites.core import storage
from suites.core.identity import digest
from suites.core.notes import Note
from suites.store import migrate, ownership
from suites.store.manifests import Manifest
from suites.store.records import Record

FORMAT = 3
PAPER_TABLES = ("main", "skills", "ablations", "controls", "costs", "data", "settings-1")
# What a command writes beside its records, under names that a user's own files may have.
REPORTS = (
    "report.html",
    "results.csv",
    "summary.csv",
    "paper.tex",
    "tables.tex",
    "tables.md",
    "section.tex",
    "section.bib",
    *(f"tables/{name}.tex" for name in PAPER_TABLES),
)


class Damaged(ValueError):
    """A stored file is not what was written."""


def _write(path: Path, body: dict[str, Any]) -> None:
    """Write a sealed file, which begins with its format and the checksum of its body."""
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
    """The files of a results folder, by trial and by command."""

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
        """Return a lock that holds across processes, and is let go when its holder dies."""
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
            record = Record.from_plain(migrate.record(*_read(path)))
        except FileNotFoundError:
            return None
        if record.trial_id != trial_id:
            raise Damaged(f"{path} holds another trial: run the same command again to remake it")
        return record

    def finished(self, start: str) -> Record:
        """Return the one trial whose id begins so, if it has a result."""
        matches = [
            trial_id for trial_id in self.require_trials() if trial_id.startswith(str(start))
        ]
        record = self.load(matches[0]) if len(matches) == 1 else None
        if record is None:
            raise ValueError(
                f"{len(matches)} trials in {self.folder} begin with {start!r}: "
                "give an id from the trial_id column of results.csv"
            )
        if record.status != "ok":
            raise ValueError(
                f"trial {record.trial_id} is {record.status}, so it has no weights: {record.reason}"
            )
        return record

    def require_trials(self) -> list[str]:
        """Return the ids of the trials, and refuse a folder that has none."""
        trial_ids = self.trial_ids()
        if not trial_ids:
            raise ValueError(f"{self.folder} holds no results: name a run's folder")
        return trial_ids

    def trial_ids(self) -> list[str]:
        """Return the id of every record, whichever command asked for it."""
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
            replaced = self.read_manifest(last)
            if not self._manifest_path(replaced).exists():
                _write(self._manifest_path(replaced), replaced.plain())
        for path in (self._manifest_path(manifest), last):
            _write(path, manifest.plain())

    def declare(self, manifest: Manifest) -> None:
        """Make it the folder's last command, with its `experiment.toml` if a file can rerun it."""
        self.save_manifest(manifest)
        path = self.folder / "experiment.toml"
        if manifest.config:
            self.write(path.name, manifest.config)
        elif ownership.is_ours(self.folder, path):
            path.unlink()  # it is of an earlier command, whose manifest has its text

    def _manifest_path(self, manifest: Manifest) -> Path:
        key = digest([manifest.command, manifest.trials])[:12]
        return self.folder / "manifests" / f"{key}.json"

    def read_manifest(self, path: Path) -> Manifest:
        return Manifest.from_plain(migrate.manifest(*_read(path), self.folder))

    def manifests(self) -> Iterator[Manifest]:
        """Yield the manifest of each command that was run here, the latest first."""
        earlier = sorted(self.folder.glob("manifests/[!.]*.json"), key=_modified, reverse=True)
        for path in (self.folder / "manifest.json", *earlier):
            with contextlib.suppress(FileNotFoundError, Damaged):
                yield self.read_manifest(path)

    def save_inspection(self, key: str, inspection: dict[str, Any]) -> None:
        _write(self.folder / "inspections" / f"{key}.json", inspection)

    def inspection(self, key: str) -> dict[str, Any] | None:
        try:
            return _read(self.folder / "inspections" / f"{key}.json")[0]
        except (FileNotFoundError, Damaged):
            return None

    def manifest(self) -> Manifest:
        """Return the last command's manifest. If all are lost, the records stand for one."""
        path = self.folder / "manifest.json"
        if path.exists():
            return self.read_manifest(path)
        if earlier := next(self.manifests(), None):
            return earlier
        records = list(self.records())
        if not records:
            raise ValueError(f"{self.folder} holds no results: name a run's folder with --out")
        text = "The manifest is lost, so each row has the trials of its latest settings."
        return Manifest("recovered", "", _latest_trials(records), [Note("lost_manifest", text)])

    def asked(self) -> list[Record]:
        """Return the records of the last command's trials, as far as they have run."""
        return [record for part in self.last_command() for record in self.records_of(part)]

    def records_of(self, manifest: Manifest) -> list[Record]:
        return list(filter(None, map(self.load, manifest.trials)))

    def commands(self) -> list[Manifest]:
        """Return each manifest once, the latest first."""
        manifests = [self.manifest(), *self.manifests()]
        return list({self._manifest_path(manifest): manifest for manifest in manifests}.values())

    def last_command(self) -> list[Manifest]:
        """Return the manifests of the last command's parts, as far as they have begun."""
        last = self.manifest()
        parts = self.commands() if last.parts > 1 else [last]
        return sorted((part for part in parts if part.started == last.started), key=_part)

    @property
    def joined_mark(self) -> Path:
        """This file exists while the folder's report is of all its commands."""
        return self.folder / "manifests" / "joined"


def _latest_trials(records: list[Record]) -> list[str]:
    """Return the ids of the trials that can share each row with its newest one."""
    newest_of_row: dict[str, str] = {}
    newest_of_split: dict[tuple[str, int], str] = {}
    chosen: dict[tuple[str, int, int], Record] = {}
    for record in sorted(records, key=lambda record: -record.ended):
        spec = record.spec
        names = [spec.dataset, spec.model, spec.recipe_label, spec.control, spec.implementation]
        row = digest([*names, spec.test])
        # A search gives each split its own settings, but never other data, code or epochs.
        shared = digest([spec.data, spec.source, spec.modules, spec.settings.training.epochs])
        settings = digest([spec.settings.flat(), spec.options])
        if newest_of_row.setdefault(row, shared) != shared:
            continue
        if newest_of_split.setdefault((row, spec.split), settings) == settings:
            chosen.setdefault((row, spec.split, spec.seed), record)
    return [record.trial_id for record in reversed(chosen.values())]


def _part(manifest: Manifest) -> int:
    return manifest.part


def _modified(path: Path) -> float:
    return path.stat().st_mtime


def latest() -> Path:
    """Return the folder under runs/ that was written last."""
    written = [*Path("runs").glob("*/manifest.json"), *Path("runs").glob("*/records")]
    if not written:
        raise ValueError("there are no results under runs/: name a run's folder with --out")
    return max(written, key=_modified).parent
