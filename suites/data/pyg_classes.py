"""Any of PyG's data set classes, named as pyg:CLASS or pyg:CLASS:NAME.

PyG downloads into the user's cache. With `--data-dir`, the raw files are copied from there into a
temporary folder, since PyG writes beside them as it processes them.
"""

from __future__ import annotations

import contextlib
import inspect
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

import numpy as np
import torch
from filelock import FileLock
from torch_geometric import datasets, seed_everything
from torch_geometric.data import Batch, Data, Dataset

from suites.config import assignments
from suites.core import storage
from suites.core.messages import first_line, listed, unknown
from suites.data import counts, dataset
from suites.data.catalogue import PYG
from suites.data.io import load as user_data
from suites.data.io import pyg, splits

# A class whose `split` has one of these defaults loads one part of its split at a time.
PART_DEFAULTS = ("train", "trainval", None)


class Absent(ValueError):
    """`--data-dir` lacks a file that the class needs."""


def zinc(name: str, data_dir: Path | None) -> dataset.Dataset:
    """Load the usual 12,000 molecules of ZINC."""
    return counts.noted(load(name, data_dir, "ZINC:subset=true"))


def load(name: str, data_dir: Path | None, call: str = "") -> dataset.Dataset:
    """Load the class that the name spells out, or else the one that `call` does."""
    class_name, *words = (call or name.removeprefix(PYG)).split(":")
    cls = _class(class_name)
    arguments = _arguments(cls, words)
    try:
        with _rooted(cls, data_dir) as (rooted, root), _quietly_seeded():
            parts = _parts(rooted, arguments | root)
            graphs = _joined(parts)
            return replace(user_data.in_memory(graphs), name=name)
    except Exception as error:  # PyG's classes raise all kinds, and assert their names
        cause = first_line(error) or _failed_check(error)
        raise ValueError(f"{name} can't be loaded: {cause}") from error


def _failed_check(error: Exception) -> str:
    return f"PyG refuses it with {type(error).__name__}, as it does a NAME that it doesn't know"


def _class(name: str) -> type:
    classes = {
        key: value
        for key, value in vars(datasets).items()
        if isinstance(value, type) and issubclass(value, Dataset)
    }
    if name not in classes:
        raise unknown("data set class of PyG", name, classes)
    if name in datasets.hetero_datasets or name in datasets.hyper_datasets:
        raise ValueError(
            f"{PYG}{name} holds a heterogeneous graph or a hypergraph: no task has one"
        )
    return classes[name]


def _arguments(cls: type, words: list[str]) -> dict[str, Any]:
    """Return the class's arguments. Each word is the next of them, or else KEY=VALUE."""
    parameters = dict(inspect.signature(cls).parameters)
    parameters.pop("root", None)
    in_order = [word for word in words if "=" not in word]
    takes_words = [key for key in parameters if "transform" not in key and key != "pre_filter"]
    if len(in_order) > len(takes_words):
        raise ValueError(f"{PYG}{cls.__name__} takes no NAME such as {in_order[-1]!r}")
    arguments: dict[str, Any] = {}
    for key, word in zip(takes_words, in_order, strict=False):
        is_text = isinstance(parameters[key].default, str | None | type)  # `empty` is a class
        if not is_text:
            raise ValueError(f"{PYG}{cls.__name__} takes no NAME: give an option as :{key}=VALUE")
        arguments[key] = word
    for word in words:
        if "=" in word:
            arguments |= assignments.assignment(word, f"{PYG}{cls.__name__}")
    if "root" in arguments:
        raise ValueError(f"{PYG}{cls.__name__} gets its root from --data-dir")
    missing = [
        key
        for key, parameter in parameters.items()
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
        if key not in arguments
    ]
    if missing:
        spelled = ":".join([cls.__name__, *words, *map(str.upper, missing)])
        raise ValueError(f"{cls.__name__} needs its {listed(missing)}, as in {PYG}{spelled}")
    return arguments


