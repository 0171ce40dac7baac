"""The data of the skills: small tasks that each isolate one thing that S decides.

All but the last have one small graph, and many draws of the features on it. A step takes one draw,
so it is cheap even for a layer with a dense S, and the test draws are new to the network.
"""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from suites.data import union
from suites.data.dataset import NO_LABEL, Dataset, Split
from unified import Graph, fourier

# For training, validation and test.
DRAWS = (100, 4, 32)
SIDE = 16
VERTICES = SIDE * SIDE
HOPS = (3, 4, 5, 6)
KEYS = 6


def _undirected(ends: Any, vertices: int = VERTICES, parts: Any = None) -> Graph:
    graph, _ = union.arcs(np.asarray(ends), vertices, None, False, [])
    return Graph(graph.edge_index, vertices, parts=parts)


def _rings(generator: np.random.Generator, vertices: np.ndarray, count: int) -> np.ndarray:
    """The edges of rings through these vertices in random orders: two neighbours for each."""
    orders = np.stack([generator.permutation(vertices) for _ in range(count)])
    return np.stack([orders, np.roll(orders, 1, 1)]).reshape(2, -1)


def _split(scored: np.ndarray, vertices: int, first: int = 0) -> Split:
    """The rows of these vertices, in the draws from `first` on."""
    draws = np.split(first + np.arange(sum(DRAWS)), np.cumsum(DRAWS)[:2])
    return Split(*((some[:, None] * vertices + scored).ravel() for some in draws))


def _classes(name: str, graph: Graph, x: np.ndarray, y: np.ndarray, split: Split) -> Dataset:
    """x is [draws, vertices, F], and y [draws, vertices]."""
    names, x = tuple(map(str, range(y.max() + 1))), x.reshape(y.size, -1).astype(np.float32)
    return Dataset(name, "draw", graph, x, y.ravel(), names, (split,), by_accuracy=True)


def _numbers(
    name: str, graph: Graph, x: np.ndarray, y: np.ndarray, *splits: Split, **more: Any
) -> Dataset:
    """Both are [draws, vertices]. y is rounded, so that every machine gets the same fingerprint."""
    x, y = x.reshape(-1, 1).astype(np.float32), y.reshape(-1, 1).round(4) + 0.0
    return Dataset(name, "draw", graph, x, y, (name,), splits, target="numbers", **more)


def smooth(name: str, data_dir: Path | None) -> Dataset:
    generator, groups = np.random.default_rng(0), np.arange(VERTICES).reshape(8, -1)
    graph = _undirected(np.concatenate([_rings(generator, group, 8) for group in groups], 1))
    y = generator.integers(4, size=(sum(DRAWS), len(groups))).repeat(groups.shape[1], 1)
    x = np.eye(4)[y] + generator.normal(size=(*y.shape, 4))
    return _classes(name, graph, x, y, _split(groups.ravel(), VERTICES))


def contrast(name: str, data_dir: Path | None) -> Dataset:
    generator, every = np.random.default_rng(0), np.arange(VERTICES)
    a = (graph := _undirected(_rings(generator, every, 2))).adjacency()
    x = generator.normal(size=(sum(DRAWS), VERTICES))
    return _numbers(name, graph, x, x - x @ a / a.sum(0), _split(every, VERTICES))


def degree(name: str, data_dir: Path | None) -> Dataset:
    """Its draws are all alike, so it is the vertices that are held out."""
    generator, count = np.random.default_rng(0), 2 * VERTICES
    ends = generator.permutation(np.arange(count).repeat(np.arange(count) % 4 + 2)).reshape(2, -1)
    graph = _undirected(ends[:, ends[0] != ends[1]], count)
    y = np.bincount(graph.edge_index[1], minlength=count) - 2
    y[y < 0] = NO_LABEL  # it lost an edge that was a loop or a repeat
    train, *others = np.split(generator.permutation(np.flatnonzero(y >= 0)), [256, 320])
    split = Split(_split(np.sort(train), count).train, *map(np.sort, others))
    return _classes(name, graph, np.ones((DRAWS[0], count)), np.tile(y, (DRAWS[0], 1)), split)


