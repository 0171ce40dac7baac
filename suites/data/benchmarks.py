"""Public sets of many graphs: TU's with the folds of Errica et al. (2020), and OGB's molecules.

Their publishers repack them, so a file is checked by what it counts, and not by a hash.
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


class Source(NamedTuple):
    """`counts` are of graphs, vertices and edges."""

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
}


def _fetched(name: str, file: str, url: str, data_dir: Path | None) -> Dataset:
    source, found = SOURCES[name], list[Dataset]()

    def intact(path: Path, _: str) -> bool:
        try:
            data = load.folder(path, source.attributes)
        except (ValueError, FileNotFoundError):
            return False
        found.append(data)
        edges = int(np.less(*data.graph.edge_index.numpy()).sum())
        return (len(data.labels), data.graph.num_vertices, edges) == source.counts

    files.fetch({file: url}, data_dir, intact)
    return replace(found[-1], name=name)


def tu(name: str, data_dir: Path | None) -> Dataset:
    file, (count, *_), kind, _ = SOURCES[name]
    data = _fetched(name, f"TU/{file}.zip", f"{TU_URL}/{file}.zip", data_dir)
    urls = {f"TU/splits/{file}_splits.json": f"{FOLDS_URL}/{kind}/{file}_splits.json"}
    (path,) = files.fetch(urls, data_dir, lambda path, _: len(_folds(path, count)) == 10)
    return replace(data, stored_splits=_folds(path, count), by_accuracy=True)


def _folds(path: Path, count: int) -> tuple[Split, ...]:
    """None at all, unless each has every graph once."""
    try:
        listed = [(*fold["model_selection"], fold) for fold in json.loads(path.read_bytes())]
        folds = [(inner["train"], inner["validation"], fold["test"]) for inner, fold in listed]
        whole = all(
            sorted(row for part in fold for row in part) == [*range(count)] for fold in folds
        )
    except (ValueError, TypeError, KeyError, FileNotFoundError):
        return ()
    return tuple(Split(*map(np.sort, fold)) for fold in folds) * whole


def ogb(name: str, data_dir: Path | None) -> Dataset:
    """From the folder that OGB's own loader leaves, if it is there, or else from the zip."""
    archive, folder = f"{SOURCES[name].file}.zip", f"ogb/ogbg_{name}"
    unpacked = data_dir is not None and (data_dir / folder).is_dir()
    return _fetched(
        name, folder if unpacked else f"ogb/{archive}", f"{OGB_URL}/{archive}", data_dir
    )