@contextlib.contextmanager
def _rooted(cls: type, data_dir: Path | None) -> Iterator[tuple[type, dict[str, str]]]:
    """Yield the class to call, and its `root` if it has files."""
    if "root" not in inspect.signature(cls).parameters:
        yield cls, {}
    elif data_dir is None:
        root = storage.cache() / "pyg" / cls.__name__
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{root}.lock"):
            yield cls, {"root": str(root)}
    else:
        with tempfile.TemporaryDirectory() as folder, mock.patch("socket.getaddrinfo", _no_fetch):
            yield _copying(cls, data_dir), {"root": folder}


def _no_fetch(host: object, *arguments: Any, **options: Any) -> NoReturn:
    raise Absent(f"it would fetch from {host}: leave out --data-dir to download")


def _copying(cls: type, data_dir: Path) -> type:
    """Return a subclass that copies its raw files from `data_dir` in place of downloading them."""

    def download(self: Any) -> None:
        raw = Path(self.raw_dir).relative_to(self.root)
        names = [Path(path).relative_to(self.raw_dir) for path in self.raw_paths]
        if not names:
            return
        # PyG's users give a class its own folder, or the one folder of all their data.
        places = [data_dir / cls.__name__ / raw, data_dir / raw]
        for place in places:
            if place.is_dir() and all((place / name).exists() for name in names):
                _copy(place, Path(self.raw_dir))
                return
        raise Absent(
            f"missing {listed(map(str, names))}: put PyG's raw files in {places[0]}, or leave out "
            "--data-dir to download"
        )

    return type(cls.__name__, (cls,), {"download": download})


def _copy(source: Path, target: Path) -> None:
    """Copy the files without their permissions, since the source may be read-only."""
    for file in filter(Path.is_file, source.rglob("*")):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


@contextlib.contextmanager
def _quietly_seeded() -> Iterator[None]:
    """Make a generated set or a drawn split the same each time, and keep its output off stdout."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]), contextlib.redirect_stdout(sys.stderr):
            seed_everything(0)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _parts(cls: type, arguments: dict[str, Any]) -> dict[str, Any]:
    """Build each part of the class's own split, or else the whole set under the name ""."""
    parameters = inspect.signature(cls).parameters
    choices: dict[str, dict[str, Any]] = {"": {}}
    if "split" in parameters.keys() - arguments and parameters["split"].default in PART_DEFAULTS:
        choices = {part: {"split": part} for part in ("train", "val", "test")}
    elif "train" in parameters.keys() - arguments and parameters["train"].default is True:
        choices = {"train": {"train": True}, "test": {"train": False}}
    parts = {part: cls(**arguments, **choice) for part, choice in choices.items()}
    if len(parts) > 1 and _is_same(parts["train"], parts["test"]):  # as CSL, which has no split
        return {"": parts["train"]}
    return parts


def _is_same(first: Any, second: Any) -> bool:
    if len(first) != len(second):
        return False
    pairs = ((a.edge_index, b.edge_index) for a, b in zip(first, second, strict=True))
    return all(a is not None and torch.equal(a, b) for a, b in pairs) and all(
        a.x is None or torch.equal(a.x, b.x) for a, b in zip(first, second, strict=True)
    )


def _without_lone_mask(graphs: Any) -> Any:
    """Drop a `train_mask` that leaves no rows to score, as KarateClub's, so that one is drawn."""
    if len(graphs) != 1 or splits.keys_among(graphs[0].keys()) != ["train_mask"]:
        return graphs
    graph = graphs[0].clone()
    del graph.train_mask
    return graph


def _joined(parts: dict[str, Any]) -> Any:
    """Return what `compare` takes. Graphs with labelled vertices become one, with masks."""
    if "" in parts:
        return _without_lone_mask(parts[""])
    listed_parts = {part: list(graphs) for part, graphs in parts.items()}
    graphs = [graph for of_part in listed_parts.values() for graph in of_part]
    if not (all(isinstance(graph, Data) for graph in graphs) and pyg.labels_vertices(graphs)):
        return listed_parts
    sizes = [sum(graph.num_nodes for graph in of_part) for of_part in listed_parts.values()]
    union = Batch.from_data_list(graphs).to_dict()
    del union["batch"], union["ptr"]
    return Data(**union, split=np.repeat(list(listed_parts), sizes))
