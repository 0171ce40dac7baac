"""Set up link prediction: hold edges out of a graph, beside as many pairs that are no edge.

The shares are those of Kipf and Welling (2016). A pair's key is the number that `keys_of` gives it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from suites.core.messages import some
from suites.core.notes import Note
from suites.data import encodings, hard_negatives, sides, structure
from suites.data.dataset import Dataset, Split
from unified import Graph

# The shares of the edges for validation and for test.
HELD_OUT = (0.05, 0.1)
# On a side with a lower mean degree than this, many vertices would have no edge at all.
SPARSE_DEGREE = 5
# The most draws of a pair that matches one held-out edge, whose end may have no free pair left.
MATCHING_DRAWS = 20
# The parts of a split, as `Dataset.given_pairs` numbers them.
TRAIN, VALIDATION, TEST = range(3)


def as_link_task(data: Dataset) -> Dataset:
    """Return the task of predicting this graph's edges. It has no rows until `held_out`."""
    if data.task == "link":
        return data
    if data.task == "graph":
        raise ValueError(f"--task link needs one graph, and {data.name} has {len(data.labels):,}")
    notes = list(data.notes)
    if data.task in ("signal", "draw"):  # these have no features that belong to a vertex
        data = replace(
            data,
            structural=True,
            ids=None,
            scaling=None,
            schema=None,
            measurements=None,
            copy_groups=None,
        )
    if data.structural:
        # A vertex task has the note on these features already.
        feature_notes = [] if data.task == "vertex" else notes
        x = structure.of_one_graph(data.graph, feature_notes, any_edges=True)
        data = replace(data, features=x)
    notes += _protocol_notes(data)
    side, given = _sides_to_cross(data, notes), dict(data.given_encodings)
    if given.pop(encodings.ANY_KIND, None) is not None:
        text = (
            f"left out {encodings.ANY_KIND}, which may have been made from the held-out edges: the "
            "setting encoding makes one from the training edges"
        )
        notes.append(Note("encoding_left_out", text, encodings.ANY_KIND, warning=True))
    return replace(
        data,
        task="link",
        target="links",
        labels=np.empty((0, 1)),
        classes=("link",),
        stored_splits=(),
        shape=None,
        notes=tuple(notes),
        sides=side,
        given_encodings=given,
    )


def _protocol_notes(data: Dataset) -> Iterator[Note]:
    if data.given_pairs is None:
        validation, test = HELD_OUT
        split = f"{validation:.0%} of the edges are held out for validation and {test:.0%} for test"
    else:
        split = "the edges are split as the file says"
    yield Note(
        "link_task",
        f"predicting links, so no label is used: {split}, beside pairs that are no edge",
    )
    if data.structural:
        yield Note("training_degrees", "degrees are those of the training edges")
    if not data.graph.is_undirected:
        yield Note(
            "undirected_pairs", "a pair is held out and scored as one, whichever way its arcs run"
        )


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


def _held_out_counts(edges: int) -> tuple[int, int]:
    """Return how many of the edges are for validation, and how many for test."""
    validation, test = (max(1, round(share * edges)) for share in HELD_OUT)
    return validation, test


def with_pairs(data: Dataset, pairs: Any) -> Dataset:
    """Return the data with these pairs of vertex ids [rows, 2] as its rows, unlabelled."""
    if data.task != "link":
        raise ValueError(f"pairs are for a network of links, and this one is of a {data.task} task")
    ids = np.asarray([] if pairs is None else pairs)
    if ids.shape[1:] != (2,) or not ids.size:
        raise ValueError("give the pairs of vertices to score, as [rows, 2]")
    vertices = vertices_of(data, ids)
    if (vertices < 0).any():
        if data.ids is None:
            advice = f"those are 0 to {data.graph.num_vertices - 1}"
        else:
            advice = "give ids from the data's files"
        if data.first_target:
            advice += ", a source's and then a target's"
        raise ValueError(f"{str(ids[vertices < 0][0])!r} is no vertex: {advice}")
    return replace(data, pairs=vertices, labels=np.full((len(ids), 1), np.nan))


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
    """Return one number for each pair of `ends` [2, pairs], whichever end comes first."""
    return ends.min(0).astype(np.int64) * vertices + ends.max(0)


