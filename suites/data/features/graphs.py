"""A graph's counts of Weisfeiler–Lehman colours (Shervashidze et al. 2011), and pooled features.

A colour is a hash, so no list of colours has to be learned or stored.
"""

from __future__ import annotations

import functools

import numpy as np
import scipy.sparse as sp

from suites.data.dataset import Dataset

ROUNDS = 3
# Each round's colours are counted in so many columns.
COLUMNS = 1 << 14


def colour_counts(data: Dataset, rows: np.ndarray) -> sp.csr_array:
    return _of_every_graph(data)[rows]


@functools.lru_cache(maxsize=1)
def _of_every_graph(data: Dataset) -> sp.csr_array:
    assert data.parts is not None
    sources, targets = data.graph.edge_index.numpy()
    own = data.features.shape[1] - sum(width for _, width in data.encoded)
    colours = _of_whole_numbers(data.features[:, :own])
    on_arcs = np.uint64(0) if data.edge_attr is None else _of_whole_numbers(data.edge_attr)
    blocks = []
    for _ in range(ROUNDS + 1):
        entries = np.ones(len(colours)), (data.parts, (colours % COLUMNS).astype(np.int64))
        blocks.append(sp.csr_array(entries, (len(data.labels), COLUMNS)))
        # A sum doesn't depend on the neighbours' order.
        around = np.zeros_like(colours)
        np.add.at(around, targets, _mixed(colours[sources] ^ on_arcs))
        colours = _mixed(_mixed(~colours) + around)

    degrees = np.bincount(targets, data.graph.weight.numpy(), len(colours))
    of_vertices = [np.ones(len(colours)), degrees, data.features]
    if data.edge_attr is not None:
        of_vertices += [np.bincount(targets, column, len(colours)) for column in data.edge_attr.T]
    blocks.append(sp.csr_array(pooled(data, np.column_stack(of_vertices))))
    return sp.hstack(blocks, "csr", np.float32)


def pooled(data: Dataset, x: np.ndarray) -> np.ndarray:
    """Return each graph's sum, mean and maximum of these values [vertices, F]."""
    assert data.parts is not None
    sizes = np.bincount(data.parts, minlength=len(data.labels))
    total, largest = np.zeros((2, len(sizes), x.shape[1]))
    starts = (sizes.cumsum() - sizes)[sizes > 0]
    total[sizes > 0], largest[sizes > 0] = (how.reduceat(x, starts) for how in (np.add, np.maximum))
    return np.hstack([total, total / sizes.clip(1)[:, None], largest])


def _of_whole_numbers(values: np.ndarray) -> np.ndarray:
    """Hash each row's whole numbers, such as codes and one-hot marks. Measurements are left out."""
    colours = np.zeros(len(values), np.uint64)
    for column in values.T:
        codes = np.where(column == np.round(column), column.clip(-(2**31), 2**31), 0)
        colours = _mixed(colours + codes.astype(np.int64).view(np.uint64))
    return colours


def _mixed(bits: np.ndarray) -> np.ndarray:
    """Scramble unsigned 64-bit numbers, by the steps of SplitMix64."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ bits >> np.uint64(31))
