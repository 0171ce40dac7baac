"""The heterophilous graphs collected by Platonov et al. (2023), with their ten splits."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from suites.data import counts, files
from suites.data.dataset import Dataset
from suites.data.io import load as user_files

URL = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"


def load(name: str, data_dir: Path | None) -> Dataset:
    (path,) = files.fetch({f"heterophilous/{name}.npz": f"{URL}/{name}.npz"}, data_dir)
    return user_files.files({"graph": path})


def unpinned(name: str, data_dir: Path | None) -> Dataset:
    """Load one whose hash we don't have. Its file's name has underscores."""
    file = f"{name.replace('-', '_')}.npz"
    (path,) = files.fetch({f"heterophilous/{file}": f"{URL}/{file}"}, data_dir, files.is_whole_zip)
    return counts.noted(replace(user_files.files({"graph": path}), name=name))
