"""The built-in data sets, by name. A new one is one entry of `DATASETS`."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from suites.core.messages import unknown

if TYPE_CHECKING:
    from suites.data.dataset import Dataset


@dataclass(frozen=True)
class Source:
    """Where a data set comes from.

    `loader` is called with the name and `--data-dir`. Ours are given as "MODULE:FUNCTION" within
    this package, so that the catalogue imports nothing slow. `contents` completes the sentence "The
    data are …". A data set whose `suite` has no recipe of its own gets the default of its task.
    """

    loader: str | Callable[[str, Path | None], Dataset]
    suite: str
    contents: str
    needs_files: bool = True


def _bundled(loader: str, suite: str, contents: str = "generated") -> Source:
    return Source(loader, suite, contents, needs_files=False)


def _heterophilous(contents: str) -> Source:
    return Source("heterophilous:load", "heterophilous", contents)


_CITATIONS = Source("planetoid:load", "citation", "papers with their words, joined by citations")
_WIKIPEDIA = _heterophilous("Wikipedia pages, joined by links")
_PROTEINS = Source("benchmarks:tu", "graphs", "protein structures")
_MOLECULES = Source("benchmarks:ogb", "molecules", "molecules")
_PIXELS = "images of handwritten digits, as signals on the grid of pixels"
_NEIGHBOURS = "images of handwritten digits, each joined to its 10 nearest"

DATASETS = {
    "digits": _bundled("digits:signals", "digits", f"8 × 8 {_PIXELS}"),
    "digits_knn": _bundled("digits:samples", "semi-supervised", _NEIGHBOURS),
    "digits_500": _bundled("digits:samples", "small", f"500 {_NEIGHBOURS}"),
    "cora": _CITATIONS,
    "citeseer": _CITATIONS,
    "mnist": Source("mnist:load", "mnist", f"28 × 28 {_PIXELS}"),
    "20news": Source("news:load", "20news", "newsgroup posts, as signals on a graph of words"),
    "minesweeper": _heterophilous(
        "the cells of a minesweeper board, with counts of the mines around some"
    ),
    "tolokers": _heterophilous("crowd workers, joined where they shared a task"),
    "chameleon_filtered": _WIKIPEDIA,
    "squirrel_filtered": _WIKIPEDIA,
    "actor": _heterophilous("actors, joined where they share a Wikipedia page"),
    "texas": _heterophilous("a university's web pages, joined by links"),
    "nci1": Source("benchmarks:tu", "graphs", "molecules"),
    "proteins": _PROTEINS,
    "enzymes": _PROTEINS,
    "imdb-binary": Source("benchmarks:tu", "graphs", "actors' circles of co-stars"),
    "molesol": _MOLECULES,
    "molbace": _MOLECULES,
    "molbbbp": _MOLECULES,
    "warmth": _bundled("generated:warmth", "generated"),
    "tags": _bundled("generated:tags", "generated"),
    "waves": _bundled("generated:waves", "generated"),
    "colourings": _bundled("generated:colourings", "generated"),
    "compounds": _bundled("generated:compounds", "generated"),
    "friends": _bundled("generated:friends", "generated"),
    "smooth": _bundled("skills:smooth", "skills"),
    "contrast": _bundled("skills:contrast", "skills"),
    "degree": _bundled("skills:degree", "skills"),
    "lookup": _bundled("skills:lookup", "skills"),
    "range": _bundled("skills:far", "skills"),
    "filter": _bundled("skills:filtered", "skills"),
    "shift": _bundled("skills:shift", "skills"),
    "isomorphism": _bundled("skills:isomorphism", "skills"),
}


def suites() -> dict[str, list[str]]:
    """Return the names of each suite's data sets."""
    members: dict[str, list[str]] = {}
    for name, source in DATASETS.items():
        members.setdefault(source.suite, []).append(name)
    return members


def require(name: str, data_dir: Path | str | None) -> None:
    """Refuse an unknown name, or a `data_dir` that is needed and is no folder."""
    name = name.lower()
    if name not in DATASETS:
        raise unknown("data set", name, DATASETS)
    if DATASETS[name].needs_files and data_dir is not None and not Path(data_dir).is_dir():
        raise ValueError(f"--data-dir {data_dir} is not a folder")


def load(name: str, data_dir: Path | str | None = None) -> Dataset:
    name = name.lower()
    require(name, data_dir)
    loader = DATASETS[name].loader
    function = pkgutil.resolve_name(f"suites.data.{loader}") if isinstance(loader, str) else loader
    return function(name, None if data_dir is None else Path(data_dir))
