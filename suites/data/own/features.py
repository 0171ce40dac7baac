"""Features from a table's columns. No label is used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from suites.data import fitting
from suites.data.own import doubts, limits, lists
from suites.data.own.labels import one_spelling
from suites.data.own.numerals import MISSING
from suites.data.own.table import Table
from suites.data.own.wording import counted, listed
from suites.data.requests import Request

MOST_CATEGORIES = 64
NOT_A_NUMBER = "is not a number: mend it, or leave the column out with --ignore"


class Features(NamedTuple):
    """`x` is [rows, F], `scaling` is a `Dataset`'s, and `names` has the source of each feature."""

    x: Any
    scaling: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, x: Any, name: str, scaling: tuple[float, float] = fitting.AS_IT_IS) -> Features:
        width = x.shape[1]
        return cls(x.astype(np.float32), np.repeat(np.c_[[*scaling]], width, 1), [name] * width)


def joined(parts: Sequence[Features | None]) -> Features | None:
    """Side by side, or None if there is no feature."""
    if not (kept := [part for part in parts if part and part.names]):
        return None
    blocks, scalings, names = zip(*kept, strict=True)
    sparse = any(map(sp.issparse, blocks))
    x = sp.hstack(list(map(sp.csr_array, blocks)), "csr") if sparse else np.hstack(blocks)
    return Features(x, np.hstack(scalings), [name for some in names for name in some])


def of_vertices(
    table: Table, columns: Sequence[int], request: Request, notes: list[str]
) -> Features | None:
    """Encode the columns of one graph's vertices, filled and scaled by all of them."""
    parts: list[Features] = []
    for name, block in _encoded(table, columns, request, notes, scale=True):
        if block.ndim == 2:
            parts.append(Features.of(block, name))
            continue
        values = fitting.filled(block)
        centre, unit = fitting.AS_IT_IS if fitting.is_binary(block) else fitting.standard(values)
        parts.append(Features.of(((values - centre) / unit)[:, None], name, (centre, unit)))
    return joined(parts)


def unfitted(
    table: Table, columns: Sequence[int], request: Request, notes: list[str], scale: bool
) -> tuple[np.ndarray, list[str]]:
    """Encode the columns as float64 [rows, F] with NaN for a gap, and name each feature's source.

    `scale` says whether the caller will scale the numbers.
    """
    blocks, names = [np.empty((len(table), 0))], list[str]()
    for name, block in _encoded(table, columns, request, notes, scale):
        names += [name] * (block.shape[1] if block.ndim == 2 else 1)
        limits.check(f"{table.name}, once encoded,", len(table) * len(names), "cells")
        blocks.append(block.toarray() if sp.issparse(block) else block)
    return np.column_stack(blocks), names


def _encoded(
    table: Table, columns: Sequence[int], request: Request, notes: list[str], scale: bool
) -> Iterator[tuple[str, Any]]:
    """Yield each column's name, with its numbers [rows] or its marks of 0 and 1 [rows, F]."""
    done: dict[str, list[str]] = defaultdict(list)
    gaps, width = _Gaps(), 0
    block: Any
    for column in columns:
        name = table.columns[column]
        values, words = table.numbers(column)
        numbers = ~np.isnan(values)
        block = lists.of_ids(table, column, words, request) if words.any() else None
        if block is not None:
            what = "lists of ids, with a feature for each id"
        elif numbers.any() and numbers.sum() >= words.sum():
            table.refuse(words, column, NOT_A_NUMBER if scale else "is not a number")
            gaps.count(table, column, values)
            block = values
            if fitting.is_binary(values):
                what = "kept as 0 and 1"
            elif scale:
                what = "scaled to mean 0 and variance 1"
                doubts.of_id(fitting.filled(values), name, len(columns) == 1, notes)
            else:
                what = "kept as they are"
        elif words.any():
            block, what = _one_hot(table, column, notes)
        else:
            block, what = np.empty((len(table), 0)), "left out as empty"
        if not sp.issparse(block):
            width += block.shape[1] if block.ndim == 2 else 1
        limits.check(f"{table.name}, once encoded,", width * len(table), "cells")
        done[what].append(name)
        yield name, block
    notes.extend(f"{what}: {listed(names)}" for what, names in done.items())
    gaps.report(notes)


def of_edges(
    table: Table, columns: Sequence[int], request: Request, notes: list[str]
) -> np.ndarray | None:
    """[edges, F], with NaN for a gap. Numbers keep their units, as in a PyG `edge_attr`."""
    if not columns:
        return None
    said: list[str] = []
    values, names = unfitted(*lists.spread(table, columns, request, said), request, said, False)
    if not names:
        raise ValueError(f"--edge-features: {table.name} gives none: {'; '.join(said)}")
    notes.extend(f"edge features, {note}" for note in said)
    return values


def of_signals(table: Table, columns: Sequence[int], notes: list[str]) -> np.ndarray:
    """Read the numbers as float64 [samples, vertices], with NaN for a gap."""
    x, gaps = np.empty((len(table), len(columns)), order="F"), _Gaps()
    for place, column in enumerate(columns):
        values, words = table.numbers(column)
        table.refuse(words, column, NOT_A_NUMBER)
        gaps.count(table, column, values)
        doubts.of_id(fitting.filled(values), table.columns[column], False, notes)
        x[:, place] = values
    empty = np.isnan(x).all(1)
    if empty.any():
        raise ValueError(
            f"{table.where(int(empty.argmax()))}: this sample has no values; delete it"
        )
    gaps.report(notes)
    return x


def _one_hot(table: Table, column: int, notes: list[str]) -> tuple[np.ndarray, str]:
    nothing, merges = np.empty((len(table), 0)), list[str]()
    text = one_spelling(table.text(column), merges)
    present = [i for i, value in enumerate(text.values) if value.lower() not in MISSING]
    if len(present) > MOST_CATEGORIES:
        return nothing, f"left out as text of over {MOST_CATEGORIES} values"
    if len(present) == len(table):
        return nothing, "left out as text that never repeats"
    if len(text.values) == 1:
        return nothing, "left out as text that never changes"
    notes.extend(merges)
    present.sort(key=lambda i: text.values[i].casefold())
    return text.codes[:, None] == present, "text, one-hot (a missing value is all 0)"


class _Gaps:
    """Counts the missing numbers of each column, for a note."""

    def __init__(self) -> None:
        self.counts: list[tuple[str, int]] = []

    def count(self, table: Table, column: int, values: np.ndarray) -> None:
        table.refuse(np.abs(values) > np.finfo(np.float32).max, column, "is infinite or too large")
        if missing := int(np.isnan(values).sum()):
            self.counts.append((table.columns[column], missing))

    def report(self, notes: list[str]) -> None:
        if self.counts:
            names, counts = zip(*self.counts, strict=True)
            filled = counted(sum(counts), "missing value")
            notes.append(f"filled {filled} with the mean of the column: {listed(names)}")
