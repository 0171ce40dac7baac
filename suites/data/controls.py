"""Controls keep some of a real graph and destroy the rest, to test whether the graph matters."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from suites.data import sides
from suites.data.dataset import Dataset, is_weighted
from unified import Graph

SWAPS_PER_EDGE = 10
# So many pairs are drawn for an edge that is to be moved.
MOVING_DRAWS = 30


def _no_edges(graph: Graph, seed: int, parts: np.ndarray | None) -> Graph:
    return Graph([[], []], graph.num_vertices)


def _shuffled(graph: Graph, seed: int, parts: np.ndarray | None) -> Graph:
    """Renumber the vertices at random, so that each gets the features and label of another."""
    order = np.random.default_rng(seed).permutation(graph.num_vertices)
    if parts is not None:
        order = order[parts[order].argsort(kind="stable")]
    return graph.subgraph(order)


def _rewired(graph: Graph, seed: int, parts: np.ndarray | None) -> Graph:
    """Swap the ends of random pairs of edges, so that every vertex keeps its degree."""
    import igraph

    ends, weight = _distinct_edges(graph)
    edges_by_graph = [ends.T]
    if parts is not None:
        edges_by_graph = np.split(ends.T, np.flatnonzero(np.diff(parts[ends[0]])) + 1)
    directed = not graph.is_undirected
    igraph.set_random_number_generator(random.Random(seed))
    try:
        rewired = [_swap_ends(edges, directed) for edges in edges_by_graph]
    finally:
        igraph.set_random_number_generator(random)
    return _with_edges(graph, np.concatenate(rewired).T, weight)


def _swap_ends(edges: np.ndarray, directed: bool) -> np.ndarray:
    """Rewire the `edges` [E, 2] of one graph, with igraph's current random generator."""
    import igraph

    first_vertex = edges.min() if len(edges) else 0
    graph = igraph.Graph(edges=(edges - first_vertex).tolist(), directed=directed)
    if graph.vcount() >= 4:  # a swap needs four distinct ends
        graph.rewire(SWAPS_PER_EDGE * len(edges))
    return np.array(graph.get_edgelist(), np.int64).reshape(-1, 2) + first_vertex


def _random(graph: Graph, seed: int, parts: None) -> Graph:
    """Put as many edges, with the same weights, between pairs that are drawn uniformly."""
    n = graph.num_vertices
    _, weight = _distinct_edges(graph)
    pairs = n * (n - 1) // (2 if graph.is_undirected else 1)
    drawn = np.random.default_rng(seed).choice(pairs, len(weight), replace=False)
    # Numbering pairs by (distance round a ring, first end) reaches each exactly once.
    distance, first = np.divmod(drawn, n)
    return _with_edges(graph, np.stack([first, (first + distance + 1) % n]), weight)


def moved(graph: Graph, share: float, generator: np.random.Generator, data: Dataset) -> Graph:
    """Move a share of the edges to pairs that have none, within their own graph of the `data`.

    On two sides the new edges cross too. An edge stays if no free pair is found for it.
    """
    n = graph.num_vertices
    ends, weight = _distinct_edges(graph)
    groups = np.zeros(n, np.int64) if data.parts is None else data.parts
    if data.sides is not None:
        groups = data.sides.astype(np.int64) - sides.NO_SIDE
    members, sizes = groups.argsort(kind="stable"), np.bincount(groups)
    starts = sizes.cumsum() - sizes

    def keys(pairs: np.ndarray) -> np.ndarray:
        first, second = np.sort(pairs, 0) if graph.is_undirected else pairs
        return np.asarray(first * n + second)

    waiting, taken = generator.permutation(len(weight))[: round(share * len(weight))], keys(ends)
    for _ in range(MOVING_DRAWS):
        group = groups[ends[:, waiting]]
        drawn = members[starts[group] + generator.integers(sizes[group])]
        drawn_keys = keys(drawn)
        is_taken = np.isin(drawn_keys, taken) | pd.Index(drawn_keys).duplicated()
        is_free = ~is_taken & (drawn[0] != drawn[1])
        ends[:, waiting[is_free]] = drawn[:, is_free]
        waiting, taken = waiting[~is_free], np.concatenate([taken, drawn_keys[is_free]])
        if not len(waiting):
            break
    return _with_edges(graph, ends, weight)


def _distinct_edges(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends [2, E] and the weight of each edge once, without the loops."""
    ends = graph.edge_index.numpy()
    once = ends[0] < ends[1] if graph.is_undirected else ends[0] != ends[1]
    return ends[:, once], graph.weight.numpy()[once]


def _with_edges(graph: Graph, ends: np.ndarray, weight: np.ndarray) -> Graph:
    """Return the graph with these edges in place of its own. Its loops stay."""
    old_ends = graph.edge_index.numpy()
    is_loop = old_ends[0] == old_ends[1]
    arcs = [ends, old_ends[:, is_loop]]
    weights = [weight, graph.weight.numpy()[is_loop]]
    if graph.is_undirected:
        arcs.append(ends[::-1])
        weights.append(weight)
    return Graph(np.concatenate(arcs, axis=1), graph.num_vertices, np.concatenate(weights))


# Each takes a graph, a seed and `Dataset.parts`. Given those, no edge joins two of the graphs.
CONTROLS: dict[str, Callable[[Graph, int, Any], Graph]] = {
    "no-edges": _no_edges,
    "rewired": _rewired,
    "shuffled": _shuffled,
    "random": _random,
}
# The controls that --controls adds.
STANDARD = ("no-edges", "rewired", "shuffled")
# The controls that depend on a seed.
SEEDED = ("rewired", "shuffled", "random")


def apply(data: Dataset, control: str, seed: int) -> Dataset:
    """Return the data with that control of its graph."""
    if not control:
        return data
    return with_graph(data, lambda graph: CONTROLS[control](graph, seed, data.parts))


def with_graph(data: Dataset, change: Callable[[Graph], Graph]) -> Dataset:
    """Return the data with its graph changed. An edge keeps its weight and its features."""
    # A molecule's SMILES would tell a model the real bonds.
    original, data = data.graph, dataclasses.replace(data, smiles=None)
    if data.edge_attr is None:
        graph, edge_attr = change(original), None
        if is_weighted(original) and not is_weighted(graph):
            # A PyG layer that took the weight as its one edge feature still expects it.
            edge_attr = graph.weight.float().numpy()[:, None]
        return dataclasses.replace(data, graph=graph, edge_attr=edge_attr)

    # A change moves only weights. So each arc gets its own number as its weight, which afterwards
    # tells where it came from. Both arcs of an undirected edge get the number of the first.
    ends, n = original.edge_index.numpy(), original.num_vertices
    numbers = np.arange(original.num_arcs)
    if original.is_undirected:
        numbers = np.minimum(numbers, np.lexsort(ends))
    changed = change(Graph(ends, n, numbers))
    origin = changed.weight.long().numpy()
    graph = Graph(changed.edge_index, n, original.weight[origin])
    return dataclasses.replace(data, graph=graph, edge_attr=data.edge_attr[origin])
