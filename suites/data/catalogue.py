"""The built-in data sets by name, and PyG's as pyg:CLASS. A new one is an entry of `DATASETS`."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from suites.config.protocols import amazon, citation, molecules, signals, tu
from suites.config.protocols.heterophilous import HETEROPHILY
from suites.config.suite import Suite
from suites.core.messages import unknown

if TYPE_CHECKING:
    from suites.data.dataset import Dataset


PYG = "pyg:"


@dataclass(frozen=True)
class Source:
    """A built-in data set: where it comes from, and how it is used.

    `loader` is called with the name and `--data-dir`, and gives the data with its split. Ours are
    given as "MODULE:FUNCTION" within this package, so that the catalogue imports nothing slow.
    `suite` is the name under which `--suite` runs it, and `contents` completes the sentence "The
    data are …". `protocol` has its models, metric, recipes and published figures, and is by default
    its task's. One that is not `tried` has only been read from small files in its layout.
    """

    loader: str | Callable[[str, Path | None], Dataset]
    suite: str
    contents: str
    protocol: Suite | None = None
    needs_files: bool = True
    tried: bool = True


def _bundled(
    loader: str, suite: str, contents: str = "generated", protocol: Suite | None = None
) -> Source:
    return Source(loader, suite, contents, protocol, needs_files=False)


def _heterophilous(contents: str) -> Source:
    return Source("heterophilous:load", "heterophilous", contents, HETEROPHILY)


def _large_heterophilous(contents: str) -> Source:
    return Source(
        "heterophilous:unpinned", "heterophilous-large", contents, HETEROPHILY, tried=False
    )


def _tu(contents: str) -> Source:
    return Source("benchmarks:tu", "graphs", contents, tu.TU)


_PAPERS = "papers with their words, joined by citations"
_CITATIONS = Source("planetoid:load", "citation", _PAPERS, citation.CITATION)
_WIKIPEDIA = _heterophilous("Wikipedia pages, joined by links")
_PROTEINS = _tu("protein structures")
_MOLECULES = Source("benchmarks:ogb", "molecules", "molecules", molecules.OGB)
_PIXELS = "images of handwritten digits, as signals on the grid of pixels"
_NEIGHBOURS = "images of handwritten digits, each joined to its 10 nearest"
_PRODUCTS = "products with the words of their reviews, joined where they are bought together"
_AUTHORS = "authors with their keywords, joined where they wrote a paper together"

DATASETS = {
    "digits": _bundled("digits:signals", "digits", f"8 × 8 {_PIXELS}", signals.DIGITS),
    "digits_knn": _bundled("digits:samples", "semi-supervised", _NEIGHBOURS),
    "digits_500": _bundled("digits:samples", "small", f"500 {_NEIGHBOURS}"),
    "cora": _CITATIONS,
    "citeseer": _CITATIONS,
    "pubmed": Source("planetoid:load", "pubmed", _PAPERS, citation.CITATION, tried=False),
    "arxiv": Source("arxiv:load", "arxiv", _PAPERS, citation.ARXIV, tried=False),
    "photo": Source("amazon:load", "amazon", _PRODUCTS, amazon.PHOTO),
    "computers": Source("amazon:load", "amazon", _PRODUCTS, amazon.COMPUTERS),
    "cs": Source("amazon:load", "coauthor", _AUTHORS, amazon.CS),
    "physics": Source("amazon:load", "coauthor", _AUTHORS, amazon.PHYSICS, tried=False),
    "mnist": Source("mnist:load", "mnist", f"28 × 28 {_PIXELS}", signals.MNIST),
    "20news": Source(
        "news:load", "20news", "newsgroup posts, as signals on a graph of words", signals.NEWS
    ),
    "minesweeper": _heterophilous(
        "the cells of a minesweeper board, with counts of the mines around some"
    ),
    "tolokers": _heterophilous("crowd workers, joined where they shared a task"),
    "chameleon_filtered": _WIKIPEDIA,
    "squirrel_filtered": _WIKIPEDIA,
    "actor": _heterophilous("actors, joined where they share a Wikipedia page"),
    "texas": _heterophilous("a university's web pages, joined by links"),
    "roman-empire": _large_heterophilous("the words of an article, joined by order and syntax"),
    "amazon-ratings": _large_heterophilous("products, joined where they are bought together"),
    "questions": _large_heterophilous("users of a site, joined where one answered the other"),
    "nci1": _tu("molecules"),
    "proteins": _PROTEINS,
    "enzymes": _PROTEINS,
    "imdb-binary": _tu("actors' circles of co-stars"),
    "molesol": _MOLECULES,
    "molbace": _MOLECULES,
    "molbbbp": _MOLECULES,
    "molhiv": Source("benchmarks:ogb", "molhiv", "molecules", molecules.MOLHIV),
    "zinc": Source("pyg_classes:zinc", "zinc", "molecules", molecules.ZINC, tried=False),
    "peptides-func": Source("peptides:load", "peptides-func", "peptides", molecules.PEPTIDES),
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


def spelled(name: str) -> str:
    """Return a name as a plan has it. Only PyG's keep their capitals, which its folders have."""
    return PYG + name[len(PYG) :] if name.lower().startswith(PYG) else name.lower()


def has(name: str) -> bool:
    return name in DATASETS or name.startswith(PYG)


def source_of(name: str) -> Source:
    name = spelled(name)
    if not has(name):
        raise unknown("data set", name, [*DATASETS, f"{PYG}CLASS"])
    return DATASETS.get(name) or Source("pyg_classes:load", "pyg", f"PyG's {name[len(PYG) :]}")


def require(name: str, data_dir: Path | str | None) -> None:
    """Refuse an unknown name, or a `data_dir` that is needed and is no folder."""
    if source_of(name).needs_files and data_dir is not None and not Path(data_dir).is_dir():
        raise ValueError(f"--data-dir {data_dir} is not a folder")


def load(name: str, data_dir: Path | str | None = None) -> Dataset:
    require(name, data_dir)
    loader = source_of(name).loader
    function = pkgutil.resolve_name(f"suites.data.{loader}") if isinstance(loader, str) else loader
    return function(spelled(name), None if data_dir is None else Path(data_dir))
