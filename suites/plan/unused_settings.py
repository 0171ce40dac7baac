"""Notes on what the user set in vain, or may not expect."""

from __future__ import annotations

import collections
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from suites.config.experiments import Experiment
from suites.config.recipes import FOR_LAYER, OPTION, SETTINGS, TUNED, for_layer
from suites.config.spec import Spec
from suites.models import registry
from suites.plan.rows import Entry

BUDGET = {"width": "--budget sets it"}


def asked(experiment: Experiment, key: str) -> list[str]:
    """The settings and options that the user set or tunes for this row."""
    return [*experiment.settings_for(key), *(TUNED if experiment.tune else ())]


def unsearched(experiment: Experiment, entry: Entry, searched: Container[str]) -> Iterator[str]:
    """The user's ranges that a row's search leaves out."""
    own = experiment.ranges.get(entry.key, {})
    for key in experiment.ranges_for(entry.key):
        if key in searched:
            continue
        if key in experiment.settings_for(entry.key):
            yield f"{entry.name} has {key} set, so its range is not searched"
        elif key == "width" and experiment.budget:
            yield "the range of width is not searched: --budget sets it"
        elif key in own or key not in FOR_LAYER:
            yield f"{key} does nothing for {entry.name}, so its range is not searched"


def overlaps(spec: Spec, own: Mapping[str, Any]) -> Iterator[str]:
    """Where a constructor that is not built in has a keyword of a setting's name.

    `own` is what the user set for this row alone.
    """
    if not (kind := registry.resolve(spec.code, spec.options).kind) or kind.built_in:
        return
    for key in own:
        passed = kind.takes(key) and FOR_LAYER.get(key) == key
        reachable = kind.takes(key) or (key in FOR_LAYER and kind.open_ended)
        if key in SETTINGS and reachable and not passed and key not in spec.options:
            yield (
                f"{spec.model}.{key} is the recipe's setting, and does not reach {kind.name}: "
                f"its own keyword is {spec.model}.{OPTION}{key}"
            )
    chosen = {*spec.options, *map(FOR_LAYER.get, own)}
    given = kind.given(for_layer(spec.settings)).items()
    if replaced := [f"{k}={v}" for k, v in given if k not in chosen and v != kind.keywords[k]]:
        yield f"the recipe gives {spec.model} {', '.join(replaced)} in place of its own defaults"


def notes(rows: Iterable[tuple[str, list[str], list[dict[str, str]]]]) -> Iterator[str]:
    """From each row's name, what was asked of it, and what is idle in each of its recipes."""
    concerned = collections.defaultdict(list)
    for name, keys, recipes in rows:
        for key in dict.fromkeys(keys):
            if recipes and all(key in idle for idle in recipes):
                concerned[key, recipes[0][key]].append(name)
    for (key, why), models in concerned.items():
        yield f"{key} does nothing for {', '.join(models)}: {why}"
