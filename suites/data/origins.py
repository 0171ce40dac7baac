"""Record in a results folder where each data set came from, so that a trial can find it again.

For files, the record says where they are and how they were read. Data that was only in memory is
copied.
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
from suites.data import catalogue, encodings, links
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
    "integers",
    "by_accuracy",
    "validation_share",
    "edge_types",
)


def load(name: str, request: dict[str, Any], data_dir: str | None, task: str = "") -> Dataset:
    """Load the user's files if `request` names some, or else the built-in set."""
    return user_files.files(request, task) if request else catalogue.load(name, data_dir or None)


def as_task(data: Dataset, task: str | None) -> Dataset:
    """Return the data for the task that `--task` names. Only links can replace its own task."""
    if task == "link":
        return links.as_link_task(data)
    if task and task != data.task:
        raise ValueError(
            f"--task {task}: {data.name} was read as a {data.task} task; --nodes gives vertices, "
            "--signals gives signals, and --graphs, --smiles or --graph-id give graphs"
        )
    return data


def record_source(folder: Path, fingerprint: str, request: dict[str, Any], data_dir: str) -> None:
    """Record the request and the data folder from which the data can be read again."""
    record = {"format": FORMAT, "request": request, "data_dir": data_dir}
    storage.write(_path(folder, fingerprint, "json"), json.dumps(record))


def recorded_source(folder: Path, fingerprint: str) -> tuple[dict[str, Any], str] | None:
    """Return the request and the data folder that `record_source` recorded, or None."""
    try:
        record = json.loads(_path(folder, fingerprint, "json").read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record["request"], record["data_dir"]


def store_copy(folder: Path, fingerprint: str, data: Dataset) -> None:
    """Store data that came from Python. Only files give a `schema` and `measurements`."""
    path = _path(folder, fingerprint, "npz")
    if storage.sound_zip(path):
        return
    x: Any = data.features
    arrays = {"x": x} if isinstance(x, np.ndarray) else {key: getattr(x, key) for key in _SPARSE}
    arrays |= {"edge_index": data.graph.edge_index, "weight": data.graph.weight}
    arrays |= {key: getattr(data, key) for key in _ARRAYS if getattr(data, key) is not None}
    arrays |= data.given_encodings
    if data.smiles is not None:
        arrays["smiles"] = np.array("\n".join(data.smiles))
    for number, split in enumerate(data.stored_splits):
        arrays |= {f"{part}_{number}": rows for part, rows in split._asdict().items()}
    facts = {key: getattr(data, key) for key in _FACTS}
    facts |= {"format": FORMAT, "vertices": data.graph.num_vertices, "size": x.shape}
    facts["notes"] = [dataclasses.asdict(note) for note in data.notes]
    with storage.replacing(path) as partial:
        np.savez_compressed(partial, facts=json.dumps(facts), **arrays)


def load_copy(folder: Path, fingerprint: str) -> Dataset | None:
    """Return the data that `store_copy` stored, or None if its file is missing or damaged."""
    path = _path(folder, fingerprint, "npz")
    if not storage.sound_zip(path):
        return None
    with np.load(path) as stored:
        arrays = dict(stored)
    facts = json.loads(arrays["facts"].item())
    if "x" in arrays:
        x = arrays["x"]
    else:
        x = sp.csr_array(tuple(arrays[key] for key in _SPARSE), tuple(facts["size"]))
    count = sum(key.startswith("train_") for key in arrays)
    splits = tuple(Split(*(arrays[f"{part}_{n}"] for part in Split._fields)) for n in range(count))
    graph = Graph(arrays["edge_index"], facts["vertices"], arrays["weight"])
    fields: dict[str, Any] = {key: arrays.get(key) for key in _ARRAYS}
    for key in facts.keys() & _FACTS:
        fields[key] = tuple(facts[key]) if isinstance(facts[key], list) else facts[key]
    fields["given_encodings"] = {key: arrays[key] for key in encodings.ATTRIBUTES if key in arrays}
    if "smiles" in arrays:
        fields["smiles"] = np.array(arrays["smiles"].item().split("\n"), object)
    notes = tuple(Note(**note) for note in facts.get("notes", ()))
    return Dataset(graph=graph, features=x, stored_splits=splits, notes=notes, **fields)


def _path(folder: Path, fingerprint: str, suffix: str) -> Path:
    return folder / f"{fingerprint[:16]}.{suffix}"
