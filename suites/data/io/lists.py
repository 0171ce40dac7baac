"""Lists in the cells of a table: of labels, of the ids of features, or of a vector's numbers."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np
import scipy.sparse as sp

from suites.data import limits
from suites.data.io import numerals
from suites.data.io.numerals import whole
from suites.data.io.table import Table, Text

# With a leading 0 or +, it is more likely part of a date or of a telephone number.
_NUMBER = r"(?:-?(?:(?:0|[1-9]\d*+)(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?|nan)"
_NUMBERS = re.compile(
    rf"[\[({{]?\s*+(?:{_NUMBER}(?:(?:\s*+[,;|]\s*+|\s++){_NUMBER})*+,?)?\s*+[\])}}]?"
)
_SIGNS = str.maketrans("[](){},;|", " " * 9)
_BRACKETS = re.compile(r"\[(.*)\]|\{(.*)\}")
# A column is of lists if this share of its cells can't be one number. Fewer may be slips.
LEAST_SHARE = 0.1


def of_numbers(table: Table, column: int) -> tuple[np.ndarray, list[list[str] | None]] | None:
    """Return each row's place among the distinct lists, and those lists, with None for a gap.

    Return None if a cell is no list of numbers.
    """
    top = table.sample(column)
    if not all(_NUMBERS.fullmatch(cell) or cell.lower() in numerals.MISSING for cell in top):
        return None
    codes, cells = table.text(column)
    limits.check(table.name, sum(max(map(cell.count, ",;| ")) for cell in cells), "cells")
    absent = [cell.lower() in numerals.MISSING for cell in cells]
    if not all(gap or _NUMBERS.fullmatch(cell) for cell, gap in zip(cells, absent, strict=True)):
        return None
    pairs = zip(cells, absent, strict=True)
    return codes, [None if gap else cell.translate(_SIGNS).split() for cell, gap in pairs]


def holds_lists(table: Table, column: int) -> bool:
    """Say whether the column has lists of numbers, and not numbers such as 1,5 or 1 200."""
    if table.is_numeric(column):
        return False
    top = table.sample(column)
    if not re.search(r"[\[({,;| ]", "".join(top)):
        return False
    top = [cell for cell in top if cell.lower() not in numerals.MISSING]
    marks = [table.decimal] if table.decimal else numerals.SIGNS
    sure = [cell for cell in top if all(numerals.parse(cell, mark) is None for mark in marks)]
    several = [cell for cell in top if re.search(r"[\[({,;| ]", cell)]
    # Accounts put a negative amount in brackets.
    amounts = all(cell[0] == "(" and numerals.is_number(cell[1:-1]) for cell in sure)
    likely = len(sure) >= LEAST_SHARE * len(top) and 2 * len(several) > len(top) and not amounts
    return likely and of_numbers(table, column) is not None


def marks(lists: Sequence[Collection[str] | None], items: Sequence[str]) -> sp.csr_array:
    """Return [lists, items], with 1 where a list has an item. Other items are left out."""
    number = {item: place for place, item in enumerate(items)}
    rows = [sorted({number[item] for item in members or () if item in number}) for members in lists]
    places = np.array([place for row in rows for place in row], np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    return sp.csr_array((np.ones(len(places), np.float32), places, starts), (len(rows), len(items)))


def items(cells: Collection[str]) -> list[list[str]]:
    """Split each cell of labels, at the one sign that the column uses.

    >>> items(["a; b", "['b' 'c']", "[]"])
    [['a', 'b'], ['b', 'c'], []]
    """
    sign, lists = _sign(cells), []
    for cell in cells:
        if inside := _BRACKETS.fullmatch(cell):
            cell = inside[1] or inside[2] or ""
            cell = cell if sign in cell else re.sub(r"(?<=['\"\d])\s+(?=['\"\d])", sign, cell)
        stripped = (part.strip(" '\"") for part in cell.split(sign))
        lists.append([whole(item) for item in stripped if item])
    return lists


def are_sets(cells: Sequence[str]) -> bool:
    """Say whether a label stands in different places, unlike France in "Lyon, France"."""
    if all(map(numerals.is_number, cells)):
        return False
    lists = [[item.casefold() for item in labels] for labels in items(cells)]
    if all(map(_BRACKETS.fullmatch, cells)) and len(set(map(len, lists))) > 1:
        return True
    # A label that stands alone has the place −1.
    places = {
        (item, place if len(labels) > 1 else -1)
        for labels in lists
        for place, item in enumerate(labels)
    }
    return len(places) > len({item for item, _ in places})


def in_one_order(text: Text) -> Text:
    """Respell lists of labels, so that the same labels in another order are one class."""
    sign, lists = _sign(text.values), dict(zip(text.values, items(text.values), strict=True))
    return text.map(lambda cell: sign.join(sorted(set(lists[cell]))) or cell)


def _sign(cells: Collection[str]) -> str:
    return next((sign for sign in ";|" if any(sign in cell for cell in cells)), ",")


def is_number(item: str) -> bool:
    return bool(re.fullmatch(_NUMBER, item))
