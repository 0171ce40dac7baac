"""The small graphs on which layers are measured and compared."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from unified import Graph

SHAPE = (4, 6)
VERTICES = math.prod(SHAPE)


def undirected(edges: Any, vertices: int = VERTICES) -> Graph:
    """Return the unweighted graph that has an arc each way for each of these edges [2, edges]."""
    adjacency = np.zeros((vertices, vertices))
    adjacency[tuple(np.asarray(edges))] = 1
    return Graph.from_scipy(np.maximum(adjacency, adjacency.T))


def ring(vertices: int = VERTICES, steps: tuple[int, ...] = (1,)) -> Graph:
    """Return the circulant graph that joins each vertex to those that lie these steps away."""
    numbers = np.arange(vertices)
    edges = [np.stack([numbers, np.roll(numbers, step)]) for step in steps]
    return undirected(np.concatenate(edges, 1), vertices)


def irregular(vertices: int = VERTICES, seed: int = 0, hub_edges: int = 0) -> Graph:
    """Return a random tree with further edges, some of which close triangles.

    Vertex 0 gains `hub_edges` more.
    """
    generator = np.random.default_rng(seed)
    children = np.arange(1, vertices)
    parent = np.r_[0, generator.integers(0, children)]
    grandchildren = generator.choice(children, vertices // 4, replace=False)
    spokes = generator.choice(children, hub_edges, replace=False)
    random_edges = generator.integers(vertices, size=(2, vertices // 3))
    groups: Any = [
        [children, parent[1:]],
        [grandchildren, parent[parent[grandchildren]]],
        [spokes, np.zeros_like(spokes)],
        random_edges,
    ]
    edges = np.concatenate(groups, 1)
    return undirected(edges[:, edges[0] != edges[1]], vertices)


@functools.cache
def plain_graphs() -> tuple[Graph, ...]:
    """Return three undirected graphs with no weights, loops or isolated vertices.

    Most benchmarks are like that. None is regular, since most normalisations coincide on a
    regular graph.
    """
    return irregular(), Graph.grid(*SHAPE), irregular(seed=1, hub_edges=12)


def first_graph() -> Graph:
    """Return the plain graph that is used wherever one graph is enough."""
    return plain_graphs()[0]


@functools.cache
def variant_graphs() -> dict[str, Graph]:
    """Return five variants of the first graph, each named for the one thing that it adds."""
    arcs = irregular().edge_index.numpy()
    source, target = arcs
    # Both arcs of an edge get the same values.
    draws = np.random.default_rng(0).random((3, VERTICES, VERTICES))
    weights, features, types = draws[:, np.minimum(source, target), np.maximum(source, target)]
    cycle = np.stack([np.arange(VERTICES), np.roll(np.arange(VERTICES), 1)])
    one_way = np.unique(np.concatenate([arcs[:, source < target], cycle], 1), axis=1)
    return {
        "weights": Graph(arcs, VERTICES, 0.25 + 2 * weights),
        "direction": Graph(one_way, VERTICES),
        "loops": Graph(np.concatenate([arcs, [[1, 4, 9]] * 2], 1), VERTICES),
        "isolated vertices": Graph(arcs[:, (arcs < VERTICES - 2).all(0)], VERTICES),
        "edge features": Graph(arcs, VERTICES, features=features, types=types.round().astype(int)),
    }


def all_graphs() -> tuple[Graph, ...]:
    return *plain_graphs(), *variant_graphs().values()
