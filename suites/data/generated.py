"""Generate a small data set for each task and target. None can be solved without its graph."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from suites.data import links, union
from suites.data.dataset import Dataset
from unified import Graph


def _random_points(count: int) -> tuple[Graph, np.ndarray, np.ndarray]:
    """Join random points in a square to their 6 nearest.

    Return the graph, random features [count, 4], and their mean over each closed neighbourhood.
    """
    generator = np.random.default_rng(0)
    adjacency = Graph.knn(generator.random((count, 2)), 6).adjacency(weighted=False)
    x = generator.normal(size=(count, 4)).astype(np.float32)
    local_mean = (adjacency @ x + x) / (adjacency.sum(1)[:, None] + 1)
    return Graph.from_scipy(adjacency), x, local_mean


def warmth(name: str, data_dir: Path | None) -> Dataset:
    """Generate two numbers for each vertex, on different scales, from its neighbourhood."""
    graph, x, local_mean = _random_points(400)
    temperature = 15 + 10 * local_mean[:, 0]
    pressure = 1000 + 20 * (local_mean[:, 1] - local_mean[:, 2])
    y = np.stack([temperature, pressure], 1)
    return Dataset(name, "vertex", graph, x, y, ("temperature", "pressure"), target="numbers")


def tags(name: str, data_dir: Path | None) -> Dataset:
    """Generate three labels for each vertex, of which a fifth are unknown."""
    graph, x, local_mean = _random_points(400)
    unknown = np.random.default_rng(1).random((400, 3)) < 0.2
    y = np.where(unknown, np.nan, local_mean[:, :3] > 0.1)
    return Dataset(name, "vertex", graph, x, y, ("red", "green", "blue"), target="labels")


def waves(name: str, data_dir: Path | None) -> Dataset:
    """Generate noisy waves of any phase on a ring of 24 vertices. The target is the frequency."""
    generator, place = np.random.default_rng(0), np.arange(24)
    frequency = generator.uniform(1, 6, (300, 1))
    phase = generator.random((300, 1))
    noise = generator.normal(0, 0.1, (300, 24))
    x = (np.sin(2 * np.pi * (frequency * place / 24 + phase)) + noise).astype(np.float32)
    graph = union.undirected(np.stack([place, np.roll(place, 1)]), 24)
    return Dataset(name, "signal", graph, x, frequency, ("frequency",), target="numbers")


def friends(name: str, data_dir: Path | None) -> Dataset:
    """Generate the links of 300 people in 10 circles. The features hint at a person's circle."""
    generator, circle = np.random.default_rng(0), np.arange(300) % 10
    chance = np.where(circle[:, None] == circle, 0.25, 0.002)
    ends = np.stack(np.triu(generator.random((300, 300)) < chance, 1).nonzero())
    x = (np.eye(10)[circle] + generator.normal(0, 0.7, (300, 10))).astype(np.float32)
    return links.as_link_task(Dataset(name, "vertex", union.undirected(ends, 300), x, circle, ()))


class _Forest(NamedTuple):
    """Trees with three types of vertex and of edge. `parts` has each vertex's tree."""

    ends: np.ndarray
    parts: np.ndarray
    vertex_type: np.ndarray
    edge_type: np.ndarray

    def joins_alike(self) -> np.ndarray:
        """Mark the edges whose ends have the same type."""
        return np.equal(*self.vertex_type[self.ends])

    def mean_by_tree(self, edge_values: np.ndarray) -> np.ndarray:
        tree = self.parts[self.ends[0]]
        return np.bincount(tree, edge_values) / np.bincount(tree)


def _random_trees(count: int) -> _Forest:
    """Draw trees of 8 to 16 vertices. A vertex's parent is any earlier vertex of its tree."""
    generator = np.random.default_rng(0)
    sizes = generator.integers(8, 17, count)
    parts = np.arange(count).repeat(sizes)
    root = union.first_vertices(sizes).repeat(sizes)
    child = np.flatnonzero(np.arange(len(parts)) > root)
    parent = generator.integers(root[child], child)
    vertex_type = generator.integers(0, 3, len(parts))
    edge_type = generator.integers(0, 3, len(child))
    return _Forest(np.stack([parent, child]), parts, vertex_type, edge_type)


def colourings(name: str, data_dir: Path | None, count: int = 300) -> Dataset:
    """Generate trees whose vertices have three colours.

    A tree is "sorted" if at least a third of its edges join vertices of one colour.
    """
    forest = _random_trees(count)
    is_sorted = forest.mean_by_tree(forest.joins_alike()) >= 1 / 3
    return union.dataset(
        name,
        union.undirected(forest.ends, len(forest.parts)),
        forest.parts,
        x=forest.vertex_type[:, None],
        edge_attr=None,
        notes=[],
        labels=is_sorted.astype(np.int64),
        classes=("mixed", "sorted"),
        categories=(3,),
    )


def compounds(name: str, data_dir: Path | None, count: int = 300) -> Dataset:
    """Generate trees with three types of atom and of bond.

    The target is the mean energy of a bond, which depends on its type and on those of its atoms.
    """
    forest = _random_trees(count)
    energy = 100 * (1 + forest.edge_type) + 150 * forest.joins_alike()
    graph, edge_attr = union.arcs(
        forest.ends, len(forest.parts), forest.edge_type[:, None], directed=False, notes=[]
    )
    return union.dataset(
        name,
        graph,
        forest.parts,
        x=forest.vertex_type[:, None],
        edge_attr=edge_attr,
        notes=[],
        labels=forest.mean_by_tree(energy)[:, None],
        classes=("energy",),
        target="numbers",
        categories=(3,),
        arc_categories=(3,),
    )
