"""Check a public data set by its counts, where its publisher's bytes can't be pinned by a hash."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from suites.core.notes import Note
from suites.data import catalogue
from suites.data.dataset import Dataset, undirected


class Counts(NamedTuple):
    """Edges are distinct undirected pairs, without loops."""

    vertices: int
    edges: int
    features: int

    def __str__(self) -> str:
        return f"{self.vertices:,} vertices, {self.edges:,} edges and {self.features:,} features"


PUBLISHED = {
    "photo": Counts(7650, 119_081, 745),
    "computers": Counts(13_752, 245_861, 767),
    "cs": Counts(18_333, 81_894, 6805),
    "physics": Counts(34_493, 247_962, 8415),
    "pubmed": Counts(19_717, 44_324, 500),
    "arxiv": Counts(169_343, 1_157_799, 128),
    "roman-empire": Counts(22_662, 32_927, 300),
    "amazon-ratings": Counts(24_492, 93_050, 300),
    "questions": Counts(48_921, 153_540, 301),
    "zinc": Counts(277_864, 298_985, 1),
}


def noted(data: Dataset) -> Dataset:
    """Refuse data whose counts are not the published ones.

    Where we have never read the real files, the fault may be in our counts, and it is a warning.
    """
    if data.name not in PUBLISHED:
        return data
    found = Counts(data.graph.num_vertices, undirected(data).nnz // 2, data.features.shape[1])
    if found == PUBLISHED[data.name]:
        return data
    text = f"its files have {found}, and the published set has {PUBLISHED[data.name]}"
    if catalogue.DATASETS[data.name].tried:
        raise ValueError(f"{data.name} is not the published data: {text}")
    return replace(data, notes=(*data.notes, Note("other_counts", text, warning=True)))
