"""What a results folder keeps of each data set, so that a trial can find its data again.

For files, that is where they are and how they were read. Data that was only in memory is copied.
"""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from suites.core import storage
from suites.core.notes import Note
from suites.data import catalogue, links
from suites.data.dataset import Dataset, Split
from suites.data.io import load as user_files
from unified import Graph

FORMAT = 1
_SPARSE = ("data", "indices", "indptr")
# The fields of a `Dataset` that are stored as arrays, and those that are stored as JSON.
_ARRAYS = ("labels", "edge_attr", "parts", "ids", "pairs", "copy_groups", "sides")
_FACTS = (
    "name",
    "task",
    "target",
    "classes",
    "shape",
    "structural",
    "categories",
    "arc_categories",
    "by_accuracy",
    "validation_share",
    "edge_types",
)


def load(name: str, request: dict[str, Any], data_dir: str | None, task: str = "") -> Dataset:
    """The user's files if `request` names some, or else the built-in set."""
    return user_files.files(request, task) if request else catalogue.load(name, data_dir or None)


def as_task(data: Dataset, task: str | None) -> Dataset:
    """What `--task` makes of the data. Only links can be asked of data that is for another."""
    if task == "link":
        return links.of(data)
    if task and task != data.task:
        raise ValueError(
            f"--task {task}: {data.name} was read as a {data.task} task; --nodes gives vertices, "
            "--signals gives signals, and --graphs, --smiles or --graph-id give graphs"
        )
    return data


def point(folder: Path, fingerprint: str, request: dict[str, Any], data_dir: str) -> None:
    origin = {"format": FORMAT, "request": request, "data_dir": data_dir}
    storage.write(folder / f"{fingerprint[:16]}.json", json.dumps(origin))


def origin(folder: Path, fingerprint: str) -> tuple[dict[str, Any], str] | None:
    """The request and the data folder that `point` was given."""
    try:
        found = json.loads((folder / f"{fingerprint[:16]}.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return found["request"], found["data_dir"]


def copy(folder: Path, fingerprint: str, data: Dataset) -> None:
    """Store data that came from Python. Only files give a `schema` and `measurements`."""
    if storage.sound_zip(path := folder / f"{fingerprint[:16]}.npz"):
        return
    x: Any = data.features
    arrays = {"x": x} if isinstance(x, np.ndarray) else {k: getattr(x, k) for k in _SPARSE}
    arrays |= {"edge_index": data.graph.edge_index, "weight": data.graph.weight}
    arrays |= {key: value for key in _ARRAYS if (value := getattr(data, key)) is not None}
    for number, split in enumerate(data.stored_splits):
        arrays |= {f"{part}_{number}": rows for part, rows in split._asdict().items()}
    facts = {key: getattr(data, key) for key in _FACTS}
    facts |= {"format": FORMAT, "vertices": data.graph.num_vertices, "size": x.shape}
    facts["notes"] = [dataclasses.asdict(note) for note in data.notes]
    with storage.replacing(path) as partial:
        np.savez_compressed(partial, facts=json.dumps(facts), **arrays)


def copied(folder: Path, fingerprint: str) -> Dataset | None:
    if not storage.sound_zip(path := folder / f"{fingerprint[:16]}.npz"):
        return None
    with np.load(path) as stored:
        arrays = dict(stored)
    facts = json.loads(arrays["facts"].item())
    sparse = tuple(arrays.get(key) for key in _SPARSE)
    x = arrays["x"] if "x" in arrays else sp.csr_array(sparse, tuple(facts["size"]))
    count = sum(key.startswith("train_") for key in arrays)
    splits = tuple(Split(*(arrays[f"{part}_{n}"] for part in Split._fields)) for n in range(count))
    graph = Graph(arrays["edge_index"], facts["vertices"], arrays["weight"])
    fields: dict[str, Any] = {key: arrays.get(key) for key in _ARRAYS}
    for key in facts.keys() & _FACTS:
        fields[key] = tuple(facts[key]) if isinstance(facts[key], list) else facts[key]
    notes = tuple(Note(**note) for note in facts.get("notes", ()))
    return Dataset(graph=graph, features=x, stored_splits=splits, notes=notes, **fields)
