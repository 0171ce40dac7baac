"""Features from a table's columns. No label is used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from suites.data.own import doubts, limits, lists
from suites.data.own.labels import one_spelling
from suites.data.own.numerals import MISSING
from suites.data.own.table import Table
from suites.data.own.wording import counted, listed
from suites.data.requests import Request

MOST_CATEGORIES = 64
NOT_A_NUMBER = "is not a number: mend it, or leave the column out with --ignore"
AS_IT_IS = 0.0, 1.0


class Features(NamedTuple):
    """`x` is [rows, F], `scaling` is a `Dataset`'s, and `names` has the source of each feature."""

    x: Any
    scaling: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, x: Any, name: str, scaling: tuple[float, float] = AS_IT_IS) -> Features:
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
    table: Table, columns: Sequence[int], request: Request, notes: list[str], scale: bool = True
) -> Features | None:
    parts: list[Features] = []
    done: dict[str, list[str]] = defaultdict(list)
    gaps, width = _Gaps(), 0
    block: Any
    for column in columns:
        values, words = table.numbers(column)
        numbers, (centre, unit) = ~np.isnan(values), AS_IT_IS
        if words.any() and (block := lists.of_ids(table, column, words, request)) is not None:
            what = "lists of ids, with a feature for each id"
        elif numbers.any() and numbers.sum() >= words.sum():
            table.refuse(words, column, NOT_A_NUMBER if scale else "is not a number")
            binary = np.isin(values[numbers], (0, 1)).all()
            values = gaps.fill(table, column, values)
            centre, unit = AS_IT_IS if binary or not scale else _standard(values)
            block = ((values - centre) / unit)[:, None]
            what = "scaled to mean 0 and variance 1" if scale else "kept as they are"
            what = "kept as 0 and 1" if binary else what
            if scale and not binary:
                doubts.of_id(values, table.columns[column], len(columns) == 1, notes)
        elif words.any():
            block, what = _one_hot(table, column, notes)
        else:
            block, what = np.empty((len(table), 0)), "left out as empty"
        width += 0 if sp.issparse(block) else block.shape[1]
        limits.check(f"{table.name}, once encoded,", width * len(table), "cells")
        parts.append(Features.of(block, table.columns[column], (centre, unit)))
        done[what].append(table.columns[column])
    notes.extend(f"{what}: {listed(names)}" for what, names in done.items())
    gaps.report(notes)
    return joined(parts)


def of_edges(
    table: Table, columns: Sequence[int], request: Request, notes: list[str]
) -> np.ndarray | None:
    """[edges, F]. Numbers keep their units, as those of a PyG `edge_attr` do."""
    if not columns:
        return None
    said: list[str] = []
    found = of_vertices(*lists.spread(table, columns, request, said), request, said, scale=False)
    if found is None:
        raise ValueError(f"--edge-features: {table.name} gives none: {'; '.join(said)}")
    limits.check(f"{table.name}, once encoded,", len(table) * len(found.names), "cells")
    notes.extend(f"edge features, {note}" for note in said)
    return found.x.toarray() if sp.issparse(found.x) else found.x


def of_signals(table: Table, columns: Sequence[int], pixels: bool, notes: list[str]) -> Features:
    """[samples, vertices]. Pixels share one scale; other columns each have their own unit."""
    x, gaps = np.empty((len(table), len(columns)), np.float32, order="F"), _Gaps()
    empty, scaling = np.ones(len(table), bool), np.empty((2, len(columns)))
    for place, column in enumerate(columns):
        values, words = table.numbers(column)
        table.refuse(words, column, NOT_A_NUMBER)
        empty &= np.isnan(values)
        values = gaps.fill(table, column, values)
        doubts.of_id(values, table.columns[column], False, notes)
        centre, unit = scaling[:, place] = AS_IT_IS if pixels else _standard(values)
        x[:, place] = (values - centre) / unit
    if empty.any():
        raise ValueError(
            f"{table.where(int(empty.argmax()))}: this sample has no values; delete it"
        )
    gaps.report(notes)
    if pixels:
        x /= (largest := np.abs(x).max() or 1.0)
        scaling[1] = largest
        notes.append(f"divided every pixel by {largest:g}, the largest magnitude")
    else:
        notes.append("scaled each column to mean 0 and variance 1")
    return Features(np.ascontiguousarray(x), scaling, [table.columns[i] for i in columns])


def _standard(values: np.ndarray) -> tuple[float, float]:
    """The centre and the unit. A column that never changes becomes 0."""
    return (values[0], np.inf) if values.min() == values.max() else (values.mean(), values.std())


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
    """Fills missing numbers, and counts them."""

    def __init__(self) -> None:
        self.counts: list[tuple[str, int]] = []

    def fill(self, table: Table, column: int, values: np.ndarray) -> np.ndarray:
        table.refuse(np.abs(values) > np.finfo(np.float32).max, column, "is infinite or too large")
        missing = np.isnan(values)
        if not missing.any():
            return values
        self.counts.append((table.columns[column], int(missing.sum())))
        return np.where(missing, 0.0 if missing.all() else values[~missing].mean(), values)

    def report(self, notes: list[str]) -> None:
        if self.counts:
            names, counts = zip(*self.counts, strict=True)
            filled = counted(sum(counts), "missing value")
            notes.append(f"filled {filled} with the mean of the column: {listed(names)}")
