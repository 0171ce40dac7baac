"""The part of a graph that a picture shows, and where its vertices go on the page."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, shortest_path

from unified.graph import Graph

LONGEST_NAME = 14


class Window:
    """The vertices to show, in rising order: all, or the `limit` that are nearest to `vertex`.

    Distance is counted in hops. The default vertex is one of typical degree; on a small graph, it
    is the most central.
    """

    def __init__(
        self, graph: Graph, vertex: int | None, names: Sequence[object] | None, limit: int
    ) -> None:
        n = graph.num_vertices
        if vertex is not None and vertex not in range(n):
            raise ValueError(f"vertex must be one of 0 to {n - 1}, got {vertex!r}")
        if names is not None and len(names) != n:
            raise ValueError(f"{n} vertices need {n} names, got {len(names)}")
        arcs = graph.adjacency(weighted=False)
        edges = arcs + arcs.T
        self.vertex = _default_vertex(edges, limit) if vertex is None else int(vertex)
        self.vertices = np.arange(n)
        if n > limit:
            nearest = breadth_first_order(
                edges, self.vertex, directed=False, return_predecessors=False
            )
            self.vertices = np.sort(nearest[:limit])
        self.edges = edges[self.vertices][:, self.vertices]
        self.centre = int(np.searchsorted(self.vertices, self.vertex))
        labels = range(n) if names is None else list(names)
        self.labels = [_short(str(labels[v])) for v in self.vertices]
        self.total = n

    @property
    def caption(self) -> str:
        if len(self.vertices) == self.total:
            return ""
        return (
            f"Shown: the {len(self.vertices)} of {self.total:,} vertices "
            f"nearest to {self.labels[self.centre]}."
        )

    def places(self, positions: Any) -> np.ndarray:
        """Return points [shown, 2]: the given ones, or ones whose distances follow the hops."""
        if positions is not None:
            points = np.asarray(positions, dtype=float)
            if points.shape != (self.total, 2):
                raise ValueError(f"positions must be [{self.total}, 2], got {list(points.shape)}")
            return points[self.vertices]
        hops = shortest_path(self.edges, unweighted=True)
        hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
        return _stress_layout(hops)


def _short(name: str) -> str:
    """Cut the middle out of a long name, since names tend to differ at one end or the other."""
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _default_vertex(edges: Any, limit: int) -> int:
    if edges.shape[0] <= limit:
        hops = shortest_path(edges, unweighted=True)
        return int(np.minimum(hops, len(hops)).sum(1).argmin())
    degree = np.diff(edges.indptr)
    # The upper quartile is seldom a leaf or in a tiny component, and is not yet a hub.
    typical = np.quantile(degree[degree > 0], 0.75, method="lower") if degree.any() else 0
    candidates = np.flatnonzero(degree == typical)
    return int(candidates[len(candidates) // 2])


def _stress_layout(hops: np.ndarray) -> np.ndarray:
    """Place the vertices by stress majorisation.

    It starts from classical scaling, with a nudge that parts twin vertices.
    """
    n = len(hops)
    centring = np.eye(n) - 1 / n
    values, vectors = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    points = np.random.default_rng(0).normal(scale=0.05, size=(n, 2))
    points += vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(0))
    pull = 1 / np.maximum(hops, 1) ** 2
    solve = np.linalg.pinv(np.diag(pull.sum(1)) - pull, rcond=1e-10)
    for _ in range(200):
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        push = pull * hops / np.maximum(distances, 1e-9)
        points = solve @ (np.diag(push.sum(1)) - push) @ points
    return points
