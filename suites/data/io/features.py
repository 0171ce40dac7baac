"""Features from a table's columns, in the user's units. No label is used.

`learn` describes each column, and `encode` follows that description. New data for a trained
network skips the first step, and so gets the features that training had.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from suites.core.messages import counted, quoted, some
from suites.data import limits
from suites.data.io import gaps, lists, spellings
from suites.data.io.numerals import MISSING
from suites.data.io.questions import Settings
from suites.data.io.reading import Reading, only_name
from suites.data.io.table import Table, fold
from suites.data.schema import Column

MOST_WORDS = 64
READ_AS = {
    "number": "numbers",
    "vector": "vectors",
    "word": "text, one-hot (a missing value is all 0)",
    "set": "lists of ids, with a feature for each id",
}
# Each column's description, by its place in the table.
Columns = dict[int, Column]


def learn(table: Table, places: Sequence[int], reading: Reading, words: bool = True) -> Columns:
    """Describe the columns that can be features. Without `words`, each must hold numbers."""
    described = {place: _described(table, place, reading, words) for place in places}
    columns = {place: column for place, column in described.items() if column}
    names_by_kind = collections.defaultdict(list)
    for column in columns.values():
        names_by_kind[column.kind].append(column.name)
    for kind, names in names_by_kind.items():
        reading.note(
            f"{kind}_features", f"read as {READ_AS[kind]}: {some(names)}", only_name(names)
        )
    return columns


def _described(table: Table, place: int, reading: Reading, words: bool) -> Column | None:
    name, request = table.columns[place], reading.request
    if lists.holds_lists(table, place):
        _, cells = lists.of_numbers(table, place) or (None, [])
        return of_lists(name, cells, f"column {quoted(name)} of {table.name}")
    values, worded = table.numbers(place)
    numbers, flag = ~np.isnan(values), table.flag_value(place)
    allowed = words and fold(flag) in map(fold, request.allow)
    if not words or (gaps.is_mostly_numbers(table, place, numbers, worded) and not allowed):
        answers: dict[str, Settings] = {
            "to leave the column out": {"ignore": [*request.ignore, flag]}
        }
        if words:
            answers["if its values are categories"] = {"allow": [*request.allow, flag]}
        gaps.require_declared(table, place, worded, request, answers)
    elif worded.any():
        return of_words(table, place, reading, limits.LIMITS["classes"] if allowed else MOST_WORDS)
    elif not numbers.any():
        reading.note("column_left_out", f"left out {quoted(name)}, which is empty", name)
        return None
    return Column(name, gaps=gaps.sentinels(values))


def of_lists(name: str, cells: Sequence[Sequence[Any] | None], holder: str) -> Column:
    """Describe a column of lists: as vectors if they are numbers of one length, or else as ids."""
    present = [cell for cell in cells if cell is not None]
    lengths, items = set(map(len, present)), [str(item) for cell in present for item in cell]
    numeric = all(
        not isinstance(item, str) or lists.is_number(item) for cell in present for item in cell
    )
    if len(lengths) == 1 and items and numeric:
        limits.check(holder, max(lengths), "columns")
        return Column(name, "vector", max(lengths))
    repeats = len(items) > 2 * sum(len(set(cell)) for cell in present)
    if repeats or (numeric and not all(item.isdecimal() for item in items)):
        sizes = some(sorted(lengths - {0}))
        raise ValueError(f"{holder}: the lists look like vectors, but have the lengths {sizes}")
    values = sorted(set(items), key=spellings.order)
    return Column(name, "set", len(values), values)


def of_words(table: Table, place: int, reading: Reading, most: int) -> Column | None:
    """Return a column of categories, or None if its words are names, or all the same."""
    name, text = table.columns[place], table.text(place)
    count = len({spellings.plain(value) for value in text.values if value.lower() not in MISSING})
    if count == len(table) or len(text.values) == 1:
        verb = "changes" if count < 2 else "repeats"
        reading.note("column_left_out", f"left out {quoted(name)}, whose text never {verb}", name)
        return None
    if count > most:
        reading.warn(
            "too_many_words",
            f"left out {quoted(name)}, which has {count:,} words: --allow makes it one-hot",
            name,
        )
        return None
    values = [v for v in spellings.merged(text, name, reading).values if v.lower() not in MISSING]
    return Column(name, "word", len(values), sorted(values, key=str.casefold))


def matched(table: Table, columns: Sequence[Column]) -> Columns:
    """Find a trained network's columns in a new table, by name."""
    places = [table.named(column.name) for column in columns]
    if absent := [c.name for c, place in zip(columns, places, strict=True) if place is None]:
        raise ValueError(
            f"{table.name} lacks the column {some(absent)}, on which the network was trained; "
            f"its columns are {some(table.columns)}"
        )
    return {place: c for place, c in zip(places, columns, strict=True) if place is not None}


