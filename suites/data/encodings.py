"""Positional and structural encodings: features that say where in its graph a vertex lies.

Each is computed within a connected component, so a graph's encoding doesn't depend on the others in
its data set. Weights are ignored.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from suites.data import files
from unified import Graph

# The random walks may take so many multiplications, which is some minutes of one core.
MOST_WALK_WORK = 5 * 10**11
# About so many numbers are worked on at once.
BLOCK = 1 << 20
# A larger component gets its eigenvectors from Lanczos' method.
LARGEST_DENSE = 500
# The encoding of a graph with so many vertices is worth keeping on disk.
WORTH_STORING = 20_000


def random_walk(graph: Graph, steps: int) -> np.ndarray:
    """Return [vertices, steps]: the chance that a walk is back at its start after each step."""
    arcs = sp.csr_array(graph.adjacency(weighted=False).T, dtype=np.float32)
    walk = sp.csr_array(sp.diags_array(1 / arcs.sum(1).clip(1)) @ arcs)
    _, component = connected_components(arcs, directed=False)
    sizes = np.bincount(component)
    if steps * float(sizes[component] @ np.diff(walk.indptr).astype(float)) > MOST_WALK_WORK:
        raise ValueError(
            f"rwse of {steps} steps on a component of {sizes.max():,} vertices would take over "
            f"{MOST_WALK_WORK:.0e} multiplications, which is the limit: lower encoding_size, or "
            "use the encoding laplacian"
        )
    chances = np.zeros((graph.num_vertices, steps), np.float32)
    for members in _alike_components(component):
        vertices, size = members.ravel(), members.shape[1]
        within = walk[vertices][:, vertices]
        # Components never meet, so one column follows a walk from one vertex of each.
        for starts in np.array_split(np.arange(size), -(-len(vertices) * size // (4 * BLOCK))):
            rows = (size * np.arange(len(members))[:, None] + starts).ravel()
            columns = np.tile(np.arange(len(starts)), len(members))
            reached = np.zeros((len(vertices), len(starts)), np.float32)
            reached[rows, columns] = 1
            for step in range(steps):
                reached = within @ reached
                chances[vertices[rows], step] = reached[rows, columns]
    return chances


def laplacian(graph: Graph, count: int) -> np.ndarray:
    """Return the normalised Laplacian's first eigenvectors, without the one of eigenvalue 0.

    Direction is ignored, and a component with too few gets columns of 0. Each has unit length, and
    the sign that makes the sum of its cubes positive. Where that sum is 0 or an eigenvalue repeats,
    as in a symmetric graph, the vectors depend on how the vertices are numbered.
    """
    arcs = graph.adjacency(weighted=False)
    edges = sp.csr_array(arcs + arcs.T > 0, dtype=np.float64)
    edges = sp.csr_array(edges - sp.diags_array(edges.diagonal()))
    scale = sp.diags_array(edges.sum(1).clip(1) ** -0.5)
    normalised = sp.csr_array(scale @ edges @ scale)
    vectors = np.zeros((graph.num_vertices, count), np.float32)
    for members in _alike_components(connected_components(edges, directed=False)[1]):
        vertices = members.ravel()
        leading = _leading_vectors(normalised[vertices][:, vertices], members.shape[1], count + 1)
        nontrivial = leading[:, :, 1:]
        signs = np.where((nontrivial**3).sum(1, keepdims=True) < 0, -1, 1)
        vectors[members, : nontrivial.shape[2]] = nontrivial * signs
    return vectors


def _leading_vectors(blocks: sp.csr_array, size: int, count: int) -> np.ndarray:
    """Return [blocks, size, ≤ count]: each diagonal block's eigenvectors, largest value first."""
    if size > max(LARGEST_DENSE, 2 * count):
        start = np.random.default_rng(0).normal(size=size)
        spans = (slice(first, first + size) for first in range(0, blocks.shape[0], size))
        vectors = [eigsh(blocks[s, s], count, which="LA", v0=start, tol=1e-7)[1] for s in spans]
        return np.stack(vectors)[:, :, ::-1]
    entries, dense = blocks.tocoo(), np.zeros((blocks.shape[0] // size, size, size))
    dense[entries.row // size, entries.row % size, entries.col % size] = entries.data
    return np.linalg.eigh(dense)[1][:, :, ::-1][:, :, :count]


def _alike_components(component: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the vertices of some components of one size, as [components, size]."""
    sizes = np.bincount(component)[component]
    order = np.lexsort((component, sizes))
    cuts = [0, *(np.flatnonzero(np.diff(sizes[order])) + 1), len(order)]
    for start, stop in itertools.pairwise(cuts):
        size = int(sizes[order[start]])
        members, at_once = order[start:stop].reshape(-1, size), max(BLOCK // size**2, 1)
        yield from np.split(members, range(at_once, len(members), at_once))


class Encoding(NamedTuple):
    """An encoding, with the attribute under which PyG's transform leaves it."""

    attribute: str
    compute: Callable[[Graph, int], np.ndarray]
    usual_size: int


# By the value of the setting `encoding`.
ENCODINGS = {
    "rwse": Encoding("random_walk_pe", random_walk, 20),
    "laplacian": Encoding("laplacian_eigenvector_pe", laplacian, 8),
}
BY_ATTRIBUTE = {encoding.attribute: encoding for encoding in ENCODINGS.values()}
# The attribute of an encoding whose kind is not known, and which so can't be computed again.
ANY_KIND = "pe"
ATTRIBUTES = (*BY_ATTRIBUTE, ANY_KIND)
MOST_COLUMNS = 1024
# The latest encodings by their graph's fingerprint, so that each row finds a control's again.
_recent: dict[tuple[str, int, str], np.ndarray] = {}
KEPT_BYTES = 1 << 28


def computed(graph: Graph, attribute: str, size: int, store: bool) -> np.ndarray:
    """Return an encoding, which this process keeps. With `store`, so does the user's cache."""
    if size > MOST_COLUMNS:
        raise ValueError(f"encoding_size is {size:,}, and the limit is {MOST_COLUMNS:,}")
    key = attribute, size, graph.fingerprint

    def make() -> dict[str, np.ndarray]:
        return {"values": BY_ATTRIBUTE[attribute].compute(graph, size)}

    if key not in _recent:
        while sum(values.nbytes for values in _recent.values()) > KEPT_BYTES:
            del _recent[next(iter(_recent))]
        is_stored = store and graph.num_vertices >= WORTH_STORING
        _recent[key] = (files.prepared(key, make) if is_stored else make())["values"]
    return _recent[key]
