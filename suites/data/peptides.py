"""Peptides-func of the Long Range Graph Benchmark (Dwivedi et al. 2022), read from its SMILES."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from suites import VERSION
from suites.core import storage
from suites.core.identity import digest
from suites.core.messages import extra
from suites.data import files, origins
from suites.data.dataset import Dataset
from suites.data.io import load as user_files

URLS = {
    "peptides-func/peptide_multi_class_dataset.csv.gz": (
        "https://www.dropbox.com/s/ol2v01usvaxbsr8/peptide_multi_class_dataset.csv.gz?dl=1"
    ),
    "peptides-func/splits_random_stratified_peptide.pickle": (
        "https://www.dropbox.com/s/j4zcnx2eipuo0xz/splits_random_stratified_peptide.pickle?dl=1"
    ),
}
FUNCTIONS = (
    "antifungal",
    "cell_cell_communication",
    "anticancer",
    "drug_delivery_vehicle",
    "antimicrobial",
    "antiviral",
    "antihypertensive",
    "antibacterial",
    "antiparasitic",
    "toxic",
)


def load(name: str, data_dir: Path | None) -> Dataset:
    """Load the peptides. Their 2.3 million atoms are slow to read, so the cache keeps them."""
    table, split = (files.fetch({file: url}, data_dir)[0] for file, url in URLS.items())
    versions = [VERSION, extra("rdkit", "molecules").__version__]
    folder, key = storage.cache() / "prepared", digest([*map(files.CHECKSUMS.get, URLS), *versions])
    origins.store_copy(folder, key, origins.load_copy(folder, key) or _read(name, table, split))
    data = origins.load_copy(folder, key)
    assert data is not None
    return data


def _read(name: str, table: Path, split: Path) -> Dataset:
    listed = pd.read_csv(table)
    frame = pd.DataFrame(map(json.loads, listed["labels"]), columns=FUNCTIONS)
    frame["smiles"], frame["split"] = listed["smiles"], ""
    for part, rows in files.unpickled(split).items():
        frame.loc[rows, "split"] = part
    data = user_files.files({"smiles": frame, "label": ",".join(FUNCTIONS), "target": "labels"})
    notes = tuple(note for note in data.notes if note.warning or note.code == "copies")
    return replace(data, name=name, notes=notes, ids=None)
