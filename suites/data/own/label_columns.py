"""What a table's columns of labels ask to be predicted: classes, numbers or several labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suites.data.own import labels, limits, lists, numerals, targets
from suites.data.own.table import Table, Text
from suites.data.own.targets import Found
from suites.data.own.wording import listed, quoted
from suites.data.requests import Request

# What programs write for no label, where a cell must hold a number.
SENTINELS = frozenset({"-1", "-9", "-99", "-100", "-999", "-9999"})
_ANSWERS = {"yes": 1.0, "y": 1.0, "no": 0.0, "n": 0.0}
_BRACKETS = re.compile(r"\[(.*)\]|\{(.*)\}")


def read(table: Table, columns: Sequence[int], request: Request, notes: list[str]) -> Found:
    """The values tell the target, unless the request does."""
    names = [table.columns[column] for column in columns]
    holder, target = f"column {listed(names)} of {table.name}", request.target
    if len(columns) == 1:
        text = table.text(columns[0])
        absent = text.among(targets.missing(request))
        if absent.all():
            raise ValueError(f"{holder} holds no label")
        if not target:
            target = _told(table, columns[0], request, notes)
        if target == "classes":
            return _classes(text, holder, request, notes)
        if target == "labels" and not _is_binary(text, request):
            return _sets(text, absent, holder, notes)
    y = np.column_stack([_amounts(table, column, request) for column in columns])
    if np.isnan(y).all():
        raise ValueError(f"{holder} holds no label")
    for column, values in zip(columns, y.T, strict=True) if target == "labels" else ():
        table.refuse(~np.isin(np.nan_to_num(values), (-1, 0, 1)), column, "is not 0, 1 or a gap")
    return targets.of_array(y, len(y), holder, notes, replace(request, target=target), names)


def _present(text: Text, request: Request) -> list[str]:
    missing = targets.missing(request)
    return [value for value in text.values if value.lower() not in missing]


def _told(table: Table, column: int, request: Request, notes: list[str]) -> str:
    text, name = table.text(column), quoted(table.columns[column])
    values, words = table.numbers(column)
    present = ~text.among(targets.missing(request))
    numbers = values[present & np.isfinite(values)]
    if (numbers % 1).any() and len(numbers) > (words & present).sum():
        notes.append(f"{name} has fractions, so it is read as numbers, not as --target classes")
        return "numbers"
    cells = _present(text, request)
    if _are_sets(cells):
        notes.append(f"the cells of {name} are read as lists of labels, not as --target classes")
        return "labels"
    if any(re.search("[;|]", cell) for cell in cells):
        notes.append(f"each cell of {name} is one class: --target labels reads lists of labels")
    return "classes"


def _items(cell: str, sign: str) -> list[str]:
    if inside := _BRACKETS.fullmatch(cell):
        cell = inside[1] or inside[2] or ""
        cell = cell if sign in cell else re.sub(r"(?<=['\"\d])\s+(?=['\"\d])", sign, cell)
    return [item for part in cell.split(sign) if (item := part.strip().strip("'\""))]


def _sign(cells: Sequence[str]) -> str:
    return next((sign for sign in ";|" if any(sign in cell for cell in cells)), ",")


def _are_sets(cells: Sequence[str]) -> bool:
    """Not "Paris, France" and "Lyon, France": a label also stands alone, or in another place."""
    if all(map(numerals.is_number, cells)):
        return False
    sign = _sign(cells)
    split = [[item.casefold() for item in _items(cell, sign)] for cell in cells]
    if all(map(_BRACKETS.fullmatch, cells)) and len(set(map(len, split))) > 1:
        return True
    places = {
        (item, at if len(items) > 1 else -1) for items in split for at, item in enumerate(items)
    }
    return len(places) > len({item for item, _ in places})


def _sets(text: Text, absent: np.ndarray, holder: str, notes: list[str]) -> Found:
    """An empty cell says nothing of the row, and `[]` says that it has none of the labels."""
    sign, shown = _sign(list(text.values)), set(text.codes[~absent].tolist())
    split = [_items(cell, sign) if code in shown else [] for code, cell in enumerate(text.values)]
    every = np.array([labels.without_zeros(item) for items in split for item in items], object)
    distinct, codes = np.unique(every, return_inverse=True)
    limits.check(holder, len(distinct), "classes")
    limits.check(f"{holder}, once encoded,", len(distinct) * len(absent), "cells")
    spelt = labels.one_spelling(Text(codes, distinct), notes)
    groups = np.split(
        spelt.values[spelt.codes], np.cumsum([len(items) for items in split[:-1]], dtype=int)
    )
    marks, names = lists.marks([list(group) for group in groups], holder)
    y = np.where(absent[:, None], np.nan, marks.toarray()[text.codes])
    return targets.of_array(y, len(y), holder, notes, Request(target="labels"), names)


def _is_binary(text: Text, request: Request) -> bool:
    values = (_ANSWERS.get(v.lower(), numerals.parse(v, "point")) for v in _present(text, request))
    return all(value in (-1, 0, 1) for value in values)


def _amounts(table: Table, column: int, request: Request) -> np.ndarray:
    text, (values, words) = table.text(column), table.numbers(column)
    answers = np.array([_ANSWERS.get(value.lower(), np.nan) for value in text.values])[text.codes]
    absent = text.among(targets.missing(request))
    table.refuse(words & np.isnan(answers) & ~absent, column, "is not a number (see --missing)")
    table.refuse(np.isinf(values) & ~absent, column, "is infinite")
    return np.where(absent, np.nan, np.where(words, answers, values))


def _classes(text: Text, holder: str, request: Request, notes: list[str]) -> Found:
    missing, cells = targets.missing(request), _present(text, request)
    plain = {labels.without_zeros(cell).replace("−", "-") for cell in cells}
    negative = {cell for cell in plain if re.match(r"-\d", cell)}
    # Beside one other value, as in −1 and +1, or among other negative numbers, it is a class.
    if not request.missing and len(negative) == 1 and negative <= SENTINELS and len(plain) > 2:
        missing |= {(word := negative.pop()), word.replace("-", "−")}
        notes.append(f"{word} means no label, unless --missing says otherwise")
    if _are_sets(cells):
        sign = _sign(cells)
        text = text.map(lambda cell: sign.join(sorted(set(_items(cell, sign)))) or cell)
        notes.append("lists of the same labels in another order are one class")
    return targets.classes(text, holder, notes, missing, request)
