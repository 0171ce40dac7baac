"""The `Dataset` that every loader returns, and its seeded splits."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from suites.core.notes import Note
from suites.data.scaling import Scale, Scaling
from suites.data.schema import Schema
from unified import Graph

NO_LABEL = -1
# The shares of each class that a seeded split gives to validation and to test.
HELD_OUT = (0.2, 0.2)


class Split(NamedTuple):
    """The row numbers of `Dataset.labels` that are in each part of a split."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Measurements(NamedTuple):
    """The values as they were read, from which the inputs are fitted.

    The arrays are shaped as the `Dataset`'s of the same name, and have NaN for a gap. One is None
    where nothing of it is fitted. With `neighbours`, the graph joins each column to so many others.
    """

    features: Any
    edge_attr: np.ndarray | None = None
    scale: Scale = "standard"
    neighbours: int = 0


@dataclass(frozen=True, eq=False)
class Dataset:
    """A graph, float32 features, and rows of which something is predicted.

    | `task` | A row is | `features` are |
    | "vertex" | a vertex | [vertices, F] |
    | "signal" | a sample | [samples, vertices] |
    | "graph" | a graph: `parts` has each vertex's row, in rising order | [vertices, F] |
    | "link" | one of the `pairs` [rows, 2], which `links.held_out` draws | [vertices, F] |
    | "draw" | a vertex, in one of several draws of its features | [draws · vertices, F] |

    `classes` names a network's outputs. Where the `target` is "classes", `labels` index them, or
    are NO_LABEL. For "numbers" and "labels", they are float64 [rows, outputs], with NaN for a gap.

    `shape` is set where the vertices are an image's pixels. `notes` say what was done to the data
    on the way in. `ids` are the user's own names for the rows or, with links, for the vertices.
    `edge_attr` has a row for each arc of the graph. `schema` says which of the user's columns
    gave which features, and `scaling` and `arc_scaling` what was then done to their values.
    `structural` features were made from the graph.

    In a "graph" task, `categories` and `arc_categories` may give each column of `features` and of
    `edge_attr` its number of categories, which it then counts from 0. A column of numbers has 0.

    Where signals or graphs have `measurements`, the features, `scaling` and perhaps the graph are
    fitted on all rows, and serve only to describe the data. `Task.at` gives a split's.
    """

    name: str
    task: str
    graph: Graph
    features: np.ndarray | sp.csr_array
    labels: np.ndarray
    classes: tuple[str, ...]
    stored_splits: tuple[Split, ...] = ()
    shape: tuple[int, ...] | None = None
    notes: tuple[Note, ...] = ()
    target: str = "classes"
    ids: np.ndarray | None = None
    edge_attr: np.ndarray | None = None
    schema: Schema | None = None
    scaling: Scaling | None = None
    arc_scaling: Scaling | None = None
    structural: bool = False
    parts: np.ndarray | None = None
    pairs: np.ndarray | None = None
    categories: tuple[int, ...] = ()
    arc_categories: tuple[int, ...] = ()
    # Which of "features" and "edge_attr" came as integers, in a "graph" task.
    integers: tuple[str, ...] = ()
    # Two classes are ranked by ROC AUC, unless the data's own protocol has accuracy.
    by_accuracy: bool = False
    # The published features, where a built-in set's `features` are scaled from them.
    raw_features: np.ndarray | sp.csr_array | None = None
    # A number for each row, which its copies share. It is None where no row has a copy.
    copy_groups: np.ndarray | None = None
    # The share of the training rows that is drawn for validation, where a stored split has none.
    validation_share: float = HELD_OUT[0]
    measurements: Measurements | None = None
    # Each vertex's side, 0, 1 or NO_SIDE. Pairs that stand for no link then cross the sides.
    sides: np.ndarray | None = None
    # Where sources and targets each have their own `ids`, the vertex at which the targets begin.
    first_target: int | None = None
    # The user's split of the edges, as rows of: source, target, 1 for an edge or 0, and the part.
    given_pairs: np.ndarray | None = None
    # The value of a PyG `edge_type` for which each column of `edge_attr` stands.
    edge_types: tuple[int, ...] = ()
    # Each molecule's SMILES, where the graphs are molecules and those are known.
    smiles: np.ndarray | None = None
    # The encodings [vertices, width] that a PyG `Data` came with, by their attributes.
    given_encodings: dict[str, np.ndarray] = field(default_factory=dict)
    # These three are set by a trial's transforms. `encoded` has the name and the width of each
    # encoding, and those are the last columns of `features`.
    encoded: tuple[tuple[str, int], ...] = ()
    has_virtual_nodes: bool = False
    hard_negatives: bool = False

    def split(self, number: int) -> Split:
        """Return the stored split of that number or, if there are none, a seeded and stratified
        one.

        Only a stored split may lack test rows. Every part that is drawn keeps copies together.
        """
        if not self.classes:
            raise ValueError(f"{self.name} has no labels: --label names the column to predict")
        if self.target == "classes" and len(self.classes) < 2:
            raise ValueError(f"{self.name} has one class, {self.classes[0]!r}: training needs two")
        if not self.stored_splits:
            split = stratified_groups(strata(self.labels), self.copy_groups, number, HELD_OUT)
        elif number < len(self.stored_splits):
            split = self.stored_split(number)
        else:
            count = len(self.stored_splits)
            raise ValueError(f"{self.name} comes with {count} split(s): --splits can't exceed that")
        for part, rows in split._asdict().items():
            may_be_empty = part == "test" and self.stored_splits
            if not len(rows) and not may_be_empty:
                raise self._too_few_rows(part)
        return split

    def _too_few_rows(self, part: str) -> ValueError:
        message = f"{self.name} has too few labelled rows: its {part} part is empty"
        if self.target == "classes" and len(self.classes) > max(2, len(self.labels) / 3):
            message += f"; if its {len(self.classes):,} classes are amounts, pass --target numbers"
        return ValueError(message)

    def stored_split(self, number: int) -> Split:
        """Return that stored split, drawing validation rows from its training rows if need be."""
        split = self.stored_splits[number]
        if len(split.validation):
            return split
        labels = np.full(len(self.labels), NO_LABEL)
        labels[split.train] = strata(self.labels)[split.train]
        inner = stratified_groups(labels, self.copy_groups, number, (self.validation_share, 0))
        return Split(inner.train, inner.validation, split.test)

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of everything that decides what a trial sees."""
        measurements = self.measurements or Measurements(None)
        facts = (
            self.task,
            self.target,
            # A graph of nearest neighbours follows from the values, in each processor's rounding.
            None if measurements.neighbours else self.graph.fingerprint,
            self.shape,
            len(self.classes),
            self.categories,
            self.arc_categories,
            self.by_accuracy,
            self.structural,
            self.validation_share,
            measurements.scale,
            measurements.neighbours,
        )
        digest = hashlib.sha256(repr(facts).encode())
        arrays = [self.features, self.labels, self.edge_attr, self.parts, self.pairs]
        arrays += [self.copy_groups, measurements.features, measurements.edge_attr]
        if self.task == "link":
            arrays += [self.sides, self.given_pairs]
        arrays += [rows for split in self.stored_splits for rows in split]
        arrays += self.given_encodings.values()
        for array in arrays:
            for content in _contents(array):
                digest.update(content)
        return digest.hexdigest()

    def unscaled(self) -> Dataset:
        """Return the data with its `raw_features` as its features, if it has any."""
        return self if self.raw_features is None else replace(self, features=self.raw_features)


def _contents(array: Any) -> Iterator[bytes | memoryview]:
    """Yield the shape and the values of an array, as the same bytes on every machine."""
    yield repr(None if array is None else tuple(map(int, array.shape))).encode()
    if sp.issparse(array):
        for part in (array.indptr, array.indices, array.data):
            yield from _contents(part)
    elif array is not None:
        dtype = array.dtype.newbyteorder("<") if array.dtype.kind == "f" else "<i8"
        yield np.ascontiguousarray(array, dtype).data


def on_arcs(edge_index: Any, values: Any) -> np.ndarray:
    """Return features [arcs, F] in the order of a `Graph`'s arcs. Repeats get their mean."""
    _, arc, repeats = np.unique(
        np.asarray(edge_index), axis=1, return_inverse=True, return_counts=True
    )
    listed = np.asarray(values).reshape(arc.size, -1)
    total = np.zeros((len(repeats), listed.shape[1]))
    np.add.at(total, arc.ravel(), listed)
    return (total / repeats[:, None]).astype(np.float32)


