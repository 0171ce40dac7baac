"""Cora and CiteSeer (Sen et al.), with the public split of Yang et al."""

from __future__ import annotations

import hashlib
import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from suites.core.notes import Note
from suites.data import files
from suites.data.dataset import NO_LABEL, Dataset, Split
from unified import Graph

URL = "https://github.com/kimiyoung/planetoid/raw/master/data"
FOLDERS = {"cora": "Cora", "citeseer": "CiteSeer"}
PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
VALIDATION = 500


def _unpickle(path: Path) -> Any:
    content = path.read_bytes()
    # Checked again on the very bytes that are unpickled, since a pickle can run any code.
    if hashlib.sha256(content).hexdigest() not in files.CHECKSUMS.values():
        raise ValueError(f"{path} is not the published file")
    with warnings.catch_warnings(action="ignore"):  # they name NumPy's and SciPy's old modules
        return pickle.loads(content, encoding="latin1")


def load(name: str, data_dir: Path | None) -> Dataset:
    urls = {f"{FOLDERS[name]}/raw/ind.{name}.{part}": f"{URL}/ind.{name}.{part}" for part in PARTS}
    *pickles, index = files.fetch(urls, data_dir)
    # `y` has the training labels, and `known_x` and `known_y` every vertex but the test ones.
    y, known_x, known_y, test_x, test_y, neighbours = map(_unpickle, pickles)
    test = np.loadtxt(index, dtype=np.int64)
    rows = np.concatenate([np.arange(len(known_y)), test])
    count = int(rows.max()) + 1

    listed = sp.vstack([known_x, test_x]).tocoo()
    features = sp.csr_array((listed.data, (rows[listed.row], listed.col)), (count, listed.shape[1]))
    labels = np.full(count, NO_LABEL)
    labels[rows] = np.concatenate([known_y, test_y]).argmax(1)
    pairs = np.array([(i, j) for i, others in neighbours.items() for j in others if i != j])
    graph = Graph(np.unique(np.concatenate([pairs, pairs[:, ::-1]]), axis=0).T, count)

    split = Split(np.arange(len(y)), np.arange(len(y), len(y) + VALIDATION), np.sort(test))
    scaling = "each row of features is scaled to sum to 1, unless raw_features is set"
    notes = [Note("rows_scaled", scaling)]
    if count > len(rows):
        unlisted = f"{count - len(rows)} vertices have no features or label, and join no split"
        notes.append(Note("unlabelled_rows", unlisted))
    scaled, raw = (sp.csr_array(x, dtype=np.float32) for x in (normalize(features, "l1"), features))
    classes = tuple(map(str, range(y.shape[1])))
    return Dataset(
        name,
        "vertex",
        graph,
        scaled,
        labels,
        classes,
        (split,),
        notes=tuple(notes),
        raw_features=raw,
    )
