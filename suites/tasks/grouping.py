"""Finding the independent units of the scored rows: held-out graphs, communities or copies.

Neighbours share their errors, and so do copies. An interval that counted each as a sample of its
own would tell equal models apart. reports/statistics.md has the measured rates.
"""

from __future__ import annotations

import importlib.util
import random
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from suites.data import links
from suites.data.dataset import Dataset
from suites.store.units import Units, effective_count

# A community with a larger share of the vertices is cut again: three units can test nothing.
MAX_SHARE = 0.3
# So is one that has this share of a class, and that share of itself in the class. What its
# vertices have in common is then the thing to be learned, and no accident of this graph.
CLASS_SHARE = 0.6
# Errors are shared across borders too, so communities should be as large as they can be. Leiden's
# resolutions are tried in turn, until the communities count for this many of equal size.
RESOLUTIONS = (0.2, 0.5, 1.0)
ENOUGH_COMMUNITIES = 8
# A vertex with this share of its neighbours in one other community belongs to that too.
BORDER_SHARE = 0.2
# Communities are sought in a sample of the edges: this many, or so many for each vertex if more.
SAMPLED_EDGES, SAMPLED_DEGREE = 1_000_000, 5


def of_copies(data: Dataset, splits: Iterable[int], part: str) -> Iterator[tuple[int, Units]]:
    """Make a unit of each group of copies. Data that has none yields nothing."""
    if data.copy_groups is None:
        return
    for number in splits:
        rows = getattr(data.split(number), part)
        groups = data.copy_groups[rows]
        yield number, Units("groups of copies", rows, np.column_stack([groups, groups]))


def of_vertices(data: Dataset, splits: Iterable[int], part: str) -> Iterator[tuple[int, Units]]:
    """Make a unit of each component without a training vertex, and of each community elsewhere."""
    adjacency = data.graph.adjacency(weighted=False)
    classes = np.full(len(data.labels), -1)
    if data.target == "classes":
        train = data.split(0).train
        classes[train] = data.labels[train]
    edges = _sampled_edges(adjacency)
    community = _communities(edges, classes)
    memberships = np.column_stack([community, _bordering(edges, community)])
    _, component = connected_components(adjacency, directed=False)
    first_vertex = np.unique(component, return_index=True)[1][component]
    for number in splits:
        split = data.split(number)
        rows = getattr(split, part)
        held_out = ~np.isin(component[rows], component[split.train])
        numbers = np.where(held_out[:, None], first_vertex[rows, None], memberships[rows])
        yield number, Units("held-out graphs" if held_out.all() else "communities", rows, numbers)


def of_links(whole: Dataset, splits: Iterable[int], part: str) -> Iterator[tuple[int, Units]]:
    """Put each pair in the communities of both of its ends."""
    edges = _sampled_edges(whole.graph.adjacency(weighted=False))
    community = _communities(edges, classes=np.full(whole.graph.num_vertices, -1))
    for number in splits:
        data = links.held_out(whole, number)
        assert data.pairs is not None
        rows = getattr(data.split(number), part)
        yield number, Units("communities", rows, community[data.pairs[rows]])


def _communities(edges: sp.csr_array, classes: np.ndarray) -> np.ndarray:
    """Number each vertex's community. `classes` has each vertex's class, or −1 if it is unknown."""
    count, class_sizes = len(classes), np.bincount(classes[classes >= 0])

    def is_one_class(members: np.ndarray) -> bool:
        labels = classes[members]
        in_community = np.bincount(labels[labels >= 0], minlength=len(class_sizes))
        larger_size = np.maximum(class_sizes, in_community.sum())
        return bool((in_community > CLASS_SHARE * larger_size).any())

    # A community has the number of its first vertex. One that can't be cut stays single vertices.
    numbers, waiting = np.arange(count), [np.arange(count)]
    while waiting:
        vertices = waiting.pop()
        pieces = _cut(edges[vertices][:, vertices])
        if not pieces.any():
            continue
        order = pieces.argsort(kind="stable")
        for members in np.split(vertices[order], np.bincount(pieces).cumsum()[:-1]):
            if len(members) > 1 and (len(members) > MAX_SHARE * count or is_one_class(members)):
                waiting.append(members)
            else:
                numbers[members] = members[0]
    return numbers


def _bordering(edges: sp.csr_array, community: np.ndarray) -> np.ndarray:
    """Return the other community on whose border each vertex lies, or else its own."""
    vertex, neighbour = (edges + edges.T).nonzero()
    crosses = community[vertex] != community[neighbour]
    ends = vertex[crosses], community[neighbour[crosses]]
    counts = sp.csr_array((np.ones(crosses.sum()), ends), edges.shape).tocoo()
    order = counts.data.argsort(kind="stable")
    order = order[counts.data[order] >= BORDER_SHARE * np.bincount(vertex)[counts.row[order]]]
    other = community.copy()
    other[counts.row[order]] = counts.col[order]  # the last write wins, and has the most neighbours
    return other


def _sampled_edges(adjacency: sp.csr_array) -> sp.csr_array:
    """Return each edge once, without loops or direction, and no more of them than are needed."""
    limit = max(SAMPLED_EDGES, SAMPLED_DEGREE * adjacency.shape[0])
    if adjacency.nnz > 2 * limit:
        sampled = np.random.default_rng(0).integers(adjacency.nnz, size=limit)
        ends = adjacency.indptr.searchsorted(sampled, "right") - 1, adjacency.indices[sampled]
        adjacency = sp.csr_array((np.ones(limit), ends), adjacency.shape)
    return sp.triu(adjacency + adjacency.T, 1, "csr")


def _cut(edges: sp.csr_array) -> np.ndarray:
    """Number each vertex's community, at the first resolution that gives enough of them."""
    # A GPU node may have only torch's own packages, among which is the slower NetworkX.
    find = _leiden if importlib.util.find_spec("igraph") else _louvain
    generator = random.Random(0)
    for resolution in RESOLUTIONS:
        pieces = find(edges, resolution, generator)
        if effective_count(pieces) >= ENOUGH_COMMUNITIES:
            break
    return pieces


def _leiden(edges: sp.csr_array, resolution: float, generator: random.Random) -> np.ndarray:
    import igraph

    graph = igraph.Graph(edges.shape[0])
    graph.add_edges(np.column_stack(edges.nonzero()))
    igraph.set_random_number_generator(generator)
    try:
        return np.array(graph.community_leiden("modularity", resolution=resolution).membership)
    finally:
        igraph.set_random_number_generator(random)


def _louvain(edges: sp.csr_array, resolution: float, generator: random.Random) -> np.ndarray:
    import networkx

    graph = networkx.from_scipy_sparse_array(edges)
    communities = networkx.community.louvain_communities(graph, None, resolution, seed=generator)
    pieces = np.empty(edges.shape[0], np.int64)
    for number, members in enumerate(communities):
        pieces[list(members)] = number
    return pieces
