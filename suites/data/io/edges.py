"""Edges as a file lists them, and the graph that they make."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from suites.core.messages import counted, quoted
from suites.data import limits
from suites.data.io.numerals import whole
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading
from suites.data.io.table import Text
from suites.data.schema import Column, Schema
from unified import Graph
from unified.graph.base import undirected_graph


@dataclass(frozen=True)
class Edges:
    """The edges of a file, in its order.

    `ends` is [2, edges], of places among `count` vertices, and `rows` has each edge's row.

    | Field | Holds |
    | `ids`, `aliases` | the vertices' names, unless the file only numbers them; and second names |
    | `directed` | what the file says of itself, if it does |
    | `is_multigraph` | whether a – b and b – a are parallel edges, if it is undirected |
    | `values`, `columns` | features [edges, F], with NaN for a gap; and their description |
    | `absent` | which rows are pairs that are no edge |
    | `part` | each row's part of the file's split: 0, 1, 2, or −1 for none |
    | `graphs` | the graph of each edge, where there are many |
    | `headings`, `end_names` | the names of the table's columns, and of its ends |
    | `first_target` | as in a `Dataset` |
    """

    name: str
    ends: np.ndarray
    count: int
    ids: np.ndarray | None = None
    rows: Any = None
    aliases: np.ndarray | None = None
    directed: bool | None = None
    is_multigraph: bool = False
    weight: np.ndarray | None = None
    values: np.ndarray | None = None
    columns: Sequence[Column] = ()
    absent: np.ndarray | None = None
    part: np.ndarray | None = None
    graphs: Text | None = None
    headings: Sequence[str] = ()
    end_names: Sequence[str] = ()
    first_target: int | None = None

    @classmethod
    def between(cls, name: str, ends: Text, rows: Any) -> Edges:
        """Return the edges between the ids in `ends`, whose codes are [2, edges]."""
        order = _order_of_ids(ends.values)
        vertices = np.empty(len(order), np.int32)
        vertices[order] = np.arange(len(order))
        return cls(name, vertices[ends.codes], len(order), ends.values[order], rows)

    def where(self, edge: int) -> str:
        return self.name if self.rows is None else f"{self.name}, row {self.rows[edge]}"

    def onto(self, ids: Sequence[str] | np.ndarray, owner: str, reading: Reading) -> Edges:
        """Return the same edges, between the vertices that `owner` lists."""
        known = pd.Index(ids, dtype=object)
        if self.ids is None:
            vertices = self._match_by_number(known, owner, reading)
        else:
            vertices = self._match_by_id(known, owner)
        ends = vertices.astype(np.int32)[self.ends]
        return replace(self, ends=ends, count=len(known), ids=known.to_numpy())

    def _match_by_id(self, known: pd.Index, owner: str) -> np.ndarray:
        """Find each vertex among the `known`: by its id, by its alias, or with 2.0 read as 2."""
        assert self.ids is not None
        vertices = places(known, self.ids)
        if (vertices >= 0).all():
            return vertices
        if self.aliases is not None:
            by_alias = places(known, self.aliases)
            if (by_alias >= 0).all():
                return by_alias
        respelt = known.map(whole)
        if respelt.is_unique:
            vertices = places(respelt, list(map(whole, self.ids)))
        if (vertices < 0).any():
            raise self._unknown(self.ids, vertices < 0, owner)
        return vertices

    def _match_by_number(self, known: pd.Index, owner: str, reading: Reading) -> np.ndarray:
        """Find each row of a matrix among the `known`: counted from 1, from 0, or else in order."""
        if len(known) != self.count:
            raise ValueError(f"{self.name} has {self.count:,} vertices, but {owner} {len(known):,}")
        file_name = Path(self.name).name
        for first in (1, 0):
            vertices = places(known, list(map(str, range(first, first + self.count))))
            if (vertices >= 0).all():
                text = f"the first vertex of the matrix is the one with id {first}"
                reading.note("matrix_first_id", text, file_name)
                return vertices
        text = "the ids are not the numbers of the matrix's rows: they are matched by order"
        reading.note("matrix_matched_by_order", text, file_name)
        return np.arange(self.count)

    def _unknown(self, ids: np.ndarray, lost: np.ndarray, owner: str) -> ValueError:
        where, vertex = self.name, lost.argmax()
        is_lost = lost[self.ends].T
        if is_lost.any():
            edge, end = np.argwhere(is_lost)[0]
            where, vertex = self.where(edge), self.ends[end, edge]
        others = f" (nor are {counted(lost.sum() - 1, 'more id')})" if lost.sum() > 2 else ""
        return ValueError(f"{where}: the id {quoted(ids[vertex])} is not in {owner}{others}")

    def is_directed(self, reading: Reading) -> bool:
        """Say whether the arcs keep their direction, as the flags or else the file decide.

        For links they keep it only if a flag says so.
        """
        request = reading.request
        if reading.schema:
            return reading.schema.directed
        if reading.fitted and not request.undirected:
            return request.directed or reading.fitted.directed
        dropped = request.undirected or reading.for_links
        return request.directed or bool(self.directed and not dropped)

    def described(self, schema: Schema, reading: Reading) -> Schema:
        """Add to the schema how the edges were read."""
        return replace(
            schema,
            edge_columns=self.columns,
            end_names=self.end_names,
            directed=self.is_directed(reading),
            weighted=self.weight is not None and bool((self.weight != 1).any()),
            two_sided=self.first_target is not None,
        )

    def pairs_by_part(self) -> np.ndarray | None:
        """Return a `Dataset`'s `given_pairs`."""
        if self.part is None:
            return None
        linked = np.ones(len(self.part), bool) if self.absent is None else ~self.absent
        return np.column_stack([*self.ends, linked, self.part])

    def graph(self, reading: Reading) -> tuple[Graph, np.ndarray | None]:
        """Return the graph, and the features of its arcs in their order, with NaN for a gap."""
        limits.check(self.name, self.count, "vertices")
        limits.check(self.name, self.ends.shape[1], "edges")
        directed = self.is_directed(reading)
        edge_rows: Any = slice(None) if self.absent is None else ~self.absent
        ends, weight = self._distinct(edge_rows, directed, reading)
        values = None if self.values is None else self._on_arcs(edge_rows, directed)
        build = Graph if directed else undirected_graph
        return build(ends, self.count, weight), values

    def _distinct(
        self, edge_rows: Any, directed: bool, reading: Reading
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the distinct edges in order, and their weights.

        Unless they are `directed`, the lower end of each comes first.
        """
        source, target = self.ends[:, edge_rows]
        backwards = (source > target) & (not directed)
        if not directed:
            source, target = np.minimum(source, target), np.maximum(source, target)
        keys = source.astype(np.int64) * self.count + target
        del source, target
        weight = self._weight_to_read(reading)
        if weight is None:
            keys.sort()
            keys = keys[_is_first(keys)]
        else:
            keys, weight = self._weighted(keys, backwards, weight[edge_rows], reading)
        if repeats := len(backwards) - len(keys):
            how = "" if weight is None else "; the weights of a repeated arc add up"
            reading.note("repeated_edges", f"merged {counted(repeats, 'repeat')} of edges{how}")
        ends = np.empty((2, len(keys)), np.int32)
        np.divmod(keys, self.count, out=(ends[0], ends[1]))
        return ends, weight

    def _weight_to_read(self, reading: Reading) -> np.ndarray | None:
        if reading.schema and not reading.schema.weighted and self.weight is not None:
            reading.note(
                "weights_left_out", "left out the weights, since the network was trained without"
            )
            return None
        if reading.fitted and reading.fitted.weighted and self.weight is None:
            raise ValueError(f"{self.name} has no weights, and the network was trained with them")
        return self.weight

    def _weighted(
        self, keys: np.ndarray, backwards: np.ndarray, weight: np.ndarray, reading: Reading
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add up the weights of each arc. An edge takes the larger of its two arcs' sums."""
        keys, weight = _summed(2 * keys + backwards, weight)
        keys //= 2
        is_first = _is_first(keys)
        # The place of the first arc of each edge that has both, and of those whose weights differ.
        paired = np.flatnonzero(~is_first) - 1
        differ = paired[np.abs(weight[paired + 1] - weight[paired]) > 1e-6 * weight[paired + 1]]
        if (
            len(differ)
            and self.directed is None
            and not (reading.request.undirected or reading.fitted)
        ):
            first = differ[0]
            ends = np.array(divmod(keys[first], self.count))
            a, b = map(quoted, ends if self.ids is None else self.ids[ends])
            raise Ambiguous(
                f"{self.name}: {a} → {b} has the weight {weight[first]:g}, and {b} → {a} has "
                f"{weight[first + 1]:g}",
                {
                    "to keep each arc as it is": {"directed": True},
                    "to make one edge with the larger weight": {"undirected": True},
                },
            )
        if self.is_multigraph and not self.directed:
            weight[differ] += weight[differ + 1]
        weight = _reduced(np.fmax, weight, is_first)
        if missing := int(np.isnan(weight).sum()):
            reading.note(
                "missing_weights", f"gave the weight 1 to {counted(missing, 'edge')} without one"
            )
        return keys[is_first], np.nan_to_num(weight, copy=False, nan=1.0)

    def _on_arcs(self, edge_rows: Any, directed: bool) -> np.ndarray:
        """Return the features of the arcs, in a `Graph`'s order.

        An arc that is listed again has the mean of its features, and an equal share of its types.
        """
        assert self.values is not None
        ends, values = self.ends[:, edge_rows], self.values[edge_rows]
        back = np.flatnonzero((ends[0] != ends[1]) & (not directed))
        source, target = np.hstack([ends, ends[::-1, back]]).astype(np.int64)
        arc = np.unique(source * self.count + target, return_inverse=True)[1]
        edge = np.concatenate([np.arange(len(values)), back])
        shape = arc.max(initial=-1) + 1, len(values)
        listings = sp.csr_array((np.ones(len(arc), values.dtype), (arc, edge)), shape)
        sums = listings @ np.nan_to_num(values)
        if [column.kind for column in self.columns] == ["word"]:
            return np.sign(sums) / np.sign(sums).sum(1, keepdims=True).clip(1)
        with np.errstate(invalid="ignore"):
            return sums / (listings @ ~np.isnan(values))


def places(known: pd.Index, ids: Sequence[str] | np.ndarray) -> np.ndarray:
    """Return the place of each id among the `known`, or −1."""
    return known.get_indexer(pd.Index(ids, dtype=object)).astype(np.int32)


def _order_of_ids(ids: np.ndarray) -> np.ndarray:
    """Return the order that sorts the ids, so that the order of the rows doesn't matter.

    Shorter ids come first, which puts 9 before 10.
    """
    order = np.array(sorted(range(len(ids)), key=ids.tolist().__getitem__), np.intp)
    lengths = np.fromiter(map(len, ids), np.int32)
    return order[lengths[order].argsort(kind="stable")]


def _summed(keys: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys in order, and the sum of each one's weights, or NaN if all are."""
    order = keys.argsort()
    keys, weight = keys[order], weight[order]
    del order
    is_first = _is_first(keys)
    lacking = _reduced(np.logical_and, np.isnan(weight), is_first)
    weight = _reduced(np.add, np.nan_to_num(weight, copy=False), is_first)
    weight[lacking] = np.nan
    return keys[is_first], weight


def _is_first(keys: np.ndarray) -> np.ndarray:
    """Mark where each run of equal values begins."""
    return np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)]


def _reduced(operation: np.ufunc, values: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """Reduce each run of values to one. Most runs have only one, and are simply copied."""
    in_long_run = ~is_first
    in_long_run[:-1] |= ~is_first[1:]
    starts = np.flatnonzero(is_first[in_long_run])
    reduced = values[is_first]
    reduced[in_long_run[is_first]] = operation.reduceat(values[in_long_run], starts)
    return reduced
