"""Generate the data of the skills: small tasks that each isolate one thing that S decides.

All but the last have one small graph, and many draws of the features on it. A step takes one draw,
so it is cheap even for a layer with a dense S, and the test draws are new to the network.
"""

from __future__ import annotations

import itertools
from pathlib import Path

import numpy as np

from suites.data import union
from suites.data.dataset import NO_LABEL, Dataset, Split
from unified import Graph, fourier

# The numbers of draws for training, validation and test.
DRAWS = (100, 4, 32)
SIDE = 16
VERTICES = SIDE * SIDE
# The lengths of the paths in `far`.
HOPS = (3, 4, 5, 6)
# The size of a dictionary in `lookup`.
KEYS = 6


def _with_parts(graph: Graph, parts: np.ndarray) -> Graph:
    return Graph(graph.edge_index, graph.num_vertices, parts=parts)


def _rings(generator: np.random.Generator, vertices: np.ndarray, count: int) -> np.ndarray:
    """Return the edges [2, E] of `count` rings, each through these vertices in a random order."""
    orders = np.stack([generator.permutation(vertices) for _ in range(count)])
    return np.stack([orders, np.roll(orders, 1, 1)]).reshape(2, -1)


def _split_by_draw(scored: np.ndarray, vertices: int, first_draw: int = 0) -> Split:
    """Split the rows of the `scored` vertices, so that each draw is in one part."""
    parts = np.split(first_draw + np.arange(sum(DRAWS)), np.cumsum(DRAWS)[:2])
    return Split(*((draws[:, None] * vertices + scored).ravel() for draws in parts))


def _classification(name: str, graph: Graph, x: np.ndarray, y: np.ndarray, split: Split) -> Dataset:
    """Return the data set of features [draws, vertices, F] and classes [draws, vertices]."""
    classes = tuple(map(str, range(y.max() + 1)))
    x = x.reshape(y.size, -1).astype(np.float32)
    return Dataset(name, "draw", graph, x, y.ravel(), classes, (split,), by_accuracy=True)


def _regression(
    name: str,
    graph: Graph,
    x: np.ndarray,
    y: np.ndarray,
    *splits: Split,
    shape: tuple[int, int] | None = None,
) -> Dataset:
    """Return the data set of inputs and targets that are both [draws, vertices]."""
    x = x.reshape(-1, 1).astype(np.float32)
    # Rounded, and without −0, so that every machine gets the same fingerprint.
    y = y.reshape(-1, 1).round(4) + 0.0
    return Dataset(name, "draw", graph, x, y, (name,), splits, shape, target="numbers")


def smooth(name: str, data_dir: Path | None) -> Dataset:
    """Ask for the class of a vertex's community, which each member sees through strong noise."""
    generator = np.random.default_rng(0)
    communities = np.arange(VERTICES).reshape(8, -1)
    ends = np.concatenate([_rings(generator, members, 8) for members in communities], 1)
    y = generator.integers(4, size=(sum(DRAWS), len(communities))).repeat(communities.shape[1], 1)
    x = np.eye(4)[y] + generator.normal(size=(*y.shape, 4))
    split = _split_by_draw(np.arange(VERTICES), VERTICES)
    return _classification(name, union.undirected(ends, VERTICES), x, y, split)


def contrast(name: str, data_dir: Path | None) -> Dataset:
    """Ask for a vertex's value less the mean of its neighbours' values."""
    generator, vertices = np.random.default_rng(0), np.arange(VERTICES)
    graph = union.undirected(_rings(generator, vertices, 2), VERTICES)
    adjacency = graph.adjacency()
    x = generator.normal(size=(sum(DRAWS), VERTICES))
    y = x - x @ adjacency / adjacency.sum(0)
    return _regression(name, graph, x, y, _split_by_draw(vertices, VERTICES))


def degree(name: str, data_dir: Path | None) -> Dataset:
    """Ask for a vertex's degree, from 2 to 5, when every feature is 1.

    The draws are all alike, so it is the vertices that are held out.
    """
    generator, count = np.random.default_rng(0), 2 * VERTICES
    degrees = np.arange(count) % 4 + 2
    ends = generator.permutation(np.arange(count).repeat(degrees)).reshape(2, -1)
    graph = union.undirected(ends[:, ends[0] != ends[1]], count)
    y = np.bincount(graph.edge_index[1], minlength=count) - 2
    y[y < 0] = NO_LABEL  # it lost an edge that was a loop or a repeat
    train, validation, test = np.split(generator.permutation(np.flatnonzero(y >= 0)), [256, 320])
    split = Split(_split_by_draw(np.sort(train), count).train, np.sort(validation), np.sort(test))
    x = np.ones((DRAWS[0], count))
    return _classification(name, graph, x, np.tile(y, (DRAWS[0], 1)), split)


