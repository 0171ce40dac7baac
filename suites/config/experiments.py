"""An experiment: what a run is asked to do. Flags, a TOML file and `--set` all fill one in."""

from __future__ import annotations

import dataclasses
import importlib.util
import json
import re
import tomllib
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from suites.config import model_names, recipes, requests, spaces
from suites.config.recipes import OPTION
from suites.core.messages import unknown
from suites.store import migrate

FORMAT = 1
RANGES = "ranges."
# Lists and tables may lie so deep inside one another.
MAX_NESTING = 16
TOO_DEEP = f"its brackets are nested more than {MAX_NESTING} deep"
IMPLEMENTATIONS = ("unified", "pyg")
TASKS = ("vertex", "signal", "graph", "link")
CHOICES = {
    "implementation": IMPLEMENTATIONS,
    "task": TASKS,
    "target": requests.TARGETS,
}
# Whole numbers for which 0 means "not asked for", or "the suite's own".
Count = int


@dataclass(frozen=True)
class Experiment:
    """`settings` maps a recipe's key to a value or a list to sweep, or a model's name to more."""

    suite: str = ""
    datasets: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=lambda: ["all"])
    recipe: list[str] = field(default_factory=lambda: ["paper"])
    implementation: str = "unified"
    seeds: Count = 0
    splits: Count = 0
    controls: bool = False
    budget: Count = 0
    tune: Count = 0
    test: bool = True
    """`false` for `--no-test`."""
    device: str = "auto"
    threads: Count = 0
    data_dir: str = ""
    task: str = ""
    target: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    """A table of the flags for your own data, with `_` for `-`."""
    settings: dict[str, Any] = field(default_factory=dict)
    stack: Count = 0
    search: Count = 0
    ranges: dict[str, Any] = field(default_factory=dict)
    """A table of the keys of `--range`, each with a list or the text `"LOW..HIGH"`."""
    against: str = ""

    def changed(
        self, values: Mapping[str, Any], spell: Callable[[Any], str] | None = None
    ) -> Experiment:
        """With these keys replaced. A recipe's key, alone or as `model.key`, goes to `settings`.

        Alone, it also replaces what single models had for it, so a flag overrides a whole file.
        Any other `model.key` is an option of that model's layer, and is kept as `layer.key`.
        `spell` turns an option that is not plain data into text.
        """
        fields: dict[str, Any] = {}
        given = dict(_flattened(values))
        settings = {
            key: {k: v for k, v in old.items() if k not in given} if isinstance(old, dict) else old
            for key, old in self.settings.items()
        }
        for key, value in given.items():
            if key in KEYS:
                fields[key] = _checked(key, value)
                continue
            if key.startswith(RANGES):
                ranges = fields.get("ranges", self.ranges)
                fields["ranges"] = _with_range(ranges, key.removeprefix(RANGES), value, spell)
                continue
            model, _, name = key.rpartition(".")
            if model == "data":
                fields["data"] = fields.get("data", self.data) | {name: value}
                continue
            if model in recipes.SETTINGS or model in KEYS:
                raise ValueError(f"{model} takes a value, not a table with {name!r} in it")
            marked = key.endswith(f".{OPTION}{name}")
            if name in KEYS and not marked:
                raise ValueError(f"{name} holds for every model: write it above the [tables]")
            if name in recipes.SETTINGS and not marked:
                listed = [_setting(model, name, one) for one in _as_list(value)]
            elif model:
                model, name = key.removesuffix(f".{OPTION * marked}{name}"), OPTION + name
                listed = [_option(key, one, spell) for one in _as_list(value)]
            else:
                error = unknown("key", name, [*recipes.SETTINGS, *KEYS])
                raise ValueError(f"{error}; a layer's own option is MODEL.{name}")
            if not listed:
                raise ValueError(f"{key} is an empty list, which leaves nothing to run")
            listed = list({repr(one): one for one in listed}.values())
            alone = len(listed) == 1 and not isinstance(listed[0], list | dict)
            entry = {name: listed[0] if alone else listed}
            settings |= {model: settings.get(model, {}) | entry} if model else entry
        return dataclasses.replace(self, **fields, settings=settings)

    def settings_for(self, model: str) -> dict[str, list[Any]]:
        return {key: _as_list(value) for key, value in _of(model, self.settings).items()}

    def ranges_for(self, model: str) -> dict[str, spaces.Range]:
        return _of(model, self.ranges)


TABLES = ("settings", "ranges")
KEYS = {key: kind for key, kind in typing.get_type_hints(Experiment).items() if key not in TABLES}


def _of(model: str, table: Mapping[str, Any]) -> dict[str, Any]:
    shared = {key: value for key, value in table.items() if not isinstance(value, dict)}
    return shared | table.get(model, {})


def _with_range(
    ranges: dict[str, Any], key: str, span: Any, spell: Callable[[Any], str] | None
) -> dict[str, Any]:
    """Its key and its values are checked as those of a sweep are."""
    if not isinstance(span, str | list | tuple):
        raise ValueError(f"the range of {key} is a list, or LOW..HIGH; got {span!r}")
    values = spaces.values(span) if isinstance(span, str) else span
    if key in KEYS or not (found := Experiment().changed({key: values}, spell).settings):
        raise ValueError(f"{key} is no setting or option of a layer, so it can't have a range")
    ((name, inner),) = found.items()
    model, ((name, listed),) = (name, inner.items()) if type(inner) is dict else ("", found.items())
    ends = _as_list(listed)
    entry = {name: f"{ends[0]}..{ends[-1]}" if isinstance(span, str) else ends}
    return ranges | ({model: ranges.get(model, {}) | entry} if model else entry)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if key == "settings" and isinstance(value, Mapping):
            yield from _flattened(value)
        elif key == "ranges" and isinstance(value, Mapping):
            yield from ((RANGES + name, span) for name, span in _flattened(value))
        elif key != "data" and isinstance(value, Mapping):
            for name, inner in value.items():
                if f"{name}." == OPTION and isinstance(inner, Mapping):
                    yield from ((f"{key}.{OPTION}{word}", one) for word, one in inner.items())
                else:
                    yield f"{key}.{name}", inner
        else:
            yield key, value


