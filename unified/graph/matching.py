"""Pairing vertices, level by level. Each method yields (parent of each vertex, coarser matrix)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

Steps = Iterator[tuple[np.ndarray, sp.csr_array]]


def _loopless(matrix: sp.csr_array) -> sp.csr_array:
    """Without loops, and symmetric to the last bit whatever order its sums were taken in."""
    upper = sp.triu(matrix, 1, format="csr")
    return sp.csr_array(upper + upper.T)


def _merge(matrix: sp.csr_array, parent: np.ndarray) -> sp.csr_array:
    member = sp.csr_array((np.ones(len(parent)), (parent, np.arange(len(parent)))))
    return _loopless(member @ matrix @ member.T)


def _greedy(
    starts: np.ndarray, index: np.ndarray, weight: np.ndarray, degree: np.ndarray, visit: np.ndarray
) -> np.ndarray:
    parent = np.full(len(visit), -1)
    pairs = 0
    for i in visit:
        if parent[i] >= 0:
            continue
        partner, best = i, 0.0
        for e in range(starts[i], starts[i + 1]):
            j = index[e]
            gain = weight[e] / degree[i] + weight[e] / degree[j]
            if parent[j] < 0 and gain > best:
                partner, best = j, gain
        parent[i] = parent[partner] = pairs
        pairs += 1
    return parent


@functools.cache
def _compiled() -> Any:
    from unified.kernels.numba_cache import compiled

    return compiled(_greedy)


def graclus(matrix: sp.csr_array, levels: int, seed: int) -> Steps:
    """Each free vertex takes the free neighbour with the largest w_ij (1/d_i + 1/d_j).

    Vertices are visited at random on the first level, and by rising degree after it.
    """
    matrix = _loopless(matrix)
    for level in range(levels):
        degree = matrix.sum(1)
        shuffled = np.random.default_rng(seed).permutation(len(degree))
        visit = np.argsort(degree, kind="stable") if level else shuffled
        starts, index = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        parent = _compiled()(starts, index, matrix.data, degree, visit)
        matrix = _merge(matrix, parent)
        yield parent, matrix


def metis(matrix: sp.csr_array, levels: int, seed: int) -> Steps:
    """METIS cuts the graph into parts of about 2^levels vertices; Graclus pairs within each.

    METIS doesn't expose its own matchings, and its parts are only nearly equal in size.
    """
    try:
        import pymetis
    except ImportError as error:
        raise ValueError("method='metis' needs pymetis: pip install '.[metis]'") from error

    matrix = _loopless(matrix)
    inside, parts = matrix.tocoo(copy=True), -(-matrix.shape[0] >> levels)
    if parts > 1 and matrix.nnz:
        cut = pymetis.part_graph(
            parts,
            pymetis.CSRAdjacency(matrix.indptr, matrix.indices),
            eweights=np.ceil(100 * matrix.data / matrix.data.max()).astype(np.int64),
            recursive=True,
            options=pymetis.Options(seed=seed),
        )
        part = np.asarray(cut.vertex_part)
        inside.data[part[inside.row] != part[inside.col]] = 0
    for parent, _ in graclus(inside.tocsr(), levels, seed):
        matrix = _merge(matrix, parent)
        yield parent, matrix


METHODS: dict[str, Callable[[sp.csr_array, int, int], Steps]] = {"graclus": graclus, "metis": metis}
