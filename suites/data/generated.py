"""A small set for each task and target, made on the spot. In each, the graph is needed."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from suites.data import links, union
from suites.data.dataset import Dataset
from unified import Graph


def _nearby(count: int) -> tuple[Graph, np.ndarray, np.ndarray]:
    """Points in a square joined to their 6 nearest, noise on each, and its mean around each."""
    generator = np.random.default_rng(0)
    near = Graph.knn(generator.random((count, 2)), 6)
    x, a = generator.normal(size=(count, 4)).astype(np.float32), near.adjacency(weighted=False)
    return Graph.from_scipy(a), x, (a @ x + x) / (a.sum(1)[:, None] + 1)


def warmth(name: str, data_dir: Path | None) -> Dataset:
    """Two numbers for each vertex, in units of their own, that follow its neighbourhood."""
    graph, x, around = _nearby(400)
    y = np.stack([15 + 10 * around[:, 0], 1000 + 20 * (around[:, 1] - around[:, 2])], 1)
    return Dataset(name, "vertex", graph, x, y, ("temperature", "pressure"), target="numbers")


def tags(name: str, data_dir: Path | None) -> Dataset:
    """Three labels for each vertex, a fifth of them unknown."""
    graph, x, around = _nearby(400)
    y = np.where(np.random.default_rng(1).random((400, 3)) < 0.2, np.nan, around[:, :3] > 0.1)
    return Dataset(name, "vertex", graph, x, y, ("red", "green", "blue"), target="labels")


def waves(name: str, data_dir: Path | None) -> Dataset:
    """A wave on a ring of 24 vertices, at any phase. The number is its frequency."""
    generator, place = np.random.default_rng(0), np.arange(24)
    frequency, phase = generator.uniform(1, 6, (300, 1)), generator.random((300, 1))
    x = np.sin(2 * np.pi * (frequency * place / 24 + phase)) + generator.normal(0, 0.1, (300, 24))
    graph, _ = union.arcs(np.stack([place, np.roll(place, 1)]), 24, None, False, [])
    x = x.astype(np.float32)
    return Dataset(name, "signal", graph, x, frequency, ("frequency",), target="numbers")


def friends(name: str, data_dir: Path | None) -> Dataset:
    """The links of 300 people in 10 circles. The features hint at a person's circle."""
    generator, circle = np.random.default_rng(0), np.arange(300) % 10
    chance = np.where(circle[:, None] == circle, 0.25, 0.002)
    ends = np.stack(np.triu(generator.random((300, 300)) < chance, 1).nonzero())
    x = (np.eye(10)[circle] + generator.normal(0, 0.7, (300, 10))).astype(np.float32)
    graph, _ = union.arcs(ends, 300, None, False, [])
    return links.of(Dataset(name, "vertex", graph, x, circle, ()))


def _trees(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Of 8 to 16 vertices: the edges, each vertex's tree and colour, and each edge's kind."""
    generator = np.random.default_rng(0)
    sizes = generator.integers(8, 17, count)
    parts, starts = np.arange(count).repeat(sizes), (sizes.cumsum() - sizes).repeat(sizes)
    child = np.flatnonzero(np.arange(len(parts)) > starts)
    ends = np.stack([generator.integers(starts[child], child), child])
    return ends, parts, generator.integers(0, 3, len(parts)), generator.integers(0, 3, len(child))


def colourings(name: str, data_dir: Path | None, count: int = 300) -> Dataset:
    """Trees with three colours. The class is whether a third of the edges or more join alike."""
    ends, parts, colour, _ = _trees(count)
    alike = np.bincount(parts[ends[0]], np.equal(*colour[ends]))
    y = (3 * alike >= np.bincount(parts[ends[0]])).astype(np.int64)
    graph, _ = union.arcs(ends, len(parts), None, False, [])
    fields: dict[str, Any] = {"labels": y, "classes": ("mixed", "sorted"), "categories": (3,)}
    return union.dataset(name, graph, parts, colour[:, None], None, [], **fields)


def compounds(name: str, data_dir: Path | None, count: int = 300) -> Dataset:
    """Trees with kinds of atom and of bond. The number is the mean energy of a bond, which
    depends on both."""
    ends, parts, atom, bond = _trees(count)
    energy = 100 * (1 + bond) + 150 * np.equal(*atom[ends])
    y = np.bincount(parts[ends[0]], energy) / np.bincount(parts[ends[0]])
    graph, edge_attr = union.arcs(ends, len(parts), bond[:, None], False, [])
    return union.dataset(
        name, graph, parts, atom[:, None], edge_attr, [], labels=y[:, None], classes=("energy",),
        target="numbers", categories=(3,), arc_categories=(3,),
    )  # fmt: skip
