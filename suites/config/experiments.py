"""An experiment: what a run is asked to do. Flags, a TOML file and `--set` all fill one in."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from suites.config import fields, recipes, requests, spaces
from suites.config.fields import SWITCH, Values, key, list_of, one_of
from suites.config.recipes import OPTION
from suites.core.messages import unknown

RANGES = "ranges."
# These say what a model or its problem is, so a search would give the rows different problems.
NO_RANGE = ("whole", *recipes.CONDITIONS)
TASKS = ("vertex", "signal", "graph", "link")
# The sections of the flags.
WHAT, FAIRNESS, SPEED, WHERE = "what to run", "a fair comparison", "speed", "where"

# A function that turns an option that is not plain data into text.
Spell = Callable[[Any], str] | None

_TEXT = Values("text", lambda value: type(value) is str)
_NAMES = list_of("a list of names", _TEXT.accepts, range(2**31))
# Here 0 means "not asked for", or "the suite's own".
_COUNT = Values("a whole number", lambda value: type(value) is int and value >= 0, fields.count)
_TABLE = Values("a table", lambda value: type(value) is dict)


@dataclass(frozen=True)
class Experiment:
    """What a run is asked to do.

    `settings` maps a recipe's key to a value or a list to sweep, or a model's name to more.
    """

    models: list[str] = key(
        _NAMES,
        ["all"],
        "NAME,…",
        "all (the suite's rows; the default), core, atlas (every layer), names such as gcn, "
        "FILE.py:CLASS, pyg:CLASS or sklearn:CLASS; NAME=MODEL names its row",
        WHAT,
    )
    suite: str = key(
        _TEXT, "", "NAME", "a suite of data sets, such as citation (default: digits)", WHAT
    )
    datasets: list[str] = key(
        _NAMES,
        [],
        "NAME,…",
        "data sets, of one suite or of several; pyg:CLASS or pyg:CLASS:NAME is one of PyG's",
        WHAT,
    )
    like: str = key(
        _TEXT, "", "NAME", "use the rows, recipes and metric of this built-in data set", WHAT
    )
    task: str = key(
        one_of(*TASKS),
        "",
        help="link predicts the edges of any one graph (default: told from the data)",
        section=WHAT,
    )
    seeds: int = key(_COUNT, 0, "N", "seeds for each split (default: the suite's)", WHAT)
    splits: int = key(
        _COUNT, 0, "N", "splits of the data (default: the suite's, or all of your own)", WHAT
    )
    implementation: str = key(
        one_of("unified", "pyg"), "unified", help="whose layers train", section=WHAT
    )
    metric: str = key(
        _TEXT,
        "",
        "NAME",
        "the score that ranks the models: accuracy, balanced_accuracy, auc, ap, rmse, mae, mrr, "
        "or hits@K for a K of 1, 3, 10, 20, 50 or 100 (default: the data set's)",
        WHAT,
    )
    recipe: list[str] = key(
        _NAMES,
        ["paper"],
        "NAME,…",
        "paper (each model's own; the default), matched (one for all) or tuned (the strongest "
        "that are known)",
        FAIRNESS,
    )
    budget: int = key(_COUNT, 0, "N", "set each width for N parameters, within 5%%", FAIRNESS)
    search: int = key(
        _COUNT,
        0,
        "N",
        "try N architectures for each model, on validation data, and prune the poor ones",
        FAIRNESS,
    )
    tune: int = key(
        _COUNT, 0, "N", "the same over the rate, the weight decay and the dropout alone", FAIRNESS
    )
    against: str = key(
        _TEXT, "", "NAME", "test every row against this one, and not for the best", FAIRNESS
    )
    controls: bool = key(
        SWITCH, False, help="also with no edges, rewired and shuffled", section=FAIRNESS
    )
    test: bool = key(SWITCH, True)
    """`false` for `--no-test`."""
    stack: int = key(
        _COUNT,
        0,
        "N",
        "train up to N seeds or folds as one network; 1 trains each singly (default: from the "
        "shapes)",
        SPEED,
    )
    device: str = key(_TEXT, "auto", "DEVICE", "auto (the default), cpu, cuda or cuda:N", WHERE)
    threads: int = key(_COUNT, 0, "N", "CPU threads for each trial", WHERE)
    data_dir: str = key(_TEXT, "", "DIR", "read public data here instead of downloading it", WHERE)
    target: str = key(one_of(*requests.TARGETS), "")
    data: dict[str, Any] = key(_TABLE, {})
    """A table of the flags for your own data, with `_` for `-`."""
    settings: dict[str, Any] = field(default_factory=dict)
    ranges: dict[str, Any] = field(default_factory=dict)
    """A table of the keys of `--range`, each with a list or the text `"LOW..HIGH"`."""

    def changed(self, values: Mapping[str, Any], spell: Spell = None) -> Experiment:
        """Return it with these keys replaced.

        A recipe's key, alone or as `model.key`, goes to `settings`. Alone, it also replaces what
        single models had for it, so a flag overrides a whole file. Any other `model.key` is an
        option of that model, and is kept as `layer.key`.
        """
        changes = dict(_flattened(values))
        settings = dict(self.settings)
        for model, table in self.model_tables().items():
            settings[model] = {name: old for name, old in table.items() if name not in changes}
        experiment = replace(self, settings=settings)
        for name, value in changes.items():
            experiment = experiment._with(name, value, spell)
        return experiment

    def _with(self, name: str, value: Any, spell: Spell) -> Experiment:
        if name in KEYS:
            return replace(self, **{name: _checked(name, value)})
        if name.startswith(RANGES):
            target, span = _range(name.removeprefix(RANGES), value, spell)
            return replace(self, ranges=target.put(self.ranges, span))
        table, _, flag = name.rpartition(".")
        if table == "data":
            return replace(self, data=self.data | {flag: value})
        target = _Target.of(name)
        swept = target.checked(value, spell)
        is_one_value = len(swept) == 1 and not isinstance(swept[0], list | dict)
        settings = target.put(self.settings, swept[0] if is_one_value else swept)
        return replace(self, settings=settings)

    def model_tables(self) -> dict[str, dict[str, Any]]:
        """Return the settings that are for single models, by model."""
        return {model: table for model, table in self.settings.items() if isinstance(table, dict)}

    def settings_for(self, model: str) -> dict[str, list[Any]]:
        """Return the values to sweep for this model, by key."""
        return {name: _as_list(value) for name, value in _for_model(model, self.settings).items()}

    def shared_settings(self) -> dict[str, list[Any]]:
        """Return what it asks of every row, beyond the recipe. A condition is part of the data."""
        shared = {key: getattr(self, key) for key in ("like", "budget", "search", "tune")}
        asked = {key: [value] for key, value in shared.items() if value} | self.settings_for("")
        asked |= {RANGES + key: _as_list(span) for key, span in self.ranges_for("").items()}
        return {key: values for key, values in asked.items() if key not in NO_RANGE}

    def row_settings(self, model: str) -> dict[str, list[Any]]:
        """Return what it asks of this row alone, by the names that a report has."""
        own = self.model_tables().get(model, {})
        return {recipes.shown(key): _as_list(own[key]) for key in own if key not in NO_RANGE}

    def ranges_for(self, model: str) -> dict[str, spaces.Range]:
        return _for_model(model, self.ranges)


KEYS = fields.keys_of(Experiment)
TABLES = ("settings", "ranges")


class _Target(NamedTuple):
    """What a key such as `gat.heads` sets. An empty `model` stands for all of them."""

    model: str
    name: str

    @classmethod
    def of(cls, text: str) -> _Target:
        model, _, name = text.rpartition(".")
        if model in recipes.SETTINGS or model in KEYS:
            raise ValueError(f"{model} takes a value, not a table with {name!r} in it")
        if text.endswith(f".{OPTION}{name}"):
            return cls(text.removesuffix(f".{OPTION}{name}"), OPTION + name)
        if name in KEYS:
            raise ValueError(
                f"{name} holds for every model: write it above the [tables]; a layer's own keyword "
                f"of that name is {model}.{OPTION}{name}"
            )
        if name in recipes.SETTINGS:
            return cls(model, name)
        if model:
            return cls(model, OPTION + name)
        error = unknown("key", name, [*recipes.SETTINGS, *KEYS])
        raise ValueError(f"{error}; a layer's own option is MODEL.{name}")

    def __str__(self) -> str:
        return ".".join(filter(None, [self.model, recipes.shown(self.name)]))

    def checked(self, value: Any, spell: Spell) -> list[Any]:
        """Return the distinct values that it is given."""
        values = [self._one_checked(item, spell) for item in _as_list(value)]
        if not values:
            raise ValueError(f"{self} is an empty list, which leaves nothing to run")
        return list({repr(item): item for item in values}.values())

    def _one_checked(self, value: Any, spell: Spell) -> Any:
        if not self.name.startswith(OPTION):
            return self._setting(value)
        if type(value) is str or _is_plain(value):
            return value
        if spell is None:
            raise ValueError(f"{self} must be finite numbers, text, true or false, got {value!r}")
        return spell(value)

    def _setting(self, value: Any) -> Any:
        try:
            return recipes.checked(self.name, value)
        except ValueError as error:
            if not self.model:
                raise
            option = f"{self.model}.{OPTION}{self.name}"
            raise ValueError(f"{error}; a layer's own keyword of that name is {option}") from error

    def put(self, table: dict[str, Any], value: Any) -> dict[str, Any]:
        """Return a copy of an experiment's settings or ranges, with this value in its place."""
        if not self.model:
            return table | {self.name: value}
        return table | {self.model: table.get(self.model, {}) | {self.name: value}}


