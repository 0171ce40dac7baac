"""Predicting links: edges are held out of a graph, beside as many pairs that are no edge.

The shares are those of Kipf and Welling (2016).
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from suites.core.messages import some
from suites.core.notes import Note
from suites.data import sides, structure
from suites.data.dataset import Dataset, Split
from unified import Graph

# Of the edges, for validation and for test.
HELD_OUT = (0.05, 0.1)
# On a side with a lower mean degree than this, many vertices would have no edge at all.
SPARSE_DEGREE = 5
# A held-out edge gets so many draws of a pair to match it. Its end may have no pair left.
MATCHING_DRAWS = 20


def of(data: Dataset) -> Dataset:
    """The task of predicting this graph's edges. It has no rows until `held_out` draws them."""
    if data.task == "link":
        return data
    if data.task == "graph":
        raise ValueError(f"--task link needs one graph, and {data.name} has {len(data.labels):,}")
    notes = list(data.notes)
    if data.task in ("signal", "draw"):
        data = replace(data, structural=True, ids=None, scaling=None, schema=None)
        data = replace(data, measurements=None, copy_groups=None)
    if data.structural:
        x = structure.of_one_graph(data.graph, [] if data.task == "vertex" else notes, True)
        data = replace(data, features=x)
    validation, test = HELD_OUT
    shares = f"{validation:.0%} of the edges are held out for validation and {test:.0%} for test"
    shares = shares if data.given_pairs is None else "the edges are split as the file says"
    notes.append(
        Note(
            "link_task",
            f"predicting links, so no label is used: {shares}, beside pairs that are no edge",
        )
    )
    if data.structural:
        notes.append(Note("training_degrees", "degrees are those of the training edges"))
    if not data.graph.is_undirected:
        notes.append(
            Note(
                "undirected_pairs",
                "a pair is held out and scored as one, whichever way its arcs run",
            )
        )
    two_sides = _sides_to_cross(data, notes)
    return replace(
        data, task="link", target="links", labels=np.empty((0, 1)), classes=("link",),
        stored_splits=(), shape=None, notes=tuple(notes), sides=two_sides,
    )  # fmt: skip


def _sides_to_cross(data: Dataset, notes: list[Note]) -> np.ndarray | None:
    """Return the sides of a two-sided graph, if enough pairs across them are no edge.

    A pair within one side is never an edge, so such pairs would only test who is on which side.
    """
    n, ends = data.graph.num_vertices, data.graph.edge_index.numpy()
    side = data.sides
    if side is None:
        side = sides.by_direction(ends, n)
    if side is None:
        side = sides.by_colouring(ends, n)
    if side is None:
        return None
    first, second = sides.members(side)
    edges = len(_edge_keys(ends, n))
    free = len(first) * len(second) - edges
    sizes = f"the graph has two sides, of {len(first):,} and {len(second):,} vertices"
    if free <= sum(_held_out_counts(edges)):
        text = (
            f"{sizes}, and too few pairs across them ({free:,}) are no edge: so pairs "
            "within a side are drawn too, and a model can score well by telling the sides apart"
        )
        notes.append(Note("few_crossing_pairs", text, warning=True))
        return None
    notes.append(Note("two_sided", f"{sizes}, so the pairs that are no edge cross the sides too"))
    return side


def _edge_keys(ends: np.ndarray, vertices: int) -> np.ndarray:
    """Return the keys of the distinct edges, without the loops."""
    return np.unique(keys_of(ends, vertices)[ends[0] != ends[1]])


def _held_out_counts(edges: int) -> tuple[int, ...]:
    return tuple(max(1, round(share * edges)) for share in HELD_OUT)


def with_pairs(data: Dataset, pairs: Any) -> Dataset:
    """With these pairs of vertices as its rows, unlabelled."""
    if data.task != "link":
        raise ValueError(f"pairs are for a network of links, and this one is of a {data.task} task")
    given, n = np.asarray([] if pairs is None else pairs), data.graph.num_vertices
    if given.shape[1:] != (2,) or not given.size:
        raise ValueError("give the pairs of vertices to score, as [rows, 2]")
    places = vertices_of(data, given)
    if (places < 0).any():
        known = f"those are 0 to {n - 1}" if data.ids is None else "give ids from the data's files"
        if data.first_target:
            known += ", a source's and then a target's"
        raise ValueError(f"{str(given[places < 0][0])!r} is no vertex: {known}")
    return replace(data, pairs=places, labels=np.full((len(given), 1), np.nan))


