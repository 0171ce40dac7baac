"""OGB's ogbn-arxiv (Hu et al. 2020), with its split by year."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from suites.data import counts, files, union
from suites.data.dataset import Dataset
from suites.data.io import archives, arrays
from suites.data.io.archives import numbers, whole_numbers
from suites.data.io.reading import Reading

URL = "https://snap.stanford.edu/ogb/data/nodeproppred/arxiv.zip"
FOLDER, ARCHIVE = "ogb/ogbn_arxiv", "ogb/arxiv.zip"


def load(name: str, data_dir: Path | None) -> Dataset:
    """Load OGB's folder, or else its zip. Citations lose their direction, as in OGB's baselines."""
    if data_dir is not None and (data_dir / FOLDER).is_dir():
        path = data_dir / FOLDER
    else:
        (path,) = files.fetch({ARCHIVE: URL}, data_dir, files.is_whole_zip)
    with archives.opened(path) as archive:
        stem = "" if path.is_dir() else "arxiv/"
        x = numbers(archive.required(f"{stem}raw/node-feat.csv"))
        count = len(x)
        y = numbers(archive.required(f"{stem}raw/node-label.csv", count, "vertices"))
        ends = whole_numbers(archive.required(f"{stem}raw/edge.csv"), 2, 0, count - 1).T
        tables = {
            f"{part}_idx": archive.required(f"{stem}split/time/{part}.csv")
            for part in ("train", "valid", "test")
        }
    split = {key: whole_numbers(table, 1, 0, count - 1)[:, 0] for key, table in tables.items()}
    reading = Reading()
    data = arrays.one_graph(name, union.undirected(ends, count), x, y, split, reading)
    return counts.noted(replace(data, notes=tuple(reading.notes)))
