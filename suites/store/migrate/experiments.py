"""The experiment files of earlier releases, and the flags that read a trial's files."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from suites.store.records import Record
    from suites.store.results import Results

Plain = dict[str, Any]


def experiment(values: Plain, format_: int, path: Path) -> Plain:
    """Return the keys of an experiment file. Format 1 made one layer of every module."""
    if format_ == 1:
        values = {"whole": False} | values
    if not isinstance(values.get("data"), dict) or "literal" not in values["data"]:
        return values
    print(
        f"{path}: literal is left out, since files now have one reading. If yours read "
        "differently, the trials are trained again.",
        file=sys.stderr,
    )
    return values | {"data": request(values["data"])}


def request(flags: Plain) -> Plain:
    """Return the flags that read a user's files."""
    return {key: value for key, value in flags.items() if key != "literal"}


def origin(results: Results, record: Record) -> tuple[Plain, str]:
    """Return the flags that read a trial's files, and the folder of its public data.

    Format 1 kept those only in its experiment file, whose text stays in the command's manifest.
    """
    from suites.data.catalogue import DATASETS
    from suites.store import experiment_files

    manifests = [manifest for manifest in results.manifests() if manifest.config]
    # The last command stands in for one whose manifest format 1 had replaced.
    manifests.sort(key=lambda manifest: record.trial_id not in manifest.trials)
    if not (record.migrated_checksum and manifests):
        return {}, ""
    asked = experiment_files.from_toml(manifests[0].config, results.folder / "experiment.toml")[0]
    return {} if record.spec.dataset in DATASETS else asked.data, asked.data_dir