def vertices_of(data: Dataset, pairs: np.ndarray) -> np.ndarray:
    """Return the vertex of each id in `pairs` [rows, 2], or −1."""
    numbers = np.arange(data.graph.num_vertices)
    vertices = pd.Series(numbers, (numbers if data.ids is None else data.ids).astype(str))
    sources, targets = vertices.iloc[: data.first_target], vertices.iloc[data.first_target :]
    source, target = pairs.astype(str).T
    return np.column_stack(
        [sources.reindex(source, fill_value=-1), targets.reindex(target, fill_value=-1)]
    )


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
    # Pairs are numbered row by row.
    rows = np.arange(vertices)
    starts, (i, j) = rows * (2 * vertices - rows - 1) // 2, np.divmod(np.sort(edges), vertices)
    taken = starts[i] + j - i - 1
    drawn = _draw_free(taken, free, count, generator)
    first = np.searchsorted(starts, drawn, "right") - 1
    return first * vertices + drawn - starts[first] + first + 1


def crossing_non_edges(
    edges: np.ndarray, side: np.ndarray, count: int, generator: np.random.Generator
) -> np.ndarray:
    """As `non_edges`, from the pairs with a vertex on each side. All of them, if they are fewer."""
    first, second = sides.members(side)
    ends = np.stack(np.divmod(edges, len(side)))
    ends = np.where(side[ends[0]] == 0, ends, ends[::-1])
    taken = np.searchsorted(first, ends[0]) * len(second) + np.searchsorted(second, ends[1])
    free = len(first) * len(second) - len(edges)
    i, j = np.divmod(_draw_free(np.sort(taken), free, min(count, free), generator), len(second))
    return keys_of(np.stack([first[i], second[j]]), len(side))