def non_edges(
    edges: np.ndarray, vertices: int, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Draw the keys of `count` distinct pairs, uniformly from those that are not in `edges`."""
    free = vertices * (vertices - 1) // 2 - len(edges)
    if count > free:
        raise ValueError(f"{count:,} pairs that are no edge are needed, and the graph has {free:,}")
    # The pairs i < j are numbered row by row, through the upper triangle of the matrix.
    rows = np.arange(vertices)
    row_starts = rows * (2 * vertices - rows - 1) // 2
    i, j = np.divmod(np.sort(edges), vertices)
    drawn = _draw_free(row_starts[i] + j - i - 1, free, count, generator)
    drawn_i = np.searchsorted(row_starts, drawn, "right") - 1
    drawn_j = drawn - row_starts[drawn_i] + drawn_i + 1
    return drawn_i * vertices + drawn_j


def crossing_non_edges(
    edges: np.ndarray, side: np.ndarray, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Draw as `non_edges` does, from the pairs with a vertex on each side.

    If there are fewer than `count` such pairs, return them all.
    """
    first, second = sides.members(side)
    ends = _ends_by_side(edges, side)
    taken = np.searchsorted(first, ends[0]) * len(second) + np.searchsorted(second, ends[1])
    free = len(first) * len(second) - len(edges)
    i, j = np.divmod(_draw_free(np.sort(taken), free, min(count, free), generator), len(second))
    return keys_of(np.stack([first[i], second[j]]), len(side))


def _ends_by_side(keys: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Return the ends [2, pairs] of these keys, with the end on side 0 first."""
    ends = np.stack(np.divmod(keys, len(side)))
    return np.where(side[ends[0]] == 0, ends, ends[::-1])


def _matched_non_edges(
    edges: np.ndarray, held: int, side: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Draw pairs across the sides, of which the first match the `held` first edges.

    Only vertices with an edge have a side. So a vertex that has no training edge must have a
    held-out one, and on a sparse side its degree alone would tell the edges from uniform pairs.
    There a pair takes its end from a held-out edge.
    """
    n, uniform = len(side), crossing_non_edges(edges, side, len(edges), generator)
    ends = _ends_by_side(edges[:held], side)
    members = sides.members(side)
    larger = int(len(members[1]) > len(members[0]))
    if len(edges) >= SPARSE_DEGREE * len(members[larger]):
        return uniform
    partners = members[1 - larger]
    if len(edges) < SPARSE_DEGREE * len(partners):
        partners = ends[1 - larger]

    matched = np.full(held, -1)
    for _ in range(MATCHING_DRAWS):
        waiting = np.flatnonzero(matched < 0)
        if not len(waiting):
            break
        drawn_ends = generator.choice(partners, len(waiting))
        drawn = keys_of(np.stack([ends[larger, waiting], drawn_ends]), n)
        taken = np.isin(drawn, edges) | np.isin(drawn, matched) | pd.Index(drawn).duplicated()
        matched[waiting[~taken]] = drawn[~taken]
    unused, lacking = uniform[~np.isin(uniform, matched)], np.flatnonzero(matched < 0)
    matched[lacking] = unused[: len(lacking)]
    return np.concatenate([matched, unused[len(lacking) :]])[: len(uniform)]


def _draw_free(
    taken: np.ndarray, free: int, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Draw distinct numbers from the first `free` that are not among the rising ones `taken`."""
    drawn = generator.choice(free, count, replace=False)
    # The k-th free number lies past k, by as many as are taken before it.
    return drawn + np.searchsorted(taken - np.arange(len(taken)), drawn, "right")


class _EdgeSplit(NamedTuple):
    """The keys of all edges, in the order validation, test, training, with the first two sizes.

    The negatives are the keys of the pairs that the user's file lists as no edge.
    """

    edges: np.ndarray
    validation: int
    test: int
    validation_negatives: np.ndarray = np.empty(0, np.int64)
    test_negatives: np.ndarray = np.empty(0, np.int64)

    @property
    def held(self) -> int:
        return self.validation + self.test

    @property
    def training(self) -> np.ndarray:
        return self.edges[self.held :]


@functools.lru_cache(maxsize=1)  # the trials of a split then share its graph's operators
def held_out(data: Dataset, number: int) -> Dataset:
    """Return the data of that split of the edges.

    Its rows are the split's pairs. Its graph and features come from the training edges alone.
    """
    n, ends = data.graph.num_vertices, data.graph.edge_index.numpy()
    generator = np.random.default_rng(number)
    edges = generator.permutation(_edge_keys(ends, n))
    if len(edges) < 3:
        raise ValueError(f"links need 3 edges or more, and {data.name} has {len(edges)}")
    if data.given_pairs is None:
        edge_split = _EdgeSplit(edges, *_held_out_counts(len(edges)))
    else:
        edge_split = _split_as_given(data, edges, number)

    is_training = ~np.isin(keys_of(ends, n), edge_split.edges[: edge_split.held])
    graph = Graph(ends[:, is_training], n, data.graph.weight.numpy()[is_training])
    x = structure.of_one_graph(graph, [], any_edges=True) if data.structural else data.features
    edge_attr = None if data.edge_attr is None else data.edge_attr[is_training]
    training = replace(data, graph=graph, features=x, edge_attr=edge_attr)
    if data.hard_negatives:
        held = np.stack(np.divmod(edge_split.edges[: edge_split.held], n), 1)
        negatives = hard_negatives.of_edges(data, training, held, generator)
        # Training may draw any held-out pair as a negative, whether it is an edge or not.
        drawn = _draw_negatives(data, _EdgeSplit(edge_split.training, 0, 0), generator)
        parts = _with_own_negatives(edge_split, drawn, [keys_of(own.T, n) for own in negatives])
    else:
        parts = _with_shared_negatives(edge_split, _draw_negatives(data, edge_split, generator))
    keys, labels, split = _rows(parts)
    return replace(
        training,
        labels=labels[:, None],
        pairs=np.stack(np.divmod(keys, n), 1),
        stored_splits=(split,) * (number + 1),
    )


def _draw_negatives(data: Dataset, split: _EdgeSplit, generator: np.random.Generator) -> np.ndarray:
    """Draw a pair that is no edge for each edge. A dense graph gets fewer to train on."""
    n, edges = data.graph.num_vertices, split.edges
    if data.sides is not None:
        return _matched_non_edges(edges, split.held, data.sides, generator)
    free = n * (n - 1) // 2 - len(edges)
    try:
        return non_edges(edges, n, max(split.held + 1, min(len(edges), free)), generator)
    except ValueError as error:
        raise ValueError(f"{data.name} is too dense to predict its links: {error}") from error


class _Pool(NamedTuple):
    """The keys of some edges, and of the negatives among which they are ranked."""

    edges: np.ndarray
    negatives: np.ndarray


def _with_shared_negatives(split: _EdgeSplit, drawn: np.ndarray) -> list[list[_Pool]]:
    """Return one pool for each part of the split.

    A part takes its negatives from the `drawn` ones, unless the user's file lists some for it.
    """
    all_listed = np.concatenate([split.validation_negatives, split.test_negatives])
    parts = [
        (slice(split.held, None), np.empty(0, np.int64)),
        (slice(split.validation), split.validation_negatives),
        (slice(split.validation, split.held), split.test_negatives),
    ]
    pools = []
    for part, listed in parts:
        negatives = listed if len(listed) else drawn[part][~np.isin(drawn[part], all_listed)]
        pools.append([_Pool(split.edges[part], negatives)])
    return pools


def _with_own_negatives(
    split: _EdgeSplit, drawn: np.ndarray, negatives: list[np.ndarray]
) -> list[list[_Pool]]:
    """Return one pool for training, and one for each held-out edge, which has its `negatives`."""
    if not all(map(len, negatives)):
        raise ValueError("the graph has too few pairs that are no edge for hard negatives")
    held = [_Pool(split.edges[place : place + 1], own) for place, own in enumerate(negatives)]
    training = _Pool(split.training, drawn)
    return [[training], held[: split.validation], held[split.validation :]]


def _rows(parts: list[list[_Pool]]) -> tuple[np.ndarray, np.ndarray, Split]:
    """Return the key and the label of each row, and the split of the rows.

    The training, validation and test pools follow each other, each with its edges first.
    """
    runs = [keys for part in parts for pool in part for keys in pool]
    labels = np.resize([1.0, 0.0], len(runs)).repeat(list(map(len, runs)))
    stops = np.cumsum([sum(len(keys) for pool in part for keys in pool) for part in parts])
    return np.concatenate(runs), labels, Split(*np.split(np.arange(stops[-1]), stops[:-1]))


def _split_as_given(data: Dataset, edges: np.ndarray, number: int) -> _EdgeSplit:
    """Split the shuffled `edges` as the user's file says.

    If it has no validation edges, the first of the training edges are taken.
    """
    assert data.given_pairs is not None
    if number:
        raise ValueError(f"{data.name} comes with 1 split: --splits can't exceed that")
    source, target, is_edge, part = data.given_pairs.T
    keys = keys_of(np.stack([source, target]), data.graph.num_vertices)
    listed = pd.DataFrame({"key": keys, "is_edge": is_edge, "part": part})[source != target]
    listed = listed.drop_duplicates().set_index("key")
    unclear = listed.index.duplicated() | (listed.part < 0)
    if unclear.any():
        ends = np.array(divmod(listed.index[unclear][0], data.graph.num_vertices))
        pair = some(ends if data.ids is None else data.ids[ends])
        raise ValueError(f"{data.name}: the pair {pair} needs one part of the split, and one label")

    edge_part = listed.part[edges].to_numpy(copy=True)
    if not (edge_part == TRAIN).any():
        raise ValueError(f"{data.name}: the split has no edge to train on")
    if not (edge_part == VALIDATION).any():
        count, _ = _held_out_counts(len(edges))
        edge_part[np.flatnonzero(edge_part == TRAIN)[:count]] = VALIDATION
    validation, test, train = (edges[edge_part == code] for code in (VALIDATION, TEST, TRAIN))
    negatives = listed[listed.is_edge == 0]
    return _EdgeSplit(
        np.concatenate([validation, test, train]),
        len(validation),
        len(test),
        negatives.index[negatives.part == VALIDATION].to_numpy(),
        negatives.index[negatives.part == TEST].to_numpy(),
    )
