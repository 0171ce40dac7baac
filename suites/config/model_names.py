"""How a model is asked for: NAME=TARGET, or the target alone.

A target is a built-in name, FILE.py:CLASS, pyg:CLASS, or python:CLASS#MARK for an object that was
handed to `compare`.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from suites.core.messages import unknown

CORE = ("fc", "conv", "chebnet", "gcn", "gat", "tagcn")
GROUPS = ("all", "core", "atlas")
PYG, PYTHON = "pyg:", "python:"
FORMS = ("FILE.py:CLASS", "pyg:CLASS")
# What the registry holds, which needs torch. A mistyped name is refused without waiting for that.
LAYERS = (
    "fc", "conv", "chebnet", "gcn", "gat", "tagcn", "linear", "polynomial", "spline",
    "nonparametric", "sgc", "appnp", "gpr", "sage", "gatv2", "learned", "graphconv", "ssg",
    "lg", "clustergcn", "mixhop", "le", "mf", "dirgnn", "gcnii", "transformer", "agnn", "fagcn",
    "feast", "eg", "resgated", "rgcn", "monet", "nnconv", "pdn", "splinecnn", "gin", "arma",
    "gatedgraph", "antisymmetric", "gps", "bernnet", "chebnetii", "jacobiconv",
)  # fmt: skip
OUTSIDE, CLASSICAL = ("gine", "pna", "gatedgcn"), ("svm", "naive_bayes")


def layers() -> list[str]:
    """With any that a program has added to the library."""
    return list(getattr(sys.modules.get("unified.layers"), "REGISTRY", LAYERS))


def built_in() -> list[str]:
    return [*layers(), *OUTSIDE, *CLASSICAL]


def require(target: str, choices: Sequence[str], forms: Sequence[str] = FORMS) -> None:
    """Refuse a name that is none of the choices, or a file that is not there."""
    if is_file(target):
        file_of(target)
    elif ":" not in target and target not in choices:
        raise unknown("model", target, dict.fromkeys([*choices, *forms]))


def require_layers(entries: Iterable[str]) -> None:
    """For the commands that look at S. Why one of `OUTSIDE` has none is for the registry to say."""
    for _, target in map(split, expand(entries, ())):
        if target not in OUTSIDE:
            require(target, layers(), FORMS[:1])


def file_of(target: str) -> Path:
    """Of FILE.py:CLASS."""
    if target.endswith(".py"):
        raise ValueError(f"name the class too, as in {target}:MyLayer")
    if not (path := Path(target.rpartition(":")[0]).expanduser().absolute()).is_file():
        raise ValueError(f"no such layer file: {path}")
    return path


def split(entry: str, folder: Path = Path()) -> tuple[str, str]:
    """The row's name, or "", and the target. A path may have "=" in it.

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
    return (":" in target or target.endswith(".py")) and not target.startswith((PYG, PYTHON))


def absolute(entry: str, folder: Path = Path()) -> str:
    """With a file's whole path, so that a saved experiment reruns from any folder."""
    name, target = split(entry, folder)
    if is_file(target):
        target = str((folder / Path(target).expanduser()).absolute())
    return f"{name}={target}" if name else target


def expand(
    entries: Iterable[str], everything: Iterable[str], atlas: Iterable[str] = ()
) -> list[str]:
    """With built-in names in lower case, and `GROUPS` spelled out. `atlas` is `all` by default."""
    every, found = list(everything), []
    groups = dict(zip(GROUPS, (every, list(CORE), list(atlas) or every), strict=True))
    for name, target in map(split, entries):
        target = target if ":" in target or is_file(target) else target.lower()
        found += [f"{name}={target}"] if name else groups.get(target, [target])
    return list(dict.fromkeys(found))