def lookup(name: str, data_dir: Path | None) -> Dataset:
    """Ask for the value of the neighbour that holds a vertex's key.

    This follows the dictionary task of Brody, Alon and Yahav (2022). Each of 20 dictionaries joins
    every one of its entries to every one of its queries.
    """
    generator = np.random.default_rng(0)
    dictionaries = np.arange(20 * 2 * KEYS).reshape(-1, 2, KEYS)  # the entries, then the queries
    count = dictionaries.size
    ends = np.array([pair for sides in dictionaries for pair in itertools.product(*sides)]).T
    graph = _with_parts(union.undirected(ends, count), np.arange(count) // (2 * KEYS))

    ordered = np.tile(np.arange(KEYS), (3, sum(DRAWS), len(dictionaries), 1))
    key, value, asked_key = generator.permuted(ordered, axis=-1)
    matching_entry = np.take_along_axis(key.argsort(), asked_key, -1)
    answer = np.take_along_axis(value, matching_entry, -1)
    one_hot = np.eye(KEYS)
    entries = np.concatenate([one_hot[key], one_hot[value]], -1)
    queries = np.concatenate([one_hot[asked_key], np.zeros_like(one_hot[asked_key])], -1)
    x = np.stack([entries, queries], 2)
    y = np.stack([np.full_like(answer, NO_LABEL), answer], 2).reshape(sum(DRAWS), -1)
    return _classification(name, graph, x, y, _split_by_draw(dictionaries[:, 1].ravel(), count))


def far(name: str, data_dir: Path | None) -> Dataset:
    """Ask the last vertex of each path for the colour of its first vertex."""
    sizes = np.tile(HOPS, 12) + 1
    parts = np.arange(len(sizes)).repeat(sizes)
    count = len(parts)
    first = union.first_vertices(sizes)
    last = first + sizes - 1
    not_last = np.setdiff1d(np.arange(count), last)
    graph = _with_parts(union.undirected(np.stack([not_last, not_last + 1]), count), parts)

    colours = np.random.default_rng(0).integers(4, size=(sum(DRAWS), len(sizes)))
    x = np.zeros((sum(DRAWS), count, 4))
    x[:, first] = np.eye(4)[colours]
    y = np.full((sum(DRAWS), count), NO_LABEL)
    y[:, last] = colours
    return _classification(name, graph, x, y, _split_by_draw(last, count))


def filtered(name: str, data_dir: Path | None) -> Dataset:
    """Ask for noise on a grid after the band-pass or the comb filter of He et al. (2021).

    A layer may have one filter for all its channels, so each filter is a split, and gets a network
    of its own.
    """
    graph = Graph.grid(SIDE, SIDE)
    spectrum = fourier(graph, "sym")
    frequencies, basis = spectrum.frequencies.numpy(), spectrum.basis.numpy()
    band_pass = np.exp(-10 * (frequencies - 1) ** 2)
    comb = np.abs(np.sin(np.pi * frequencies))
    gains = np.stack([band_pass, comb])
    x = np.random.default_rng(0).normal(size=(len(gains), sum(DRAWS), VERTICES))
    y = (x @ basis * gains[:, None]) @ basis.T
    splits = [
        _split_by_draw(np.arange(VERTICES), VERTICES, first_draw=number * sum(DRAWS))
        for number in range(len(gains))
    ]
    return _regression(name, graph, x, y, *splits, shape=(SIDE, SIDE))


def shift(name: str, data_dir: Path | None) -> Dataset:
    """Ask for the pixel on the left less the pixel on the right, wherever both exist."""
    x = np.random.default_rng(0).normal(size=(sum(DRAWS), SIDE, SIDE))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1)])
    y = padded[..., :-2] - padded[..., 2:]
    inside = np.arange(VERTICES).reshape(SIDE, SIDE)[:, 1:-1].ravel()
    split = _split_by_draw(inside, VERTICES)
    return _regression(name, Graph.grid(SIDE, SIDE), x, y, split, shape=(SIDE, SIDE))


def isomorphism(name: str, data_dir: Path | None) -> Dataset:
    """Return the 853 connected graphs on 7 vertices, each followed by a renumbered copy of itself.

    Graphs with the same degrees have the same label. Nothing is fitted, so each part has every row.
    """
    import igraph

    size = 7
    atlas = (igraph.Graph.Atlas(number) for number in range(1253))
    graphs = [graph for graph in atlas if graph.vcount() == size and graph.is_connected()]
    generator = np.random.default_rng(0)
    edges_by_row: list[np.ndarray] = []
    for graph in graphs:
        for order in (np.arange(size), generator.permutation(size)):
            edges_by_row.append(order[graph.get_edgelist()] + size * len(edges_by_row))
    degrees = [sorted(graph.degree()) for graph in graphs]
    _, labels = np.unique(degrees, axis=0, return_inverse=True)
    rows = np.arange(len(edges_by_row))
    vertices = size * len(rows)
    return Dataset(
        name,
        "graph",
        union.undirected(np.concatenate(edges_by_row).T, vertices),
        features=np.ones((vertices, 1), np.float32),
        labels=labels.ravel().repeat(2),
        classes=tuple("abcdefgh"),
        stored_splits=(Split(rows, rows, rows),),
        target="identities",
        parts=rows.repeat(size),
    )
