"""Notes on what the user set in vain."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator

from suites.core.recipes import OPTION, TUNED, shown
from suites.planning.experiments import Experiment

BUDGET = {"width": "--budget sets it"}


def asked(experiment: Experiment, key: str) -> list[str]:
    """The settings that the user set or tunes for this row, by the names that reports use."""
    named = [*experiment.settings_for(key), *(TUNED if experiment.tune else ())]
    return [shown(one.removeprefix(OPTION)) if one.startswith(OPTION) else one for one in named]


def notes(rows: Iterable[tuple[str, list[str], list[dict[str, str]]]]) -> Iterator[str]:
    """From each row's name, what was asked of it, and what is idle in each of its recipes."""
    concerned = collections.defaultdict(list)
    for name, keys, recipes in rows:
        for key in dict.fromkeys(keys):
            if recipes and all(key in idle for idle in recipes):
                concerned[key, recipes[0][key]].append(name)
    for (key, why), models in concerned.items():
        yield f"{key} does nothing for {', '.join(models)}: {why}"
