"""The flags that several commands share. Most are made from the keys that `config` declares."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from suites import cli
from suites.config import assignments, experiments, requests
from suites.config.experiments import Experiment
from suites.config.fields import Key, flag_of
from suites.data import catalogue

Add = Callable[..., object]


def add_keys(add: Add, keys: Mapping[str, Key], section: str = "") -> None:
    """Add a flag for each key of this section. One that is not given is None."""
    for name, key in keys.items():
        if key.section != section or not key.help:
            continue
        values = key.values
        if values.parse is None:
            add(flag_of(name), action="store_true", default=None, help=key.help)
        else:
            parsing = {"type": values.parse, "choices": values.choices, "metavar": key.metavar}
            add(flag_of(name), **parsing, help=key.help)


def add_own_data(parser: argparse.ArgumentParser, title: str = "your own data") -> None:
    description = "A COLUMN is a name, in any letter case, or a position from 1."
    add_keys(parser.add_argument_group(title, description).add_argument, requests.KEYS)


def add_options(add: Add) -> None:
    """Add `--set`, for a command that takes only the options of layers."""
    help_text = "an option of the layer, as in tagcn.hops=2 or Mine.eps=0.1"
    add("--set", action="append", default=[], metavar="MODEL.OPTION=VALUE", help=help_text)


def add_places(add: Add, experiment: str) -> None:
    """Add the flags that say where a command trains and logs."""
    add_keys(add, experiments.KEYS, experiments.WHERE)
    add(
        "--tracking-uri",
        metavar="URI",
        help="the MLflow store (default: MLFLOW_TRACKING_URI, or OUT/mlflow.db)",
    )
    cli.add_experiment(add, experiment)
    add(
        "--no-tracking",
        action="store_true",
        help="don't import MLflow; sync can log the records later",
    )


def experiment(start: Experiment, options: argparse.Namespace) -> Experiment:
    """Change the experiment by the flags that were given, and then by those of --set."""
    values = {key: getattr(options, key, None) for key in (*experiments.KEYS, "epochs")}
    data_flags = {key: value for key, value in own_data(options).items() if key not in values}
    values["data"] = start.data | data_flags
    changes = {key: value for key, value in values.items() if value is not None}
    return with_settings(start.changed(changes), options)


def with_settings(start: Experiment, options: argparse.Namespace) -> Experiment:
    """Change the experiment by each `--set`, in order."""
    for text in options.set:
        start = start.changed(assignments.assignment(text))
    return start


def own_data(options: argparse.Namespace) -> dict[str, Any]:
    """Return the flags for a user's data that were given, as TOML holds them, with whole paths."""
    values = {key: getattr(options, key) for key in requests.KEYS}
    return {
        key: str(Path(value).expanduser().absolute()) if key in requests.FILES else value
        for key, value in values.items()
        if value is not None
    }


def checked(options: argparse.Namespace, datasets: Iterable[str] | None) -> dict[str, Any]:
    """Return `own_data`, once its files and these data sets are known to be there."""
    for name in datasets or ():
        catalogue.require(name, options.data_dir)
    data_flags = own_data(options)
    if data_flags:
        requests.checked(data_flags)
    return data_flags
