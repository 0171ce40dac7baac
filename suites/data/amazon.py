"""The Amazon and Coauthor graphs of Shchur et al. (2018), with the split of Luo et al. (2024)."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from suites.data import counts, files, planetoid
from suites.data.dataset import Dataset, Split, undirected
from suites.data.io import load as user_files
from unified import Graph

URL = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
SPLITS_URL = "https://raw.githubusercontent.com/LUOyk1999/tunedGNN/23f9604/medium_graph/data"
# Each has its folder as PyG names it, its file, and the file of its split.
FILES = {
    "photo": ("Photo", "amazon_electronics_photo.npz", "amazon-photo_split.npz"),
    "computers": ("Computers", "amazon_electronics_computers.npz", "amazon-computer_split.npz"),
    "cs": ("CS", "ms_academic_cs.npz", "coauthor-cs_split.npz"),
    "physics": ("Physics", "ms_academic_phy.npz", "coauthor-physics_split.npz"),
}


def load(name: str, data_dir: Path | None) -> Dataset:
    """Load it as PyG does: undirected, without loops, and with each feature 0 or 1."""
    folder, file, split_file = FILES[name]
    urls = {
        f"{folder}/raw/{file}": f"{URL}/{file}",
        f"tunedGNN/{split_file}": f"{SPLITS_URL}/{split_file}",
    }
    path, split_path = (
        files.fetch({key: urls[key]}, data_dir, files.is_whole_zip)[0] for key in urls
    )
    read = user_files.files({"graph": path, "directed": True})
    graph, features = (
        Graph.from_scipy(undirected(read)),
        sp.csr_array(read.features > 0, dtype=float),
    )
    data = counts.noted(Dataset(name, "vertex", graph, features, read.labels, read.classes))
    split = _split(split_path, graph.num_vertices)
    return planetoid.with_scaled_rows(replace(data, stored_splits=(split,)))


def _split(path: Path, vertices: int) -> Split:
    with np.load(path, allow_pickle=False) as stored:
        parts = [np.sort(stored[key]) for key in ("train", "valid", "test") if key in stored]
    if len(parts) < 3 or not np.array_equal(np.sort(np.concatenate(parts)), np.arange(vertices)):
        raise ValueError(
            f"{path} is not a split of {vertices:,} vertices: get it from {SPLITS_URL}"
        )
    return Split(*parts)