def _range(text: str, span: Any, spell: Spell) -> tuple[_Target, spaces.Range]:
    """Check a range's key and values as those of a sweep are checked."""
    if not isinstance(span, str | list | tuple):
        raise ValueError(f"the range of {text} is a list, or LOW..HIGH; got {span!r}")
    if text in KEYS or text.startswith("data.") or text.rpartition(".")[2] in NO_RANGE:
        hint = ": sweep a list with --set" if text.rpartition(".")[2] in recipes.CONDITIONS else ""
        raise ValueError(
            f"{text} is no setting that a search may choose, so it can't have a range{hint}"
        )
    target = _Target.of(text)
    if not isinstance(span, str):
        return target, target.checked(span, spell)
    ends = target.checked(spaces.ends(span), spell)
    return target, f"{ends[0]}..{ends[-1]}"


def _checked(name: str, value: Any) -> Any:
    values = KEYS[name].values
    if values is _NAMES and isinstance(value, str):
        value = [item.strip() for item in value.split(",")]
    elif isinstance(value, tuple):
        value = list(value)
    elif isinstance(value, Path):
        value = str(value)
    if values.choices and type(value) is str:
        if value not in (*values.choices, getattr(Experiment, name)):
            raise unknown(name, value, values.choices)
    elif not values.accepts(value):
        raise ValueError(f"{name} must be {values.wanted}, got {value!r}")
    if name in ("models", "recipe") and not value:
        raise ValueError(f"{name} is an empty list, which leaves nothing to run")
    return value


def _is_plain(value: Any) -> bool:
    """Say whether a record and a TOML file can both hold this value as it is."""
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return not _has_none(value) and repr(json.loads(text)) == repr(value)


def _has_none(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return value is None or (isinstance(value, list) and any(map(_has_none, value)))


def _for_model(model: str, table: Mapping[str, Any]) -> dict[str, Any]:
    shared = {name: value for name, value in table.items() if not isinstance(value, dict)}
    return shared | table.get(model, {})


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each value with its dotted key, such as `gat.heads` or `ranges.depth`."""
    for name, value in values.items():
        if name == "data" or not isinstance(value, Mapping):
            yield name, value
        elif name == "settings":
            yield from _flattened(value)
        elif name == "ranges":
            yield from ((RANGES + inner, span) for inner, span in _flattened(value))
        else:
            yield from _of_model(name, value)


def _of_model(model: str, table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if f"{name}." == OPTION and isinstance(value, Mapping):
            yield from ((f"{model}.{OPTION}{option}", inner) for option, inner in value.items())
        else:
            yield f"{model}.{name}", value
