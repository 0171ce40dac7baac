"""Edges as a file lists them, and the graph that they make."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from suites.data import fitting
from suites.data.own import limits
from suites.data.own.table import Table, Text, whole
from suites.data.own.wording import counted, quoted
from unified import Graph


@dataclass(frozen=True)
class Edges:
    """`ends` is [2, edges], of places in `ids`. `where` names the row of an edge.

    `ids` is None where the file only numbers its vertices. `aliases` are second names for them.
    `doubt` is the message to give if nothing shows that the first edge is not a header.
    `values` are features [edges, F], with NaN for a gap. `graphs` names the graph of each edge,
    where there are many. `first_target` is a `Dataset`'s.
    `numbered` says that the first row is 0, 1, …, as pandas' default header is.
    """

    name: str
    ends: np.ndarray
    weight: np.ndarray | None
    count: int
    ids: np.ndarray | None = None
    where: Callable[[int], str] | None = None
    aliases: np.ndarray | None = None
    doubt: str = ""
    values: np.ndarray | None = None
    graphs: Text | None = None
    numbered: bool = False
    first_target: int | None = None

    @classmethod
    def between(cls, name: str, source: Text, target: Text, rows: Any) -> Edges:
        # Sorted, so that the order of the rows doesn't matter; shorter first puts 9 before 10.
        ids = pd.Index(sorted(sorted({*source.values, *target.values}), key=len), dtype=object)
        ends = np.stack([places(ids, end.values)[end.codes] for end in (source, target)])
        return cls(name, ends, None, len(ids), ids.to_numpy(), lambda e: f"{name}, row {rows[e]}")

    def two_sided(self) -> Edges:
        """The same edges, with a vertex for each source and then another for each target."""
        assert self.ids is not None
        sources, source = np.unique(self.ends[0], return_inverse=True)
        targets, target = np.unique(self.ends[1], return_inverse=True)
        ends = np.stack([source, len(sources) + target]).astype(np.int32)
        ids = self.ids[np.concatenate([sources, targets])]
        return replace(self, ends=ends, count=len(ids), ids=ids, first_target=len(sources))

    def onto(self, ids: Sequence[str] | np.ndarray, owner: str, notes: list[str]) -> Edges:
        """The same edges, between the vertices that `owner` lists."""
        known = pd.Index(ids, dtype=object)
        if self.ids is None:
            found = self._by_number(known, owner, notes)
        else:
            found = places(known, self.ids)
            if (found < 0).any() and self.aliases is not None:
                others = places(known, self.aliases)
                found = others if (others >= 0).all() else found
            if (found < 0).any() and (plain := known.map(whole)).is_unique:
                found = places(plain, list(map(whole, self.ids)))
                notes.append(f"matched ids such as 2.0 and 2 between the edges and {owner}")
            if (found < 0).any():
                raise self._unknown(self.ids, found < 0, owner)
        ends = found.astype(np.int32)[self.ends]
        return replace(self, ends=ends, count=len(known), ids=known.to_numpy(), doubt="")

    def _by_number(self, known: pd.Index, owner: str, notes: list[str]) -> np.ndarray:
        if len(known) != self.count:
            raise ValueError(f"{self.name} has {self.count:,} vertices, but {owner} {len(known):,}")
        for first in (1, 0):
            numbers = pd.Index(map(str, range(first, first + self.count)), dtype=object)
            if ((found := known.get_indexer(numbers)) >= 0).all():
                notes.append(f"the first vertex of the matrix is the one with id {first}")
                return found
        notes.append("the ids are not the numbers of the matrix's rows: they are matched by order")
        return np.arange(self.count)

    def _unknown(self, ids: np.ndarray, lost: np.ndarray, owner: str) -> ValueError:
        bad = lost[self.ends]
        if bad.any() and self.where:
            edge = int(bad.any(0).argmax())
            where, vertex = self.where(edge), self.ends[bad[:, edge].argmax(), edge]
        else:
            where, vertex = self.name, lost.argmax()
        others = f" (nor are {counted(lost.sum() - 1, 'more id')})" if lost.sum() > 2 else ""
        hint = "; if that row is a header, pass --header" if self.doubt and bad[:, 0].any() else ""
        return ValueError(f"{where}: the id {quoted(ids[vertex])} is not in {owner}{others}{hint}")

    def graph(self, directed: bool, notes: list[str]) -> Graph:
        """An edge listed twice, or both ways, is one edge with the largest of its weights."""
        limits.check(self.name, self.count, "vertices")
        limits.check(self.name, self.ends.shape[1], "edges")
        if self.doubt and not np.isin(self.ends[:, 1:], self.ends[:, 0]).any():
            raise ValueError(self.doubt)
        source, target = self.ends if directed else (self.ends.min(0), self.ends.max(0))
        keys = source.astype(np.int64) * self.count + target
        keys, weight = _merged(keys, self.weight, directed, notes)
        ends = np.array(np.divmod(keys, self.count), np.int32)
        if not directed:
            back = ends[0] != ends[1]
            ends = np.concatenate([ends, ends[::-1, back]], axis=1)
            weight = None if weight is None else np.concatenate([weight, weight[back]])
        return Graph(ends, self.count, weight)

    def on_arcs(self, directed: bool, notes: list[str]) -> np.ndarray | None:
        """`values` in the order of the graph's arcs. An edge that is listed again has the mean."""
        if self.values is None:
            return None
        listing, arc = self._listings(directed)
        columns = [fitting.filled(column) for column in self.values.T]
        values = np.column_stack(columns).astype(np.float32)[listing]
        repeats = np.bincount(arc)
        means = np.column_stack([np.bincount(arc, column) / repeats for column in values.T])
        if not np.allclose(means[arc], values):
            notes.append("an edge that is listed with different features has their mean")
        return means.astype(np.float32)

    def on_arcs_with_gaps(self, directed: bool) -> np.ndarray | None:
        """As `on_arcs`, but with NaN where an arc has no value. It is None if no edge lacks one."""
        if self.values is None or not np.isnan(self.values).any():
            return None
        listing, arc = self._listings(directed)
        return pd.DataFrame(self.values[listing]).groupby(arc).mean().to_numpy()

    def _listings(self, directed: bool) -> tuple[np.ndarray, np.ndarray]:
        """For each time that an arc is listed, return the number of the edge and of the arc."""
        back = np.flatnonzero((self.ends[0] != self.ends[1]) & (not directed))
        source, target = np.hstack([self.ends, self.ends[::-1, back]]).astype(np.int64)
        arc = np.unique(source * self.count + target, return_inverse=True)[1]
        return np.concatenate([np.arange(self.ends.shape[1]), back]), arc


