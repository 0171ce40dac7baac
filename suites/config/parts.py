"""The parts of a study. Each is the first experiment again, with some of its keys changed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from suites.config import model_names
from suites.config.experiments import Experiment, Spell

# The key of an experiment file, and of `compare`, that lists the further parts.
KEY = "parts"
MOST_PARTS = 100


def taken_from(values: dict[str, Any]) -> list[Mapping[str, Any]]:
    """Remove the list of parts from these keys, and return it."""
    if not isinstance(values.get(KEY), list | tuple):  # a table of that name is a row's settings
        return []
    tables = list(values.pop(KEY))
    if not all(isinstance(table, Mapping) for table in tables):
        raise ValueError(f"each of the {KEY} is a table of the keys that it changes")
    if len(tables) > MOST_PARTS:
        raise ValueError(f"there are {len(tables):,} {KEY}, and the limit is {MOST_PARTS}")
    return tables


def changed(first: Experiment, values: Mapping[str, Any], spell: Spell = None) -> Experiment:
    """Return a part. It doesn't inherit the settings of a row that it leaves out."""
    part = first.changed(values, spell)
    absent = _names(first.models) - _names(part.models)
    # Its own rows may lack the one that the others are tested against. The report joins them.
    keeps_against = "against" in values or "models" not in values
    return replace(
        part,
        against=part.against if keeps_against else "",
        settings={key: value for key, value in part.settings.items() if key not in absent},
        ranges={key: value for key, value in part.ranges.items() if key not in absent},
    )


def _names(models: Iterable[str]) -> set[str]:
    """Return each name by which a table of settings may refer to one of these rows."""
    names = set()
    for name, target in map(model_names.split, models):
        path = target.partition("#")[0]
        names |= {name} if name else {path, Path(path).name, path.rpartition(":")[2]}
    return names