def strata(labels: np.ndarray) -> np.ndarray:
    """Return the stratum of each row: its class, or 0 for any other label, or NO_LABEL."""
    return labels if labels.ndim == 1 else np.where(np.isnan(labels).all(1), NO_LABEL, 0)


def stratified(labels: np.ndarray, seed: int, held_out: tuple[float, float] = HELD_OUT) -> Split:
    """Split each class on its own, with the shares `held_out` for validation and test.

    Unlike scikit-learn's split, this accepts a class of one row, which goes to training.
    """
    generator = np.random.default_rng(seed)
    parts: list[list[np.ndarray]] = [[], [], []]
    for label in np.unique(labels[labels != NO_LABEL]):
        rows = generator.permutation(np.flatnonzero(labels == label))
        validation, test = (round(share * len(rows)) for share in held_out)
        cuts = [len(rows) - validation - test, len(rows) - test]
        for part, chosen in zip(parts, np.split(rows, cuts), strict=True):
            part.append(chosen)
    return Split(*(np.sort(np.concatenate([np.empty(0, np.int64), *part])) for part in parts))


def stratified_groups(
    labels: np.ndarray, groups: np.ndarray | None, seed: int, held_out: tuple[float, float]
) -> Split:
    """Split as `stratified` does, with each group as one row that has its commonest label.

    A class that would so be missing from a part, for want of groups, is split row by row.
    """
    by_row = stratified(labels, seed, held_out)
    if groups is None:
        return by_row
    rows = np.flatnonzero(labels != NO_LABEL)
    members = pd.DataFrame({"group": groups[rows], "label": labels[rows]})
    counts = members.groupby(["group", "label"]).size().sort_values(ascending=False, kind="stable")
    commonest = counts.index.to_frame(index=False).drop_duplicates("group")
    group_labels = np.full(groups.max() + 1, NO_LABEL)
    group_labels[commonest["group"]] = commonest["label"]
    by_group = [
        rows[np.isin(groups[rows], part)] for part in stratified(group_labels, seed, held_out)
    ]

    goes_by_row = np.zeros(len(labels), bool)
    for drawn, grouped in zip(by_row, by_group, strict=True):
        goes_by_row |= np.isin(labels, np.setdiff1d(labels[drawn], labels[grouped]))
    parts = [
        np.union1d(drawn[goes_by_row[drawn]], grouped[~goes_by_row[grouped]])
        for drawn, grouped in zip(by_row, by_group, strict=True)
    ]
    return Split(*parts)


def undirected(data: Dataset) -> sp.csr_array:
    """Return the graph's edges as a symmetric matrix of ones, without loops."""
    arcs = data.graph.adjacency(weighted=False)
    edges = sp.csr_array(sp.triu(arcs + arcs.T, 1) > 0, dtype=np.float64)
    return sp.csr_array(edges + edges.T)


def is_weighted(graph: Graph) -> bool:
    return bool((graph.weight != 1).any())


def arc_types(edge_attr: Any) -> int:
    """Count the types that these features mark, a column each. Return 0 for other features.

    An arc that has several types has the same share of each.
    """
    if edge_attr is None or not len(edge_attr):
        return 0
    marked = edge_attr != 0
    distance_from_equal_shares = abs(edge_attr * marked.sum(1)[:, None] - 1.0 * marked)
    are_types = marked.any(1).all() and (distance_from_equal_shares < 1e-5).all()
    return edge_attr.shape[1] if are_types else 0
