"""Graphs that keep some of a real one and destroy the rest, to ask whether the graph matters."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from suites.data.dataset import Dataset, is_weighted
from unified import Graph

Edges = tuple[np.ndarray, np.ndarray]


def _no_edges(graph: Graph, seed: int, parts: np.ndarray | None) -> Graph:
    return Graph([[], []], graph.num_vertices)


def _shuffled(graph: Graph, seed: int, parts: np.ndarray | None) -> Graph:
    """The same graph, with its vertices dealt to other rows of the data."""
    order = np.random.default_rng(seed).permutation(graph.num_vertices)
    return graph.subgraph(order if parts is None else order[parts[order].argsort(kind="stable")])


def _rewired(graph: Graph, seed: int, parts: np.ndarray | None) -> Graph:
    """Edges swap ends, so every vertex keeps its number of neighbours."""
    import igraph

    ends, weight = _edges(graph)
    cuts: Any = [] if parts is None else np.flatnonzero(np.diff(parts[ends[0]])) + 1
    found = []
    igraph.set_random_number_generator(random.Random(seed))
    try:
        for edges in np.split(ends.T, cuts):
            first = 0 if parts is None or not len(edges) else edges.min()
            size = graph.num_vertices if parts is None else 0  # igraph then counts them
            other = igraph.Graph(size, (edges - first).tolist(), directed=not graph.is_undirected)
            if parts is None or other.vcount() > 3:  # fewer can't swap
                other.rewire(10 * len(edges))
            found.append(np.array(other.get_edgelist(), np.int64).reshape(-1, 2) + first)
    finally:
        igraph.set_random_number_generator(random)
    return _replaced(graph, np.concatenate(found).T, weight)


def _random(graph: Graph, seed: int, parts: None) -> Graph:
    """As many edges, with the same weights, between pairs drawn uniformly."""
    generator, n, (_, weight) = np.random.default_rng(seed), graph.num_vertices, _edges(graph)
    pairs = n * (n - 1) // (2 if graph.is_undirected else 1)
    # Numbering pairs by (distance round a ring, first end) reaches each exactly once.
    distance, first = np.divmod(generator.choice(pairs, len(weight), replace=False), n)
    return _replaced(graph, np.stack([first, (first + distance + 1) % n]), weight)


def _edges(graph: Graph) -> Edges:
    """Each edge once, without the loops."""
    ends = graph.edge_index.numpy()
    once = ends[0] < ends[1] if graph.is_undirected else ends[0] != ends[1]
    return ends[:, once], graph.weight.numpy()[once]


def _replaced(graph: Graph, ends: np.ndarray, weight: np.ndarray) -> Graph:
    """These edges in place of the graph's own. Its loops stay."""
    old = graph.edge_index.numpy()
    loops = old[0] == old[1]
    parts = [(ends, weight), (old[:, loops], graph.weight.numpy()[loops])]
    if graph.is_undirected:
        parts.append((ends[::-1], weight))
    arcs, weights = (np.concatenate(side, -1) for side in zip(*parts, strict=True))
    return Graph(arcs, graph.num_vertices, weights)


# Given `parts`, each of many graphs keeps to its own vertices.
CONTROLS: dict[str, Callable[[Graph, int, Any], Graph]] = {
    "no-edges": _no_edges,
    "rewired": _rewired,
    "shuffled": _shuffled,
    "random": _random,
}
# Those that --controls adds.
STANDARD = ("no-edges", "rewired", "shuffled")
# Those that depend on a seed.
DRAWN = ("rewired", "shuffled", "random")


def applied(data: Dataset, control: str, seed: int) -> Dataset:
    """An edge takes its features along, as it does its weight."""
    if not control:
        return data
    old = data.graph
    if data.edge_attr is None:
        graph, edge_attr = CONTROLS[control](old, seed, data.parts), None
        if is_weighted(old) and not is_weighted(graph):  # a module still expects its one feature
            edge_attr = graph.weight.float().numpy()[:, None]
        return dataclasses.replace(data, graph=graph, edge_attr=edge_attr)
    # So for a moment its weight is its number: that of its first arc, if it has two.
    ends, n, arc = old.edge_index.numpy(), old.num_vertices, np.arange(old.num_arcs)
    if old.is_undirected:
        arc = np.minimum(arc, np.lexsort(ends))
    moved = CONTROLS[control](Graph(ends, n, arc), seed, data.parts)
    arc = moved.weight.long().numpy()
    graph = Graph(moved.edge_index, n, old.weight[arc])
    return dataclasses.replace(data, graph=graph, edge_attr=data.edge_attr[arc])