def encode(table: Table, columns: Columns, reading: Reading) -> list[Any]:
    """Return a block [rows, width] for each column, with NaN for a gap. Sets are sparse."""
    dense = sum(column.width for column in columns.values() if column.kind != "set")
    limits.check(f"{table.name}, once encoded,", dense * len(table), "cells")
    blocks = [_block(table, place, column, reading) for place, column in columns.items()]
    lacking = {
        column.name: np.isnan(block).sum()
        for column, block in zip(columns.values(), blocks, strict=True)
        if column.kind in ("number", "vector") and np.isnan(block).any()
    }
    if lacking:
        count = counted(sum(lacking.values()), "missing value")
        reading.note(
            "gaps_filled",
            f"filled {count} with the mean of the column: {some(lacking)}",
            only_name(lacking),
        )
    return blocks


def _block(table: Table, place: int, column: Column, reading: Reading) -> Any:
    if column.kind == "number":
        values, worded = table.numbers(place)
        gaps.require_declared(table, place, worded, reading.request, {})
        table.refuse(np.abs(values) > np.finfo(np.float32).max, place, "is infinite or too large")
        is_gap = np.isin(values, column.gaps)
        if is_gap.any():
            reading.note(
                "sentinel_gap", f"{table.about(is_gap, place)} is read as a gap", column.name
            )
        return gaps.without(values, column.gaps)[:, None]
    if column.kind == "word":
        return _word_codes(table, place, column)[:, None] == np.arange(column.width)
    holder = f"column {quoted(column.name)} of {table.name}"
    parsed = lists.of_numbers(table, place)
    if parsed is None:
        raise ValueError(f"{holder} must hold lists of numbers, as it did in training")
    codes, distinct_lists = parsed
    return list_block(distinct_lists, column, holder)[codes]


def _word_codes(table: Table, place: int, column: Column) -> np.ndarray:
    """Return each row's place among the column's values, or −1."""
    codes, cells = table.text(place)
    known = {spellings.plain(value): number for number, value in enumerate(column.values)}
    return np.array([known.get(spellings.plain(cell), -1) for cell in cells])[codes]


def unseen_words(table: Table, columns: Columns) -> dict[int, str]:
    """Name, by row, each word that training never saw. It counts as a gap."""
    cautions = {}
    for place, column in columns.items():
        if column.kind == "word":
            cells, name = table.text(place), quoted(column.name)
            rows = np.flatnonzero((_word_codes(table, place, column) < 0) & ~cells.among(MISSING))
            words = cells.values[cells.codes[rows]]
            for row, word in zip(rows.tolist(), words, strict=True):
                cautions[row] = f"training never saw {quoted(word)} in {name}"
    return cautions


def list_block(cells: Sequence[Sequence[Any] | None], column: Column, holder: str) -> Any:
    """Return the features [cells, width] of lists, which are sparse if they are sets of ids."""
    if column.kind == "set":
        return lists.marks([list(map(str, cell or ())) for cell in cells], column.values)
    if any(cell is not None and len(cell) != column.width for cell in cells):
        raise ValueError(f"{holder}: each list must have {column.width} numbers, as in training")
    values = np.array(
        [[None] * column.width if cell is None else cell for cell in cells], np.float64
    )
    if (np.abs(values) > np.finfo(np.float32).max).any():
        raise ValueError(f"{holder} has a number that is infinite or too large")
    return values


def joined(blocks: Sequence[Any], dense: bool = False) -> Any:
    """Put the blocks side by side, or return None if there are none."""
    if not blocks:
        return None
    if any(map(sp.issparse, blocks)):
        x = sp.hstack([sp.csr_array(block) for block in blocks], "csr", np.float64)
        if not dense:
            return x
        limits.check("the features", x.shape[0] * x.shape[1], "cells")
        return x.toarray()
    only_marks = all(block.dtype == bool for block in blocks)
    return np.hstack(blocks, dtype=np.float32 if only_marks else np.float64)