def lookup(name: str, data_dir: Path | None) -> Dataset:
    """After the dictionary task of Brody, Alon and Yahav (2022)."""
    generator, groups = np.random.default_rng(0), np.arange(20 * 2 * KEYS).reshape(-1, 2, KEYS)
    ends = np.array([pair for group in groups for pair in itertools.product(*group)]).T
    graph = _undirected(ends, groups.size, np.arange(groups.size) // (2 * KEYS))
    ordered = np.tile(np.arange(KEYS), (3, sum(DRAWS), len(groups), 1))
    key, value, asked = generator.permuted(ordered, axis=-1)
    holder, one_hot = np.take_along_axis(key.argsort(), asked, -1), np.eye(KEYS)
    answer = np.take_along_axis(value, holder, -1)
    entries = np.concatenate([one_hot[key], one_hot[value]], -1)
    queries = np.concatenate([one_hot[asked], 0 * one_hot[asked]], -1)
    y = np.stack([np.full_like(answer, NO_LABEL), answer], 2).reshape(sum(DRAWS), -1)
    split = _split(groups[:, 1].ravel(), groups.size)
    return _classes(name, graph, np.stack([entries, queries], 2), y, split)


def far(name: str, data_dir: Path | None) -> Dataset:
    sizes = np.tile(HOPS, 12) + 1
    parts, last = np.arange(len(sizes)).repeat(sizes), sizes.cumsum() - 1
    inner = np.setdiff1d(np.arange(len(parts)), last)
    colours = np.random.default_rng(0).integers(4, size=(sum(DRAWS), len(sizes)))
    x, y = np.zeros((sum(DRAWS), len(parts), 4)), np.full((sum(DRAWS), len(parts)), NO_LABEL)
    x[:, last + 1 - sizes], y[:, last] = np.eye(4)[colours], colours
    graph = _undirected([inner, inner + 1], len(parts), parts)
    return _classes(name, graph, x, y, _split(last, len(parts)))


def filtered(name: str, data_dir: Path | None) -> Dataset:
    """Two responses of He et al. (2021). A layer may have one filter for all its channels, so each
    response is a split, and gets a network of its own."""
    found = fourier(graph := Graph.grid(SIDE, SIDE), "sym")
    at, basis = found.frequencies.numpy(), found.basis.numpy()
    gains = np.stack([np.exp(-10 * (at - 1) ** 2), np.abs(np.sin(np.pi * at))])
    x = np.random.default_rng(0).normal(size=(len(gains), sum(DRAWS), VERTICES))
    splits = (_split(np.arange(VERTICES), VERTICES, n * sum(DRAWS)) for n in range(len(gains)))
    y = (x @ basis * gains[:, None]) @ basis.T
    return _numbers(name, graph, x, y, *splits, shape=(SIDE, SIDE))


def shift(name: str, data_dir: Path | None) -> Dataset:
    x = np.random.default_rng(0).normal(size=(sum(DRAWS), SIDE, SIDE))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1)])
    inside = np.arange(VERTICES).reshape(SIDE, SIDE)[:, 1:-1].ravel()
    y, split = padded[..., :-2] - padded[..., 2:], _split(inside, VERTICES)
    return _numbers(name, Graph.grid(SIDE, SIDE), x, y, split, shape=(SIDE, SIDE))


def isomorphism(name: str, data_dir: Path | None) -> Dataset:
    """The 853 connected graphs on 7 vertices, each followed by a renumbered copy of itself.

    Graphs with the same degrees have the same label. Nothing is fitted, so each part has every row.
    """
    import igraph

    every = (igraph.Graph.Atlas(number) for number in range(1253))
    graphs = [one for one in every if one.vcount() == 7 and one.is_connected()]
    generator, ends = np.random.default_rng(0), list[np.ndarray]()
    for graph in graphs:
        for order in (np.arange(7), generator.permutation(7)):
            ends.append(order[graph.get_edgelist()] + 7 * len(ends))
    labels = np.unique([sorted(one.degree()) for one in graphs], axis=0, return_inverse=True)[1]
    rows = np.arange(len(ends))
    return Dataset(
        name, "graph", _undirected(np.concatenate(ends).T, 7 * len(rows)),
        np.ones((7 * len(rows), 1), np.float32), labels.ravel().repeat(2), tuple("abcdefgh"),
        (Split(rows, rows, rows),), target="identities", parts=rows.repeat(7),
    )  # fmt: skip
