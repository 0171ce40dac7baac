"""How a model is asked for: NAME=TARGET, or the target alone.

A target is a built-in name, FILE.py:CLASS, pyg:CLASS, sklearn:CLASS, or python:CLASS#MARK for an
object that was handed to `compare`.
"""

from __future__ import annotations

import importlib.util
import sys
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

from suites.core.messages import unknown

CORE = ("fc", "conv", "chebnet", "gcn", "gat", "tagcn")
GROUPS = ("all", "core", "atlas")
PYG, PYTHON, SKLEARN = "pyg:", "python:", "sklearn:"
FORMS = ("FILE.py:CLASS", "pyg:CLASS")
# The built-in models that are no layer of the library, each with what makes it.
OUTSIDE = {name: f"suites.networks.outside:{name}" for name in ("pna", "gatedgcn")}
ESTIMATORS = {
    "svm": "suites.models.estimators.linear:SVM",
    "naive_bayes": "suites.models.estimators.linear:NaiveBayes",
    "boosting": "suites.models.estimators.trees:Boosting",
    "forest": "suites.models.estimators.trees:Forest",
    "propagation": "suites.models.estimators.propagation:Propagation",
}


def layers() -> list[str]:
    """Return the names of the library's layers, without waiting for torch to load."""
    if "unified.layers" in sys.modules:  # a program may have added one
        return list(sys.modules["unified.layers"].REGISTRY)
    library = importlib.util.find_spec("unified")
    assert library is not None
    registry = Path(str(library.origin)).parent / "layers" / "registry.toml"
    return list(tomllib.loads(registry.read_text("utf-8")))


def built_in() -> list[str]:
    return [*layers(), *OUTSIDE, *ESTIMATORS]


def require(target: str, choices: Sequence[str], forms: Sequence[str] = FORMS) -> None:
    """Refuse a name that is none of the choices, or a file that is not there."""
    if is_file(target):
        file_of(target)
    elif ":" not in target and target not in choices:
        raise unknown("model", target, dict.fromkeys([*choices, *forms]))


def require_layers(entries: Iterable[str], with_modules: bool = False) -> None:
    """Refuse a name that has no S. Why one of `OUTSIDE` has none is for the registry to say."""
    for _, target in map(split, expand(entries, ())):
        if target not in OUTSIDE:
            require(target, layers(), FORMS if with_modules else FORMS[:1])


def file_of(target: str) -> Path:
    """Return the file of a target such as FILE.py:CLASS."""
    if target.endswith(".py"):
        raise ValueError(f"name the class too, as in {target}:MyLayer")
    path = Path(target.rpartition(":")[0]).expanduser().absolute()
    if not path.is_file():
        raise ValueError(f"no such layer file: {path}")
    return path


def split(entry: str, folder: Path = Path()) -> tuple[str, str]:
    """Return the row's name, or "", and the target. A path may have "=" in it.

    >>> split("deep=gcn"), split("runs/lr=1/a.py:B")
    (('deep', 'gcn'), ('', 'runs/lr=1/a.py:B'))
    """
    name, equals, target = entry.partition("=")
    if not equals or Path(name).name != name or (folder / entry.rpartition(":")[0]).is_file():
        return "", entry
    if not name.strip() or not target.strip():
        raise ValueError(f"expected NAME=MODEL, as in mine=layers.py:Mine, got {entry!r}")
    return name.strip(), target.strip()


def is_file(target: str) -> bool:
    could_be_one = ":" in target or target.endswith(".py")
    return could_be_one and not target.startswith((PYG, PYTHON, SKLEARN))


def absolute(entry: str, folder: Path = Path()) -> str:
    """Give a file its whole path, so that a saved experiment reruns from any folder."""
    name, target = split(entry, folder)
    if is_file(target):
        target = str((folder / Path(target).expanduser()).absolute())
    return f"{name}={target}" if name else target


def expand(
    entries: Iterable[str], everything: Iterable[str], atlas: Iterable[str] = ()
) -> list[str]:
    """Spell out `GROUPS`, and put built-in names in lower case. `atlas` is `all` by default."""
    everything = list(everything)
    groups = dict(zip(GROUPS, (everything, list(CORE), list(atlas) or everything), strict=True))
    expanded = []
    for name, target in map(split, entries):
        if ":" not in target and not is_file(target):
            target = target.lower()
        expanded += [f"{name}={target}"] if name else groups.get(target, [target])
    return list(dict.fromkeys(expanded))
