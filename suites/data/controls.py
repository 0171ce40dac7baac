"""Graphs that keep some of a real one and destroy the rest, to ask whether the graph matters."""

from __future__ import annotations

import dataclasses
import random

import numpy as np

from suites.data.dataset import Dataset, is_weighted
from unified import Graph

Edges = tuple[np.ndarray, np.ndarray]


def _no_edges(graph: Graph, seed: int) -> Graph:
    return Graph([[], []], graph.num_vertices)


def _shuffled(graph: Graph, seed: int) -> Graph:
    """The same graph, with its vertices dealt to other rows of the data."""
    return graph.subgraph(np.random.default_rng(seed).permutation(graph.num_vertices))


def _rewired(graph: Graph, seed: int) -> Graph:
    """Edges swap ends, so every vertex keeps its number of neighbours."""
    import igraph

    ends, weight = _edges(graph)
    other = igraph.Graph(graph.num_vertices, ends.T.tolist(), directed=not graph.is_undirected)
    igraph.set_random_number_generator(random.Random(seed))
    try:
        other.rewire(10 * len(weight))
    finally:
        igraph.set_random_number_generator(random)
    return _replaced(graph, np.array(other.get_edgelist(), np.int64).reshape(-1, 2).T, weight)


def _random(graph: Graph, seed: int) -> Graph:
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


CONTROLS = {"no-edges": _no_edges, "rewired": _rewired, "shuffled": _shuffled, "random": _random}
# Those that --controls adds.
STANDARD = ("no-edges", "rewired", "shuffled")
# Those that depend on a seed.
DRAWN = ("rewired", "shuffled", "random")


def applied(data: Dataset, control: str, seed: int) -> Dataset:
    """The features of the old arcs are dealt to the new ones, in order."""
    if not control:
        return data
    graph = CONTROLS[control](data.graph, seed)
    edge_attr = None if data.edge_attr is None else data.edge_attr[: graph.num_arcs]
    if edge_attr is None and is_weighted(data.graph) and not is_weighted(graph):
        edge_attr = graph.weight.float().numpy()[:, None]  # a module still expects its one feature
    return dataclasses.replace(data, graph=graph, edge_attr=edge_attr)
