"""Find the graphs, signals and molecules that occur more than once.

A model can learn a training row by heart, so its copy in the test part would measure memory.
Vertices are never copies, because each has its own place in the graph.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from suites.core.notes import Note
from suites.data.dataset import Dataset


def marked(data: Dataset, smiles: Sequence[str] = ()) -> Dataset:
    """Return signals or graphs with their `copy_groups`.

    Rows are copies if their features and edges are equal as stored, or if they have the same entry
    in `smiles`, which holds each molecule's canonical SMILES. Labels play no part.
    """
    digests = _signal_digests(data) if data.task == "signal" else _graph_digests(data)
    groups = _numbered(list(digests))
    if smiles:
        groups = _merged(groups, _numbered(smiles))
    distinct = len(np.unique(groups))
    if distinct == len(groups):
        return data
    note = Note(
        "copies",
        f"some rows are copies, so {distinct:,} of the {len(groups):,} are distinct: "
        "where a part of the split is drawn, it keeps copies together",
    )
    return replace(data, copy_groups=groups, notes=(*data.notes, note))


def count_shared(data: Dataset, rows: np.ndarray, others: np.ndarray) -> int:
    """Count the `rows` that have a copy among the `others`."""
    if data.copy_groups is None:
        return 0
    return int(np.isin(data.copy_groups[rows], data.copy_groups[others]).sum())


def _signal_digests(data: Dataset) -> Iterator[bytes]:
    x, _ = _values_as_read(data)
    if sp.issparse(x):
        x = x.sorted_indices()
        for start, stop in itertools.pairwise(x.indptr):
            yield _digest(x.indices[start:stop], x.data[start:stop])
    else:
        yield from map(_digest, _canonical_floats(x))


def _graph_digests(data: Dataset) -> Iterator[bytes]:
    assert data.parts is not None
    x, edge_attr = _values_as_read(data)
    ends = data.graph.edge_index.numpy()
    first_vertex = np.searchsorted(data.parts, np.arange(len(data.labels) + 1))
    first_arc = np.searchsorted(ends[0], first_vertex)  # arcs are in the order of their sources
    arcs = [ends.T - first_vertex[data.parts[ends[0]], None], data.graph.weight.numpy()]
    if edge_attr is not None:
        arcs.append(_canonical_floats(edge_attr))
    x = _canonical_floats(x)
    for row in range(len(data.labels)):
        start, stop = first_arc[row : row + 2]
        vertices = x[first_vertex[row] : first_vertex[row + 1]]
        yield _digest(vertices, *(values[start:stop] for values in arcs))


def _values_as_read(data: Dataset) -> tuple[Any, np.ndarray | None]:
    """Return the features of the vertices and arcs, before any other row could change them."""
    if data.measurements is None:
        return data.features, data.edge_attr
    x, edge_attr = data.measurements.features, data.measurements.edge_attr
    if x is None:
        x = data.features
    if edge_attr is None:
        edge_attr = data.edge_attr
    return x, edge_attr


def _canonical_floats(values: np.ndarray) -> np.ndarray:
    """Give equal values equal bytes: −0 becomes 0, and all NaNs become the same one."""
    values = values + 0.0
    values[np.isnan(values)] = np.nan
    return values


def _digest(*arrays: np.ndarray) -> bytes:
    digest = hashlib.sha256(len(arrays[0]).to_bytes(8))
    for array in arrays:
        digest.update(array.tobytes())
    return digest.digest()


def _numbered(keys: Sequence[bytes] | Sequence[str]) -> np.ndarray:
    """Number the distinct keys from 0, as they first come."""
    return pd.factorize(np.array(keys, object))[0]


def _merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the groups in which rows are together if either grouping has them together."""
    count = len(first)
    joins = sp.coo_array((np.ones(count), (first, count + second)), (2 * count, 2 * count))
    return pd.factorize(connected_components(joins, directed=False)[1][first])[0]
