"""The built-in data sets, by name."""

from __future__ import annotations

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from suites.core.messages import unknown

if TYPE_CHECKING:
    from suites.data.dataset import Dataset

HETEROPHILOUS = (
    "minesweeper",
    "tolokers",
    "chameleon_filtered",
    "squirrel_filtered",
    "actor",
    "texas",
)
TU = ("nci1", "proteins", "enzymes", "imdb-binary")
MOLECULES = ("molesol", "molbace", "molbbbp")
# Each with its task.
GENERATED = {
    "warmth": "vertex",
    "tags": "vertex",
    "waves": "signal",
    "colourings": "graph",
    "compounds": "graph",
    "friends": "link",
}
# Each with its function.
SKILLS = {
    **{name: name for name in ("smooth", "contrast", "degree", "lookup")},
    **{"range": "far", "filter": "filtered", "shift": "shift", "isomorphism": "isomorphism"},
}
LOADERS = {
    "digits": "digits:signals",
    **dict.fromkeys(("digits_knn", "digits_500"), "digits:samples"),
    "cora": "planetoid:load",
    "citeseer": "planetoid:load",
    "mnist": "mnist:load",
    "20news": "news:load",
    **dict.fromkeys(HETEROPHILOUS, "heterophilous:load"),
    **dict.fromkeys(TU, "benchmarks:tu"),
    **dict.fromkeys(MOLECULES, "benchmarks:ogb"),
    **{name: f"generated:{name}" for name in GENERATED},
    **{name: f"skills:{function}" for name, function in SKILLS.items()},
}


def require(name: str, data_dir: Path | str | None) -> None:
    if (name := name.lower()) not in LOADERS:
        raise unknown("data set", name, LOADERS)
    bundled = LOADERS[name].startswith(("digits:", "generated:", "skills:"))
    if not (bundled or data_dir is None or Path(data_dir).is_dir()):
        raise ValueError(f"--data-dir {data_dir} is not a folder")


def load(name: str, data_dir: Path | str | None = None) -> Dataset:
    require(name := name.lower(), data_dir)
    loader = pkgutil.resolve_name(f"suites.data.{LOADERS[name]}")
    return loader(name, None if data_dir is None else Path(data_dir))
