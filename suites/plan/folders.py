"""The results folder of a command that names none. It is named after the data."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from suites.config.experiments import Experiment
from suites.core.identity import digest
from suites.data import catalogue
from suites.store import experiment_files

RUNS = Path("runs")
LONGEST_NAME = 80


def data_name(experiment: Experiment, datasets: list[str]) -> str:
    """Return the name of the suite if all of its data sets are used, and else their own names."""
    whole_suite = set(datasets) == set(catalogue.suites().get(experiment.suite, ()))
    name = experiment.suite if whole_suite else "-".join(datasets)
    return f"{name}-links" if experiment.task == "link" else name


def default(name: str, experiment: Experiment) -> Path:
    """Return runs/NAME or, if that holds results of other data, the folder of `hashed`."""
    plain, with_hash = RUNS / _safe(name), hashed(name, experiment)
    with contextlib.suppress(ValueError):  # it has no experiment yet
        if _data(experiment_files.read(plain / "experiment.toml")[0]) != _data(experiment):
            return with_hash
    return with_hash if with_hash.exists() else plain


def hashed(name: str, experiment: Experiment) -> Path:
    """Return runs/NAME-HASH, which differs for two data files that have the same name."""
    return RUNS / f"{_safe(name)}-{digest(_data(experiment))[:6]}"


def _safe(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[:LONGEST_NAME].strip(".-") or "data"


def _data(experiment: Experiment) -> list[object]:
    """Return the parts of an experiment that say which data it uses."""
    return [experiment.data, sorted(experiment.datasets), experiment.task == "link"]
