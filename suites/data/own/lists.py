"""Lists in the cells of a table: vectors, which have one length, or the ids of features."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp

from suites.data.own import labels, limits, numerals
from suites.data.own.table import Table, clean
from suites.data.own.wording import counted, listed, quoted
from suites.data.requests import Request

# With a leading 0 or +, it is more likely part of a date or of a telephone number.
_NUMBER = r"(?:-?(?:(?:0|[1-9]\d*+)(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?|nan)"
_LIST = re.compile(
    rf"[\[({{]?\s*+(?:{_NUMBER}(?:(?:\s*+[,;|]\s*+|\s++){_NUMBER})*+,?)?\s*+[\])}}]?"
)
SAMPLE_ROWS = 10
_SIGNS = str.maketrans("[](){},;|", " " * 9)


def _split(
    table: Table, column: int, request: Request
) -> tuple[np.ndarray, list[list[str]]] | None:
    """Each row's place among the distinct lists, or −1; and those. None for any other column."""
    cells = table.cells[column]
    if pd.api.types.is_numeric_dtype(cells):
        return None
    top = (clean(cell) for cell in cells[:SAMPLE_ROWS].dropna())
    if not all(_LIST.fullmatch(cell) or cell.lower() in numerals.MISSING for cell in top):
        return None
    codes, values = table.text(column)
    present = np.array([value.lower() not in numerals.MISSING for value in values], bool)
    limits.check(table.name, sum(max(map(value.count, ",;| ")) for value in values), "cells")
    signs = [request.decimal] if request.decimal else numerals.SIGNS
    if not all(map(_LIST.fullmatch, values := values[present])):
        return None
    if all(any(numerals.parse(value, mark) is not None for mark in signs) for value in values):
        return None
    # Accounts put a negative amount in brackets, and not the others.
    opening = {value[0] if value[0] in "[({" else "" for value in values}
    if len(opening) > 1 or (opening == {"("} and all(numerals.is_number(v[1:-1]) for v in values)):
        return None
    places = np.where(present, present.cumsum() - 1, -1)[codes]
    return places, [value.translate(_SIGNS).split() for value in values]


def spread(
    table: Table, columns: Sequence[int], request: Request, notes: list[str]
) -> tuple[Table, list[int]]:
    """The table with a further column for each place of a vector; and where `columns` now are."""
    now: list[int] = []
    for column in columns:
        places, found = _split(table, column, request) or (None, [])
        if len(lengths := set(map(len, found))) != 1 or not (length := lengths.pop()):
            now.append(column)
            continue
        name, width = table.columns[column], len(table.columns)
        limits.check(f"{table.name}, with its lists spread out,", width + length, "columns")
        limits.check(f"{table.name}, once encoded,", (width + length) * len(table), "cells")
        values = np.array([*found, ["nan"] * length], np.float64)[places]
        now += range(width, width + length)
        more = pd.DataFrame(values, table.cells.index, now[-length:])
        names = [*table.columns, *(f"{name}[{place}]" for place in range(length))]
        table = replace(table, columns=names, cells=pd.concat([table.cells, more], axis=1))
        notes.append(f"{quoted(name)} holds {counted(length, 'number')} a row")
    return table, now


def of_ids(table: Table, column: int, words: np.ndarray, request: Request) -> sp.csr_array | None:
    """Where most cells are plain numbers, the `words` among them are more likely mistakes."""
    if 2 * words.sum() <= table.cells[column].count():
        return None
    places, found = _split(table, column, request) or (None, [])
    if not any(found) or not all(item.isdecimal() for items in found for item in items):
        return None
    return marks([*found, []], f"column {quoted(table.columns[column])} of {table.name}")[0][places]


def marks(lists: Sequence[Sequence[str]], holder: str) -> tuple[sp.csr_array, list[str]]:
    """[lists, items], with 1 where a list has an item; and the items, in order."""
    items = sorted({item for one in lists for item in one}, key=labels.order)
    limits.check(holder, sum(map(len, lists)), "cells")
    number = {item: place for place, item in enumerate(items)}
    rows = [sorted({number[item] for item in one}) for one in lists]
    starts = np.cumsum([0, *map(len, rows)])
    if sum(map(len, lists)) > 2 * starts[-1]:
        lengths = listed(sorted(set(map(len, lists)) - {0}))
        raise ValueError(
            f"{holder}: the lists repeat as vectors do, but have the lengths {lengths}"
        )
    columns = np.array([place for row in rows for place in row], np.int64)
    parts = np.ones(len(columns), np.float32), columns, starts
    return sp.csr_array(parts, (len(lists), len(items))), items
