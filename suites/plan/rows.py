"""From the models that were asked for to the rows of a table, each with a name of its own."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from suites.config import model_names
from suites.config.experiments import KEYS, TABLES, Experiment
from suites.config.recipes import FOR_LAYER, OPTION, SETTINGS
from suites.config.spec import Code
from suites.config.suite import Suite, SuiteModel, plain_models
from suites.core.messages import Problems, unknown
from suites.models import registry, user_files
from suites.runtime.faults import Broken

# The atlas leaves out the nonparametric filter on graphs with more vertices than this. It has a
# whole matrix of Θ for each vertex, which makes 250 million parameters on Cora.
MAX_NONPARAMETRIC = 512


class Entry(NamedTuple):
    """A row of a table.

    `asked` is the text that asked for it, `key` its name in the settings, and `name` the one shown.
    """

    asked: str
    key: str
    name: str
    definition: SuiteModel
    code: Code


def atlas(suite: Suite, vertices: int | None) -> list[str]:
    """Return every built-in layer that suits the data. `vertices` is None for a built-in set."""
    unsuited = set()
    if "fc" in suite.models and suite.models["fc"].layer == "linear":  # as it is on vertex tasks
        is_small = vertices is not None and vertices <= MAX_NONPARAMETRIC
        unsuited = {"linear"} if is_small else {"linear", "nonparametric"}
    return [name for name in (*model_names.layers(), *model_names.OUTSIDE) if name not in unsuited]


def entries(
    asked: Iterable[str],
    suite: Suite,
    problems: Problems,
    elsewhere: Collection[str] = (),
    vertices: int | None = None,
) -> list[Entry]:
    """Return a row for each model that was asked for.

    `elsewhere` names the models of all the run's suites. One that this suite lacks is left out.
    """
    choices = [*model_names.GROUPS, *suite.models, *model_names.built_in()]
    expanded = model_names.expand(asked, suite.models, atlas(suite, vertices))
    rows = []
    for text in dict.fromkeys(map(model_names.absolute, expanded)):
        target = model_names.split(text)[1]
        if target in choices or target not in elsewhere:
            with problems.collecting(text):
                model_names.require(target, choices)
                rows.append(_entry(text, suite))
    keys, names = [row.key for row in rows], [row.name for row in rows]
    repeated = [key for key in keys if keys.count(key) > 1]
    if repeated:
        name = repeated[0].removeprefix(model_names.PYTHON)
        raise ValueError(f"two models are called {name}: rename one, as in NAME=MODEL")
    # A user's model goes by its file's name, unless two such names collide.
    return [row._replace(name=row.key) if names.count(row.name) > 1 else row for row in rows]


def _entry(text: str, suite: Suite) -> Entry:
    name, target = model_names.split(text)
    if name in (*SETTINGS, *KEYS, *TABLES, "format", *model_names.GROUPS):
        raise ValueError(f"{name!r} can't name a row, since it has another meaning: rename it")
    definition = suite.models.get(target, SuiteModel(target))
    if name and name != target:
        definition = dataclasses.replace(definition, published={})
    code = registry.code_of(definition.layer)
    if model_names.is_file(definition.layer):
        user_files.rehearse(code)
    with contextlib.suppress(Broken):  # its trials fail, and say why
        registry.resolve(code)
    key = name or (code.layer if target.startswith(model_names.PYTHON) else target)
    return Entry(text, key, name or Path(key).name, definition, code)


def by_row(
    table: Mapping[str, Any], rows: Iterable[Entry], suites: Iterable[Suite], problems: Problems
) -> dict[str, Any]:
    """Return the settings or ranges with each model's table moved under the key of its row.

    A user may name a model by its path, its file or its class. Its options are checked here too.
    """
    codes = {name: Code(name) for name in model_names.built_in()}
    codes |= {name: Code(model.layer) for suite in suites for name, model in suite.models.items()}
    present = {row.key: row for row in rows}
    codes |= {key: row.code for key, row in present.items()}
    resolved: dict[str, Any] = {}
    for name, value in table.items():
        if not isinstance(value, dict):
            resolved[name] = value
            continue
        key = name if name in codes else _key_of(name, present)
        if key is None and problems:  # they may be those of a model that was refused
            continue
        if key is None:
            raise unknown("model in the settings", name, present)
        resolved[key] = resolved.get(key, {}) | value
        with problems.collecting(key, label=name), contextlib.suppress(Broken):
            _require_options(codes[key], value)
    return resolved


def _key_of(name: str, rows: Mapping[str, Entry]) -> str | None:
    """Return the key of the one row that has this path, file or class, or else None."""
    if model_names.absolute(name) in rows:
        return model_names.absolute(name)
    alike = [key for key in rows if name in (Path(key).name, key.rpartition(":")[2])]
    return alike[0] if len(alike) == 1 else None


def _require_options(code: Code, values: Mapping[str, Any]) -> None:
    """Refuse an option that the model's constructor doesn't take."""
    choices = registry.resolve(code).option_names
    if choices is None:  # it takes **kwargs
        return
    options = [key.removeprefix(OPTION) for key in values if key.startswith(OPTION)]
    for option in options:
        if option not in choices:
            settings = [] if option in SETTINGS else SETTINGS
            raise unknown("key", option, dict.fromkeys([*choices, *settings]))


class Subject(NamedTuple):
    """A model for `relate` or `assess` to look at, with the options that were given for it."""

    code: Code
    options: dict[str, Any]
    whole: bool = False


def subjects(asked: Iterable[str], settings: Mapping[str, Any]) -> dict[str, Subject]:
    """Return each model by its name as typed.

    Here `fc` is the fully connected layer, and a setting of a layer is simply its option.
    """
    suite, problems = Suite({}, plain_models(*model_names.layers())), Problems()
    expanded = model_names.expand(asked, suite.models)
    rows = entries(expanded, suite, problems)
    experiment = Experiment(settings=by_row(settings, rows, [suite], problems))
    problems.raise_any()
    typed = {model_names.absolute(text): model_names.split(text)[0] or text for text in expanded}
    return {typed[row.asked]: _subject(row, experiment) for row in rows}


def _subject(row: Entry, experiment: Experiment) -> Subject:
    settings = experiment.settings_for(row.key)
    try:
        model = registry.resolve(row.code, whole=True in settings.get("whole", ()))
    except Broken:  # inspecting it fails, and says why
        return Subject(row.code, {})
    if model.maker is None:
        raise ValueError(f"{row.name} is a classical model, and has no layer to look at")
    own_keys, options = experiment.model_tables().get(row.key, {}), {}
    for asked_key, (value, *more) in settings.items():
        key = model.key_for(asked_key, asked_key in own_keys)
        keyword = key.removeprefix(OPTION) if key.startswith(OPTION) else FOR_LAYER.get(key, key)
        if more:
            raise ValueError(f"{keyword} has {len(more) + 1} values, and this takes one layer")
        if key.startswith(OPTION) or (key in FOR_LAYER and model.maker.takes(keyword)):
            options[keyword] = value
        elif key in FOR_LAYER and key in own_keys:
            raise unknown(f"option of {row.name}", key, model.maker.keywords)
    return Subject(row.code, options, model.is_whole)
