"""Predicting links: edges are held out of a graph, beside as many pairs that are no edge.

The shares are those of Kipf and Welling (2016).
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from suites.data import structure
from suites.data.dataset import Dataset, Split
from unified import Graph

# Of the edges, for validation and for test.
HELD_OUT = (0.05, 0.1)


def of(data: Dataset) -> Dataset:
    """The task of predicting this graph's edges. It has no rows until `held_out` draws them."""
    if data.task == "link":
        return data
    if data.task == "graph":
        raise ValueError(f"--task link needs one graph, and {data.name} has {len(data.labels):,}")
    notes = [note for note in data.notes if not note.startswith("there are no labels")]
    if data.task in ("signal", "draw"):
        data = replace(data, structural=True, ids=None, scaling=None)
    if data.structural:
        x = structure.of_one_graph(data.graph, [] if data.task == "vertex" else notes, True)
        data = replace(data, features=x)
    validation, test = HELD_OUT
    notes.append(
        f"predicting links, so no label is used: {validation:.0%} of the edges are held out for "
        f"validation and {test:.0%} for test, each part with as many pairs that are no edge"
    )
    notes += ["degrees are those of the training edges"] * data.structural
    if not data.graph.is_undirected:
        notes.append("a pair is held out and scored as one, whichever way its arcs run")
    return replace(
        data, task="link", target="links", labels=np.empty((0, 1)), classes=("link",),
        stored_splits=(), shape=None, notes=tuple(notes),
    )  # fmt: skip


def with_pairs(data: Dataset, pairs: Any) -> Dataset:
    """With these pairs of vertices as its rows, unlabelled."""
    if data.task != "link":
        raise ValueError(f"pairs are for a network of links, and this one is of a {data.task} task")
    given, n = np.asarray([] if pairs is None else pairs), data.graph.num_vertices
    if given.shape[1:] != (2,) or not given.size:
        raise ValueError("give the pairs of vertices to score, as [rows, 2]")
    ids = np.arange(n) if data.ids is None else data.ids
    places = pd.Index(ids.astype(str)).get_indexer(given.astype(str).ravel()).reshape(-1, 2)
    if (places < 0).any():
        known = f"those are 0 to {n - 1}" if data.ids is None else "give ids from the data's files"
        raise ValueError(f"{str(given[places < 0][0])!r} is no vertex: {known}")
    return replace(data, pairs=places, labels=np.full((len(given), 1), np.nan))


def keys_of(ends: np.ndarray, vertices: int) -> np.ndarray:
    """One number for each pair of `ends` [2, pairs], whichever end comes first."""
    return ends.min(0).astype(np.int64) * vertices + ends.max(0)


def non_edges(
    edges: np.ndarray, vertices: int, count: int, generator: np.random.Generator
) -> np.ndarray:
    """The keys of so many distinct pairs, drawn uniformly from those that are not in `edges`."""
    every = vertices * (vertices - 1) // 2
    if count > (free := every - len(edges)):
        raise ValueError(f"{count:,} pairs that are no edge are needed, and the graph has {free:,}")
    # Pairs are numbered row by row. The k-th that is free lies past k, by the edges before it.
    rows = np.arange(vertices)
    starts, (i, j) = rows * (2 * vertices - rows - 1) // 2, np.divmod(np.sort(edges), vertices)
    free_before = starts[i] + j - i - 1 - np.arange(len(edges))
    drawn = generator.choice(free, count, replace=False)
    drawn += np.searchsorted(free_before, drawn, "right")
    first = np.searchsorted(starts, drawn, "right") - 1
    return first * vertices + drawn - starts[first] + first + 1


@functools.lru_cache(maxsize=1)  # the trials of a split then share its graph's operators
def held_out(data: Dataset, number: int) -> Dataset:
    """That split of the edges: its pairs, and a graph and features of the training edges alone."""
    n, ends = data.graph.num_vertices, data.graph.edge_index.numpy()
    keys, generator = keys_of(ends, n), np.random.default_rng(number)
    edges = generator.permutation(np.unique(keys[ends[0] != ends[1]]))
    if len(edges) < 3:
        raise ValueError(f"links need 3 edges or more, and {data.name} has {len(edges)}")
    validation, test = (max(1, round(share * len(edges))) for share in HELD_OUT)
    held, free = validation + test, n * (n - 1) // 2 - len(edges)
    try:  # a dense graph has fewer to train on
        others = non_edges(edges, n, max(held + 1, min(len(edges), free)), generator)
    except ValueError as error:
        raise ValueError(f"{data.name} is too dense to predict its links: {error}") from error

    cuts = slice(held, None), slice(validation), slice(validation, held)
    sides = [side[cut] for cut in cuts for side in (edges, others)]
    labels = np.concatenate([np.full(len(side), 1.0 - k % 2) for k, side in enumerate(sides)])
    split = Split(*np.split(np.arange(len(labels)), np.cumsum([*map(len, sides)])[1:4:2]))
    kept = ~np.isin(keys, edges[:held])
    graph = Graph(ends[:, kept], n, data.graph.weight.numpy()[kept])
    return replace(
        data,
        graph=graph,
        features=structure.of_one_graph(graph, [], True) if data.structural else data.features,
        edge_attr=None if data.edge_attr is None else data.edge_attr[kept],
        labels=labels[:, None],
        pairs=np.stack(np.divmod(np.concatenate(sides), n), 1),
        stored_splits=(split,) * (number + 1),
    )
