"""How a model is asked for: NAME=TARGET, or the target alone.

A target is a built-in name, FILE.py:CLASS, pyg:CLASS, or python:CLASS#MARK for an object that was
handed to `compare`.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

CORE = ("fc", "conv", "chebnet", "gcn", "gat", "tagcn")
GROUPS = ("all", "core", "atlas")
PYG, PYTHON = "pyg:", "python:"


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