def _checked(key: str, value: Any) -> Any:
    kind = typing.get_origin(KEYS[key]) or KEYS[key]
    if kind is list and isinstance(value, str):
        value = [name.strip() for name in value.split(",")]
    value = list(value) if isinstance(value, tuple) else value
    value = str(value) if isinstance(value, Path) else value
    texts = kind is not list or (isinstance(value, list) and all(type(v) is str for v in value))
    if type(value) is not kind or not texts or (kind is int and value < 0):
        words = {list: "a list of names", int: "a whole number", bool: "true or false", str: "text"}
        raise ValueError(f"{key} must be {words.get(kind, 'a table')}, got {value!r}")
    if key in ("models", "recipe") and not value:
        raise ValueError(f"{key} is an empty list, which leaves nothing to run")
    if key in CHOICES and value not in (*CHOICES[key], getattr(Experiment, key)):
        raise unknown(key, value, CHOICES[key])
    return value


def _setting(model: str, name: str, value: Any) -> Any:
    try:
        return recipes.checked(name, value)
    except ValueError as error:
        hint = f"; a layer's own keyword of that name is {model}.{OPTION}{name}" * bool(model)
        raise ValueError(f"{error}{hint}") from error


def _option(key: str, value: Any, spell: Callable[[Any], str] | None) -> Any:
    """As a record and a file can both hold it."""
    try:
        text = json.dumps(value, allow_nan=False)
        if "null" not in text and repr(json.loads(text)) == repr(value):
            return value
    except (TypeError, ValueError):
        pass
    if spell is None and not isinstance(value, str):
        raise ValueError(f"{key} must be finite numbers, text, true or false, got {value!r}")
    return value if type(value) is str or spell is None else spell(value)


def as_toml(experiment: Experiment) -> str:
    """Return the text of its file, or "" on a machine that only trains and lacks the writer."""
    if importlib.util.find_spec("tomli_w") is None:
        return ""
    import tomli_w

    optional = ("data", *TABLES, "task", "target", "stack", "search", "against")
    values = {k: v for k, v in dataclasses.asdict(experiment).items() if v or k not in optional}
    return tomli_w.dumps({"format": FORMAT, **values})


def require_shallow(values: Any) -> None:
    """Refuse nesting that would exhaust the stack of whatever walks through it later."""
    level = [values]
    for _ in range(MAX_NESTING + 1):
        tables = [inner for one in level if isinstance(one, dict) for inner in one.values()]
        level = tables + [inner for one in level if isinstance(one, list | tuple) for inner in one]
    if level:
        raise ValueError(TOO_DEEP)


def _parsed(text: str) -> dict[str, Any]:
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    require_shallow(values)
    return values


def _beside(experiment: Experiment, folder: Path) -> Experiment:
    """With relative paths taken from the folder of the file that holds them."""

    def placed(path: Any) -> Any:
        return str(folder / Path(path).expanduser()) if path and isinstance(path, str) else path

    models = [model_names.absolute(name, folder) for name in experiment.models]

    def model(key: str) -> str:
        """Unless it is short for a file elsewhere."""
        return whole if (whole := model_names.absolute(key, folder)) in models else key

    return dataclasses.replace(
        experiment,
        models=models,
        data_dir=placed(experiment.data_dir),
        data={k: placed(v) if k in requests.FILES else v for k, v in experiment.data.items()},
        settings={model(key): value for key, value in experiment.settings.items()},
        ranges={model(key): value for key, value in experiment.ranges.items()},
    )


def read(path: Path) -> Experiment:
    if not path.is_file():
        raise ValueError(f"no such experiment file: {path}")
    try:
        return from_toml(path.read_text(encoding="utf-8-sig"), path)
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from error


def from_toml(text: str, path: Path) -> Experiment:
    """Return the experiment of a file's text. Its relative paths start from the file's folder."""
    try:
        values = migrate.experiment(_parsed(text), path)
        if (version := values.pop("format", FORMAT)) != FORMAT:
            raise ValueError(
                f"it has format {version}, and this thetasx reads {FORMAT}: upgrade it"
            )
        return _beside(Experiment().changed(values), path.absolute().parent)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def assignment(text: str, flag: str = "--set") -> dict[str, Any]:
    """KEY=VALUE, where the value is TOML or else a bare word.

    >>> assignment("gat.heads=[2, 4]"), assignment("norm=layer")
    ({'gat.heads': [2, 4]}, {'norm': 'layer'})
    """
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"{flag} needs KEY=VALUE, got {text!r}")
    try:
        if re.match(rf"(\[\s*){{{MAX_NESTING}}}", value):
            raise ValueError(TOO_DEEP)
        found = _parsed(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        if value.startswith("[") and value.endswith("]"):  # a shell has eaten the quotes
            words = value[1:-1].split(",")
            return {key: [assignment(f"value={word}", flag)["value"] for word in words]}
        return {key: value}
    except ValueError as error:
        raise ValueError(f"{flag} {key}: {error}") from None
    # A table is one value of an option, and else the settings of a model.
    one = isinstance(found, dict) and re.search(r"\.(?!layer$)\w+$", key)
    return {key: [found] if one else found}