def _matched_non_edges(
    edges: np.ndarray, held: int, side: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Draw pairs across the sides, of which the first match the `held` first edges.

    Only vertices with an edge have a side. So a vertex that has no training edge must have a
    held-out one, and on a sparse side its degree alone would tell the edges from uniform pairs.
    There a pair takes its end from a held-out edge.
    """
    n, spare = len(side), crossing_non_edges(edges, side, len(edges), generator)
    ends = np.stack(np.divmod(edges[:held], n))
    ends = np.where(side[ends[0]] == 0, ends, ends[::-1])
    members = sides.members(side)
    larger = int(len(members[1]) > len(members[0]))
    if len(edges) >= SPARSE_DEGREE * len(members[larger]):
        return spare
    others = members[1 - larger]
    if len(edges) < SPARSE_DEGREE * len(others):
        others = ends[1 - larger]

    matched = np.full(held, -1)
    for _ in range(MATCHING_DRAWS):
        if not len(waiting := np.flatnonzero(matched < 0)):
            break
        drawn_ends = generator.choice(others, len(waiting))
        drawn = keys_of(np.stack([ends[larger, waiting], drawn_ends]), n)
        taken = np.isin(drawn, edges) | np.isin(drawn, matched) | pd.Index(drawn).duplicated()
        matched[waiting[~taken]] = drawn[~taken]
    unused, lacking = spare[~np.isin(spare, matched)], np.flatnonzero(matched < 0)
    matched[lacking] = unused[: len(lacking)]
    return np.concatenate([matched, unused[len(lacking) :]])[: len(spare)]


def _draw_free(
    taken: np.ndarray, free: int, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Draw distinct numbers from the first `free` that are not among the rising ones `taken`."""
    drawn = generator.choice(free, count, replace=False)
    # The k-th free number lies past k, by as many as are taken before it.
    return drawn + np.searchsorted(taken - np.arange(len(taken)), drawn, "right")


@functools.lru_cache(maxsize=1)  # the trials of a split then share its graph's operators
def held_out(data: Dataset, number: int) -> Dataset:
    """That split of the edges: its pairs, and a graph and features of the training edges alone."""
    n, ends = data.graph.num_vertices, data.graph.edge_index.numpy()
    keys, generator = keys_of(ends, n), np.random.default_rng(number)
    edges = generator.permutation(_edge_keys(ends, n))
    if len(edges) < 3:
        raise ValueError(f"links need 3 edges or more, and {data.name} has {len(edges)}")
    validation, test = _held_out_counts(len(edges))
    negatives = [np.empty(0, np.int64)] * 2
    if data.given_pairs is not None:
        edges, validation, test, negatives = _as_given(data, edges, number)
    held, free = validation + test, n * (n - 1) // 2 - len(edges)
    if data.sides is not None:
        others = _matched_non_edges(edges, held, data.sides, generator)
    else:
        try:  # a dense graph has fewer to train on
            others = non_edges(edges, n, max(held + 1, min(len(edges), free)), generator)
        except ValueError as error:
            raise ValueError(f"{data.name} is too dense to predict its links: {error}") from error

    # The rows are the training, validation and test pairs, each part with its edges first.
    parts = slice(held, None), slice(validation), slice(validation, held)
    blocks: list[np.ndarray] = []
    for part, given in zip(parts, [negatives[0][:0], *negatives], strict=True):
        drawn = others[part][~np.isin(others[part], np.concatenate(negatives))]
        blocks += [edges[part], given if len(given) else drawn]
    labels = np.repeat([1.0, 0.0] * 3, [len(block) for block in blocks])
    sizes = np.add.reduceat([len(block) for block in blocks], [0, 2, 4])
    split = Split(*np.split(np.arange(len(labels)), np.cumsum(sizes)[:-1]))
    kept = ~np.isin(keys, edges[:held])
    graph = Graph(ends[:, kept], n, data.graph.weight.numpy()[kept])
    return replace(
        data,
        graph=graph,
        features=structure.of_one_graph(graph, [], True) if data.structural else data.features,
        edge_attr=None if data.edge_attr is None else data.edge_attr[kept],
        labels=labels[:, None],
        pairs=np.stack(np.divmod(np.concatenate(blocks), n), 1),
        stored_splits=(split,) * (number + 1),
    )


def _as_given(
    data: Dataset, edges: np.ndarray, number: int
) -> tuple[np.ndarray, int, int, list[np.ndarray]]:
    """Sort the `edges` by the user's split: validation first, then test, then training.

    Return them with the sizes of the first two parts, and those parts' own pairs that are no edge.
    """
    assert data.given_pairs is not None
    if number:
        raise ValueError(f"{data.name} comes with 1 split: --splits can't exceed that")
    source, target, is_edge, part = data.given_pairs.T
    keys = keys_of(np.stack([source, target]), data.graph.num_vertices)
    listed = pd.DataFrame({"key": keys, "is_edge": is_edge, "part": part})[source != target]
    listed = listed.drop_duplicates().set_index("key")
    if (unclear := listed.index.duplicated() | (listed.part < 0)).any():
        ends = np.array(divmod(listed.index[unclear][0], data.graph.num_vertices))
        pair = some(ends if data.ids is None else data.ids[ends])
        raise ValueError(f"{data.name}: the pair {pair} needs one part of the split, and one label")
    of_edge = listed.part[edges].to_numpy(copy=True)
    if not (of_edge == 0).any():
        raise ValueError(f"{data.name}: the split has no edge to train on")
    if not (of_edge == 1).any():
        of_edge[np.flatnonzero(of_edge == 0)[: _held_out_counts(len(edges))[0]]] = 1
    negatives = [
        listed.index[(listed.part == n) & (listed.is_edge == 0)].to_numpy() for n in (1, 2)
    ]
    ordered = np.concatenate([edges[of_edge == n] for n in (1, 2, 0)])
    return ordered, int((of_edge == 1).sum()), int((of_edge == 2).sum()), negatives
