"""Cora, CiteSeer and PubMed (Sen et al.), with the public split of Yang et al."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from suites.core.notes import Note
from suites.data import counts, files
from suites.data.dataset import NO_LABEL, Dataset, Split
from unified import Graph

URL = "https://github.com/kimiyoung/planetoid/raw/master/data"
FOLDERS = {"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed"}
PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
VALIDATION = 500


def load(name: str, data_dir: Path | None) -> Dataset:
    urls = {f"{FOLDERS[name]}/raw/ind.{name}.{part}": f"{URL}/ind.{name}.{part}" for part in PARTS}
    is_pinned = urls.keys() <= files.CHECKSUMS.keys()
    *pickles, index = files.fetch(urls, data_dir, files.is_pinned if is_pinned else files.exists)
    # `y` has the training labels, and `known_x` and `known_y` every vertex but the test ones.
    y, known_x, known_y, test_x, test_y, neighbours = map(files.unpickled, pickles)
    test = np.loadtxt(index, dtype=np.int64)
    rows = np.concatenate([np.arange(len(known_y)), test])
    count = int(rows.max()) + 1

    listed = sp.vstack([known_x, test_x]).tocoo()
    features = sp.csr_array((listed.data, (rows[listed.row], listed.col)), (count, listed.shape[1]))
    labels = np.full(count, NO_LABEL)
    labels[rows] = np.concatenate([known_y, test_y]).argmax(1)
    pairs = np.array([(i, j) for i, others in neighbours.items() for j in others if i != j])
    graph = Graph(np.unique(np.concatenate([pairs, pairs[:, ::-1]]), axis=0).T, count)

    validation = np.arange(len(y), min(len(y) + VALIDATION, len(known_y)))
    split, notes = Split(np.arange(len(y)), validation, np.sort(test)), []
    if count > len(rows):
        unlisted = f"{count - len(rows)} vertices have no features or label, and join no split"
        notes.append(Note("unlabelled_rows", unlisted))
    classes = tuple(map(str, range(y.shape[1])))
    data = Dataset(name, "vertex", graph, features, labels, classes, (split,), notes=tuple(notes))
    return counts.noted(with_scaled_rows(data))


def with_scaled_rows(data: Dataset) -> Dataset:
    """Scale each vertex's sparse features to sum to 1, and keep the raw ones beside them."""
    scaled, raw = (
        sp.csr_array(x, dtype=np.float32) for x in (normalize(data.features, "l1"), data.features)
    )
    text = "each row of features is scaled to sum to 1, unless raw_features is set"
    notes = (Note("rows_scaled", text), *data.notes)
    return replace(data, features=scaled, raw_features=raw, notes=notes)
