"""From the models that were asked for to the rows of a table, each with a name of its own."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from suites.config import model_names
from suites.config.experiments import KEYS, TABLES, Experiment
from suites.config.recipes import FOR_LAYER, OPTION, SETTINGS
from suites.config.spec import Code
from suites.core.messages import unknown
from suites.models import registry, user_files
from suites.networks import outside
from suites.plan.definitions import Row, Suite
from suites.runtime.faults import Broken
from unified.layers import REGISTRY

# That filter has a whole matrix of Θ for each vertex: 250 million parameters on Cora.
MAX_NONPARAMETRIC = 512


class Entry(NamedTuple):
    """`asked` is how it was asked for, `key` how the settings name it, and `name` its row's."""

    asked: str
    key: str
    name: str
    row: Row
    code: Code


def atlas(suite: Suite, vertices: int | None) -> list[str]:
    """Every built-in layer that suits the data. `vertices` is None for a built-in data set."""
    unsuited = set()
    if "fc" in suite.rows and suite.rows["fc"].layer == "linear":  # as it is on vertex tasks
        few = vertices is not None and vertices <= MAX_NONPARAMETRIC
        unsuited = {"linear"} if few else {"linear", "nonparametric"}
    return [name for name in (*REGISTRY, *outside.READY) if name not in unsuited]


def entries(
    asked: Iterable[str], suite: Suite, elsewhere: Iterable[Suite] = (), vertices: int | None = None
) -> list[Entry]:
    """A row that only the suites `elsewhere` have is left out."""
    found, theirs = [], {model for other in elsewhere for model in other.rows}
    expanded = model_names.expand(asked, suite.rows, atlas(suite, vertices))
    for entry in dict.fromkeys(map(model_names.absolute, expanded)):
        name, target = model_names.split(entry)
        if name in (*SETTINGS, *KEYS, *TABLES, "format", *model_names.GROUPS):
            raise ValueError(f"{name!r} can't name a row, since it has another meaning: rename it")
        choices = [*model_names.GROUPS, *suite.rows, *registry.BUILT_IN]
        if target in theirs and target not in choices:
            continue
        model_names.require(target, choices)
        row = suite.rows.get(target, Row(target))
        code = registry.code_of(row.layer)
        if model_names.is_file(row.layer):
            user_files.rehearse(code)
        with contextlib.suppress(Broken):  # its trials fail, and say why
            registry.resolve(code)
        key = name or (code.layer if target.startswith(model_names.PYTHON) else target)
        row = dataclasses.replace(row, published={}) if name and name != target else row
        found.append(Entry(entry, key, name or Path(key).name, row, code))
    keys, short = [one.key for one in found], [one.name for one in found]
    if twice := [key for key in keys if keys.count(key) > 1]:
        name = twice[0].removeprefix(model_names.PYTHON)
        raise ValueError(f"two models are called {name}: rename one, as in NAME=MODEL")
    # A user's layer goes by its file's name, unless two such names collide.
    return [one._replace(name=one.key) if short.count(one.name) > 1 else one for one in found]


def layers(
    asked: Iterable[str], given: Mapping[str, Any]
) -> dict[str, tuple[Code, dict[str, Any]]]:
    """Return each model's code and the options that are `given` for it, by its name as typed.

    Here `fc` is the fully connected layer, and a setting of a layer is simply its option.
    """
    suite = Suite((), {}, {name: Row(name) for name in REGISTRY})
    listed = model_names.expand(asked, REGISTRY)
    every = entries(listed, suite)
    chosen = Experiment(settings=settings(given, every, [suite]))
    typed = {model_names.absolute(text): model_names.split(text)[0] or text for text in listed}
    return {typed[entry.asked]: (entry.code, _options(entry, chosen)) for entry in every}


def _options(entry: Entry, chosen: Experiment) -> dict[str, Any]:
    try:
        layer = registry.resolve(entry.code).kind
    except Broken:  # inspecting it fails, and says why
        return {}
    if layer is None:
        raise ValueError(f"{entry.name} is a classical model, and has no layer to look at")
    options = {}
    for key, (value, *more) in chosen.settings_for(entry.key).items():
        keyword = key.removeprefix(OPTION) if key.startswith(OPTION) else FOR_LAYER.get(key, key)
        if more:
            raise ValueError(f"{keyword} has {len(more) + 1} values, and this takes one layer")
        if key.startswith(OPTION) or (key in FOR_LAYER and layer.takes(keyword)):
            options[keyword] = value
        elif key in FOR_LAYER and key in chosen.settings.get(entry.key, {}):
            raise unknown(f"option of {entry.name}", key, layer.keywords)
    return options


def settings(
    asked: Mapping[str, Any], rows: Iterable[Entry], suites: Iterable[Suite]
) -> dict[str, Any]:
    """The experiment's settings, with each model's under its row's key, and its options checked."""
    layers = {name: row.layer for suite in suites for name, row in suite.rows.items()}
    codes = {name: Code(layers.get(name, name)) for name in (*registry.BUILT_IN, *layers)}
    present = {entry.key: entry for entry in rows}
    codes |= {key: entry.code for key, entry in present.items()}
    found: dict[str, Any] = {}
    for name, value in asked.items():
        if not isinstance(value, dict):
            found[name] = value
            continue
        key = name if name in codes else _key(name, present)
        found[key] = found.get(key, {}) | value
        with contextlib.suppress(Broken):
            _check_options(name, codes[key], value)
    return found


def _key(name: str, rows: Mapping[str, Entry]) -> str:
    """A row with no name of its own also answers to its file's name, and to its class's."""
    if (path := model_names.absolute(name)) in rows:
        return path
    alike = [key for key in rows if name in (Path(key).name, key.rpartition(":")[2])]
    if len(alike) != 1:
        raise unknown("model in the settings", name, rows)
    return alike[0]


def _check_options(name: str, code: Code, values: Mapping[str, Any]) -> None:
    kind = registry.resolve(code).kind
    if (choices := kind.choices if kind else []) is None:
        return
    for option in (key.removeprefix(OPTION) for key in values if key.startswith(OPTION)):
        if option not in choices:
            others = [] if option in SETTINGS else SETTINGS
            error = unknown("key", option, dict.fromkeys([*choices, *others]))
            raise ValueError(f"{name}: {error}")
