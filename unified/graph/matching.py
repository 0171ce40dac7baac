"""The methods that pair a graph's vertices, level by level, to coarsen it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

# For each level: the parent of each vertex, and the adjacency matrix of those parents.
Steps = Iterator[tuple[np.ndarray, sp.csr_array]]


def _without_loops(matrix: sp.csr_array) -> sp.csr_array:
    """Remove the loops. The result is symmetric to the last bit, however the sums were rounded."""
    upper = sp.triu(matrix, 1, format="csr")
    return sp.csr_array(upper + upper.T)


def _contract_pairs(matrix: sp.csr_array, parent: np.ndarray) -> sp.csr_array:
    membership = sp.csr_array((np.ones(len(parent)), (parent, np.arange(len(parent)))))
    return _without_loops(membership @ matrix @ membership.T)


def _match_greedily(
    starts: np.ndarray, index: np.ndarray, weight: np.ndarray, degree: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Visit the rows of a CSR matrix in this order, and return the parent of each vertex."""
    parent = np.full(len(order), -1)
    num_parents = 0
    for i in order:
        if parent[i] >= 0:
            continue
        partner, best_gain = i, 0.0
        for e in range(starts[i], starts[i + 1]):
            j = index[e]
            gain = weight[e] / degree[i] + weight[e] / degree[j]
            if parent[j] < 0 and gain > best_gain:
                partner, best_gain = j, gain
        parent[i] = parent[partner] = num_parents
        num_parents += 1
    return parent


@functools.cache
def _compiled_matching() -> Any:
    from unified.kernels.numba_cache import compiled

    return compiled(_match_greedily)


def graclus(matrix: sp.csr_array, levels: int, seed: int) -> Steps:
    """Pair each free vertex with the free neighbour that has the largest w_ij (1/d_i + 1/d_j).

    Vertices are visited at random on the first level, and by rising degree after it.
    """
    matrix = _without_loops(matrix)
    for level in range(levels):
        degree = matrix.sum(1)
        if level == 0:
            order = np.random.default_rng(seed).permutation(len(degree))
        else:
            order = np.argsort(degree, kind="stable")
        starts, index = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        parent = _compiled_matching()(starts, index, matrix.data, degree, order)
        matrix = _contract_pairs(matrix, parent)
        yield parent, matrix


def metis(matrix: sp.csr_array, levels: int, seed: int) -> Steps:
    """Cut the graph by METIS into parts of about 2^levels vertices, and pair by Graclus in each.

    METIS doesn't expose its own matchings, and its parts are only nearly equal in size.
    """
    try:
        import pymetis
    except ImportError as error:
        raise ValueError("method='metis' needs pymetis: pip install '.[metis]'") from error

    matrix = _without_loops(matrix)
    within_parts = matrix.tocoo(copy=True)
    num_parts = math.ceil(matrix.shape[0] / 2**levels)
    if num_parts > 1 and matrix.nnz:
        partition = pymetis.part_graph(
            num_parts,
            pymetis.CSRAdjacency(matrix.indptr, matrix.indices),
            eweights=np.ceil(100 * matrix.data / matrix.data.max()).astype(np.int64),
            recursive=True,
            options=pymetis.Options(seed=seed),
        )
        part = np.asarray(partition.vertex_part)
        within_parts.data[part[within_parts.row] != part[within_parts.col]] = 0
    for parent, _ in graclus(within_parts.tocsr(), levels, seed):
        matrix = _contract_pairs(matrix, parent)
        yield parent, matrix


METHODS: dict[str, Callable[[sp.csr_array, int, int], Steps]] = {"graclus": graclus, "metis": metis}
