"""An experiment: what a run is asked to do. Flags, a TOML file and `--set` all fill one in."""

from __future__ import annotations

import dataclasses
import json
import tomllib
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from suites.core import recipes
from suites.core.messages import unknown
from suites.data import requests

FORMAT = 1
IMPLEMENTATIONS = ("unified", "pyg")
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
    device: str = "auto"
    threads: Count = 0
    data_dir: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def changed(self, values: Mapping[str, Any]) -> Experiment:
        """With these keys replaced. A recipe's key, alone or as `model.key`, goes to `settings`.

        Alone, it also replaces what single models had for it, so a flag overrides a whole file.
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
            model, _, name = key.rpartition(".")
            if model == "data":
                fields["data"] = fields.get("data", self.data) | {name: value}
                continue
            if model in recipes.SETTINGS or model in KEYS:
                raise ValueError(f"{model} takes a value, not a table with {name!r} in it")
            if name in KEYS:
                raise ValueError(f"{name} holds for every model: write it above the [tables]")
            if name not in recipes.SETTINGS:
                raise unknown("key", name, [*recipes.SETTINGS, *([] if model else KEYS)])
            listed = [recipes.checked(name, one) for one in _as_list(value)]
            if not listed:
                raise ValueError(f"{key} is an empty list, which leaves nothing to run")
            entry = {name: list(dict.fromkeys(listed)) if len(listed) > 1 else listed[0]}
            settings |= {model: settings.get(model, {}) | entry} if model else entry
        return dataclasses.replace(self, **fields, settings=settings)

    def settings_for(self, model: str) -> dict[str, list[Any]]:
        shared = {key: value for key, value in self.settings.items() if not isinstance(value, dict)}
        return {key: _as_list(v) for key, v in (shared | self.settings.get(model, {})).items()}

    def toml(self) -> str:
        return _table({"format": FORMAT, **dataclasses.asdict(self)}, [])


KEYS = {key: kind for key, kind in typing.get_type_hints(Experiment).items() if key != "settings"}


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if key == "settings" and isinstance(value, Mapping):
            yield from _flattened(value)
        elif key != "data" and isinstance(value, Mapping):
            yield from ((f"{key}.{name}", inner) for name, inner in value.items())
        else:
            yield key, value


def _checked(key: str, value: Any) -> Any:
    kind = typing.get_origin(KEYS[key]) or KEYS[key]
    if kind is list and isinstance(value, str):
        value = [name.strip() for name in value.split(",")]
    value = list(value) if isinstance(value, tuple) else value
    value = str(value) if isinstance(value, Path) else value
    names = kind is not list or (isinstance(value, list) and all(type(v) is str for v in value))
    if type(value) is not kind or not names or (kind is int and value < 0):
        words = {list: "a list of names", int: "a whole number", bool: "true or false", str: "text"}
        raise ValueError(f"{key} must be {words.get(kind, 'a table')}, got {value!r}")
    if key in ("models", "recipe") and not value:
        raise ValueError(f"{key} is an empty list, which leaves nothing to run")
    if key == "implementation" and value not in IMPLEMENTATIONS:
        raise unknown(key, value, IMPLEMENTATIONS)
    return value


def _table(values: Mapping[str, Any], path: list[str]) -> str:
    def spelled(value: Any) -> str:  # these JSON values are TOML's too, but for DEL
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")

    text = f"\n[{'.'.join(path)}]\n" if path else ""
    text += "".join(f"{k} = {spelled(v)}\n" for k, v in values.items() if not isinstance(v, dict))
    for key, value in values.items():
        if isinstance(value, dict) and value:
            text += _table(value, [*path, key if key.isalnum() and key.isascii() else spelled(key)])
    return text


def _beside(experiment: Experiment, folder: Path) -> Experiment:
    """With relative paths taken from the folder of the file that holds them."""

    def placed(path: Any) -> Any:
        return str(folder / Path(path).expanduser()) if path and isinstance(path, str) else path

    def model(name: str) -> str:
        return placed(name) if ":" in name else name

    return dataclasses.replace(
        experiment,
        models=list(map(model, experiment.models)),
        data_dir=placed(experiment.data_dir),
        data={k: placed(v) if k in requests.FILES else v for k, v in experiment.data.items()},
        settings={model(key): value for key, value in experiment.settings.items()},
    )


def read(path: Path) -> Experiment:
    if not path.is_file():
        raise ValueError(f"no such experiment file: {path}")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if (version := values.pop("format", FORMAT)) != FORMAT:
            raise ValueError(
                f"it has format {version}, and this thetasx reads {FORMAT}: upgrade it"
            )
        return _beside(Experiment().changed(values), path.absolute().parent)
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def assignment(text: str) -> dict[str, Any]:
    """KEY=VALUE, where the value is TOML or else a bare word.

    >>> assignment("gat.heads=[2, 4]"), assignment("norm=layer")
    ({'gat.heads': [2, 4]}, {'norm': 'layer'})
    """
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"--set needs KEY=VALUE, got {text!r}")
    try:
        return {key: tomllib.loads(f"value = {value}")["value"]}
    except tomllib.TOMLDecodeError:
        if value.startswith("[") and value.endswith("]"):  # a shell has eaten the quotes
            return {key: [assignment(f"key={word}")["key"] for word in value[1:-1].split(",")]}
        return {key: value}