def places(known: pd.Index, ids: Sequence[str] | np.ndarray) -> np.ndarray:
    """Of each id among the `known`, or −1."""
    return known.get_indexer(pd.Index(ids, dtype=object)).astype(np.int32)


def weights(table: Table, column: int) -> np.ndarray:
    """A column of weights, with NaN for a missing one."""
    values, words = table.numbers(column)
    if not pd.api.types.is_numeric_dtype(table.cells[column]):
        # Unlike an empty cell or NA, this is what a computation leaves when it goes wrong.
        words = words | table.text(column).among({"nan"})
    table.refuse(words, column, "is not a number, which a weight must be")
    table.refuse(np.isinf(values) | (values < 0), column, "is no weight: it must be finite and ≥ 0")
    return values


def _merged(
    keys: np.ndarray, weight: np.ndarray | None, directed: bool, notes: list[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    if weight is None:
        keys = np.sort(keys)
    else:
        if missing := int(np.isnan(weight).sum()):
            notes.append(f"gave the weight 1 to {counted(missing, 'edge')} without one")
        order = keys.argsort()
        keys, weight = keys[order], np.where(np.isnan(weight), 1.0, weight)[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    if repeats := len(keys) - len(starts):
        how = "listed twice" if directed else "listed twice or both ways"
        kept = "" if weight is None else ", keeping the largest weight"
        notes.append(f"merged {counted(repeats, 'repeat')} of edges {how}{kept}")
        return keys[starts], None if weight is None else np.maximum.reduceat(weight, starts)
    return keys, weight
