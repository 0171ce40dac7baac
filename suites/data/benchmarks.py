"""Load public sets of graphs: TU's, with the folds of Errica et al. (2020), and OGB's molecules.

Their publishers repack them, so a file is checked by the counts of its graphs, vertices and edges,
and not by a hash.
"""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from suites.data import files
from suites.data.dataset import Dataset, Split
from suites.data.io import load

TU_URL = "https://www.chrsmrrs.com/graphkerneldatasets"
FOLDS_URL = "https://raw.githubusercontent.com/diningphil/gnn-comparison/c524e97/data_splits"
OGB_URL = "https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download"
FOLDS = 10


class Source(NamedTuple):
    """The published files of one set.

    `counts` are its numbers of graphs, vertices and edges. `folds` is the folder that has its
    folds. Without `attributes`, a vertex has only its label as a feature.
    """

    file: str
    counts: tuple[int, int, int]
    folds: str = "CHEMICAL"
    attributes: bool = True


SOURCES = {
    "nci1": Source("NCI1", (4110, 122_747, 132_753)),
    "proteins": Source("PROTEINS_full", (1113, 43_471, 81_044), attributes=False),
    "enzymes": Source("ENZYMES", (600, 19_580, 37_282)),
    "imdb-binary": Source("IMDB-BINARY", (1000, 19_773, 96_531), "COLLABORATIVE_DEGREE"),
    "molesol": Source("esol", (1128, 14_991, 15_428)),
    "molbace": Source("bace", (1513, 51_577, 55_768)),
    "molbbbp": Source("bbbp", (2039, 49_068, 52_921)),
    "molhiv": Source("hiv", (41_127, 1_049_163, 1_129_688)),
}


def tu(name: str, data_dir: Path | None) -> Dataset:
    """Load a set of the TU collection with its ten folds. It is ranked by accuracy."""
    source = SOURCES[name]
    data = _fetch_graphs(name, f"TU/{source.file}.zip", f"{TU_URL}/{source.file}.zip", data_dir)
    return replace(data, stored_splits=_fetch_folds(source, data_dir), by_accuracy=True)


def ogb(name: str, data_dir: Path | None) -> Dataset:
    """Load OGB's molecules from the folder that OGB's own loader leaves, or else from the zip."""
    archive, folder = f"{SOURCES[name].file}.zip", f"ogb/ogbg_{name}"
    is_unpacked = data_dir is not None and (data_dir / folder).is_dir()
    file = folder if is_unpacked else f"ogb/{archive}"
    return _fetch_graphs(name, file, f"{OGB_URL}/{archive}", data_dir)


def _fetch_graphs(name: str, file: str, url: str, data_dir: Path | None) -> Dataset:
    """Return the graphs that were read to check the file, so that it is parsed only once."""
    source = SOURCES[name]
    checked: list[Dataset] = []

    def intact(path: Path, _: str) -> bool:
        try:
            data = load.folder(path, source.attributes)
        except (ValueError, FileNotFoundError):
            return False
        checked.append(data)
        sources, targets = data.graph.edge_index.numpy()
        edges = int((sources < targets).sum())
        return (len(data.labels), data.graph.num_vertices, edges) == source.counts

    files.fetch({file: url}, data_dir, intact)
    return replace(checked[-1], name=name)


def _fetch_folds(source: Source, data_dir: Path | None) -> tuple[Split, ...]:
    checked: list[tuple[Split, ...]] = []

    def intact(path: Path, _: str) -> bool:
        checked.append(_read_folds(path, graphs=source.counts[0]))
        return len(checked[-1]) == FOLDS

    file = f"{source.file}_splits.json"
    files.fetch({f"TU/splits/{file}": f"{FOLDS_URL}/{source.folds}/{file}"}, data_dir, intact)
    return checked[-1]


def _read_folds(path: Path, graphs: int) -> tuple[Split, ...]:
    """Return the file's folds, or none unless each of them has every graph exactly once."""
    splits = []
    try:
        for fold in json.loads(path.read_bytes()):
            (inner,) = fold["model_selection"]
            parts = inner["train"], inner["validation"], fold["test"]
            if sorted(row for part in parts for row in part) != list(range(graphs)):
                return ()
            splits.append(Split(*map(np.sort, parts)))
    except (ValueError, TypeError, KeyError, FileNotFoundError):
        return ()
    return tuple(splits)
