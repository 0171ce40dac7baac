"""The heuristics of link prediction, for pairs of vertices."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from suites.data.dataset import Dataset, undirected

# About so many neighbours or features are looked up at once.
CHUNK = 1 << 20
# A graph with more paths of two edges than this gets no count of those of three.
MOST_PATHS = 20_000_000
# Up to so many features, a pair also gets each one's sum and difference.
MOST_COMPARED = 32


def heuristics(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return each pair's heuristics as if its own edge were absent.

    A training edge is in the graph and a held-out one is not, and no column may tell them apart.
    """
    assert data.pairs is not None
    edges, pairs = undirected(data), data.pairs[rows]
    is_edge = edges[pairs[:, 0], pairs[:, 1]]
    degrees = np.sort(edges.sum(1)[pairs], 1) - is_edge[:, None]
    common = common_neighbours(edges, pairs)
    jaccard = common[:, 0] / (degrees.sum(1) - common[:, 0]).clip(1)
    longer = np.zeros(len(pairs))
    if (edges.sum(1) ** 2).sum() <= MOST_PATHS:
        over_own_edge = is_edge * (degrees.sum(1) + 1)
        longer = _row_products(sp.csr_array(edges @ edges), edges, pairs) - over_own_edge
    columns = [common, jaccard, longer, degrees, degrees.prod(1), *_similarities(data, pairs)]
    return np.column_stack(columns).astype(np.float32)


def _similarities(data: Dataset, pairs: np.ndarray) -> list[np.ndarray]:
    """Compare the ends' own features. Those that are made from the graph know a training edge."""
    x: Any = data.features[:, : data.features.shape[1] - sum(width for _, width in data.encoded)]
    if data.structural:
        return []
    unit = normalize(x)
    columns = [_row_products(unit, unit, pairs)]
    if x.shape[1] <= MOST_COMPARED:
        first, second = (x.toarray() if sp.issparse(x) else x)[pairs.T]
        columns += [first + second, abs(first - second)]
    return columns


def _row_products(left: Any, right: Any, pairs: np.ndarray) -> np.ndarray:
    """Return, for each pair, the product of its first row of `left` and its second of `right`."""
    sizes = np.diff(left.indptr)[pairs[:, 0]] if sp.issparse(left) else left.shape[1]
    cuts = np.flatnonzero(np.diff(np.broadcast_to(sizes, len(pairs)).cumsum() // CHUNK)) + 1
    chunks = (chunk.T for chunk in np.split(pairs, cuts))
    return np.concatenate([(left[first] * right[second]).sum(1) for first, second in chunks])


def common_neighbours(adjacency: sp.csr_array, pairs: np.ndarray) -> np.ndarray:
    """Return each pair's common neighbours, Adamic–Adar and resource allocation: [pairs, 3].

    Only the neighbours of the end with fewer are listed, so that a hub's row is not copied for
    each of its pairs.
    """
    adjacency.sort_indices()
    degree = np.diff(adjacency.indptr)
    count = len(degree)
    # What a common neighbour adds to each score. It has two neighbours at least.
    contributions = np.stack([np.ones(count), 1 / np.log(degree.clip(2)), 1 / degree.clip(1)], 1)
    arc_keys = np.arange(count).repeat(degree) * count + adjacency.indices
    smaller_first = np.take_along_axis(pairs, degree[pairs].argsort(1), 1)
    cuts = np.flatnonzero(np.diff(degree[smaller_first[:, 0]].cumsum() // CHUNK)) + 1
    scores = []
    for chunk in np.split(smaller_first, cuts):
        smaller, larger = chunk.T
        neighbours = adjacency[smaller]
        # A neighbour of the smaller end is common if the larger end has an arc to it too.
        keys = larger.repeat(degree[smaller]) * count + neighbours.indices
        nearest = np.searchsorted(arc_keys, keys).clip(max=len(arc_keys) - 1)
        neighbours.data[:] = arc_keys[nearest] == keys
        scores.append(neighbours @ contributions)
    return np.concatenate(scores)
