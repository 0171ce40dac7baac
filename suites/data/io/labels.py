"""What a table's columns of labels ask to be predicted: classes, numbers or several labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from suites.core.messages import counted, quoted, some
from suites.data import limits
from suites.data.dataset import NO_LABEL
from suites.data.io import gaps, lists, numerals, spellings
from suites.data.io.numerals import whole
from suites.data.io.questions import Ambiguous, Settings
from suites.data.io.reading import Reading, only_name
from suites.data.io.table import Table, Text

# What programs write for no class, where a cell must hold a number.
NO_CLASS = {"-1", "-9", "-99", "-100", "-999", "-9999"}
# Up to so many whole numbers are classes, whichever they are.
FEW_CLASSES = 10
_ANSWERS = {"yes": 1.0, "y": 1.0, "no": 0.0, "n": 0.0}
_AS_CLASSES = {"if each value is a class": {"target": "classes"}}
_AS_NUMBERS = {"if they are amounts": {"target": "numbers"}}


class Labels(NamedTuple):
    """What is to be predicted, as the fields of a `Dataset` that have these names."""

    labels: np.ndarray
    classes: tuple[str, ...] = ()
    target: str = "classes"


def default_names(count: int) -> list[str]:
    """Name columns of labels that have no header: y alone, or y0, y1 and so on."""
    return ["y"] if count == 1 else [f"y{n}" for n in range(count)]


def unlabelled(count: int, reading: Reading) -> Labels:
    if reading.wants_labels:
        reading.note("no_labels", "there are no labels: --label names the column to predict")
    return Labels(np.full(count, NO_LABEL))


def read(
    table: Table,
    columns: Sequence[int],
    reading: Reading,
    training: np.ndarray | None = None,
    indices: bool = False,
) -> Labels:
    """Read these columns as labels. Their values decide the target, unless the request names one.

    `training` marks the rows that a given split trains on. With `indices`, the labels came as an
    array of integers, which is how torch holds classes.
    """
    target, (column, *others) = reading.request.target, columns
    if not others:
        target = target or _target_of(table, column, reading, indices)
        if target == "classes":
            return _classes(table, column, reading, training)
        if target == "labels":
            text = _without_gaps(table, column, reading)
            if not _has_marks(text):
                return _sets(table, column, text, reading)
    names = tuple(table.columns[column] for column in columns)
    values = np.column_stack([_amounts(table, column, reading) for column in columns])
    if np.isnan(values).all():
        raise ValueError(f"column {some(names)} of {table.name} holds no label")
    if target in (None, "classes") and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        reading.note(
            "one_hot_labels",
            "each row has one 1, read as its class; --target labels keeps the columns",
        )
        used, labels = np.unique(values.argmax(1), return_inverse=True)
        return Labels(labels, tuple(names[place] for place in used))
    if target == "classes":
        raise ValueError(f"{table.name}: classes need one column, or a single 1 in each row")
    if target == "labels" or (not target and np.isin(np.nan_to_num(values), (-1, 0, 1)).all()):
        values, target = _marks(table, columns, values, reading), "labels"
    if unknown := int(np.isnan(values).sum()):
        reading.note(
            "unknown_labels",
            f"{unknown:,} of the {values.size:,} values are unknown: no score has them",
            only_name(names),
        )
    return Labels(values, names, target or "numbers")


def _without_gaps(table: Table, column: int, reading: Reading) -> Text:
    """Return the cells, with "" wherever one means no label."""
    words = gaps.words(reading.request)
    return table.text(column).map(lambda cell: "" if gaps.spelling(cell) in words else whole(cell))


def _target_of(table: Table, column: int, reading: Reading, indices: bool) -> str:
    values, worded = table.numbers(column)
    if not worded.any():
        table.refuse(np.isinf(values), column, "is infinite")
    has_fractions = (values[np.isfinite(values)] % 1).any()
    if has_fractions and not worded.any():
        return "numbers"
    text, request = _without_gaps(table, column, reading), reading.request
    cells = [cell for cell in text.values if cell]
    if lists.are_sets(cells):
        reading.note(
            "label_lists",
            f"the cells of {quoted(table.columns[column])} are lists of labels",
            table.columns[column],
        )
        return "labels"
    present = ~text.among({""})
    numbers = present & ~np.isnan(values) & ~text.among({"true", "false"})
    about = f"column {quoted(table.columns[column])} of {table.name}"
    if not gaps.is_mostly_numbers(table, column, numbers, present & ~numbers):
        with_units = sum(bool(re.fullmatch(r"\W*\d[\d.,]*\s*\D{0,5}", cell)) for cell in cells)
        if with_units > max(FEW_CLASSES, len(cells) / 2):
            cause = f"{about} has {some(cells)}; if those are amounts, save them without units"
            raise Ambiguous(cause, _AS_CLASSES)
        return "classes"
    gaps.require_declared(table, column, present & ~numbers, request, _AS_CLASSES)
    if has_fractions:
        return "numbers"
    _require_classes([f"{value:.0f}" for value in np.unique(values[numbers])], about, indices)
    return "classes"


def _require_classes(distinct: Sequence[str], about: str, indices: bool) -> None:
    """Ask unless these whole numbers, in rising order, are surely classes."""
    sentinels = _no_class(distinct)
    classes = [value for value in distinct if value not in sentinels]
    negative = [value for value in distinct if value.startswith("-")]
    if indices and negative and not sentinels and len(distinct) > 2:
        as_gaps = {"if those are no label": {"missing": negative}}
        cause = f"{about} has the negative values {some(negative)}"
        raise Ambiguous(cause, as_gaps | _AS_NUMBERS | _AS_CLASSES)
    # A long run from −1 may as well be of degrees.
    is_run = _count_up(classes) and "-1" not in distinct
    if not (indices or len(classes) <= FEW_CLASSES or is_run):
        cause = f"{about} has {len(distinct):,} whole numbers, from {distinct[0]} to {distinct[-1]}"
        raise Ambiguous(cause, _AS_NUMBERS | _AS_CLASSES)


def _count_up(cells: Sequence[str]) -> bool:
    """Say whether these distinct values run from 0 or 1 without a gap."""
    return any(set(cells) == set(map(str, range(n, n + len(cells)))) for n in (0, 1))


def _no_class(cells: Sequence[str]) -> set[str]:
    """Return the sentinels. Beside one other class, or other negative numbers, there are none."""
    negative = {value for value in map(gaps.spelling, cells) if re.match(r"-\d", value)}
    others = [cell for cell in cells if gaps.spelling(cell) not in negative]
    stand_apart = len(others) > 1 and (len(negative) == 1 or _count_up(others))
    return negative if negative <= NO_CLASS and stand_apart else set()


def _classes(table: Table, column: int, reading: Reading, training: np.ndarray | None) -> Labels:
    request, holder = reading.request, f"column {quoted(table.columns[column])} of {table.name}"
    text = _without_gaps(table, column, reading)
    limits.check(holder, int((text.values != "").sum()), "classes")
    if gaps.TEXT in request.missing and any(map(numerals.is_number, text.values)):
        numbers = np.array([numerals.is_number(cell) for cell in text.values])[text.codes]
        if gaps.is_mostly_numbers(table, column, numbers, ~numbers & ~text.among({""})):
            text = text.map(lambda cell: cell if numerals.is_number(cell) else "")
    if not gaps.declared(request):
        _require_clear_gaps(table, column, text, reading, training)
        sentinels = _no_class([cell for cell in text.values if cell])
        text = text.map(lambda cell: "" if gaps.spelling(cell) in sentinels else cell)
    if lists.are_sets([cell for cell in text.values if cell]):
        text = lists.in_one_order(text)
    text = spellings.merged(text, table.columns[column], reading)
    classes = sorted(filter(None, text.values), key=spellings.order)
    if not classes:
        raise ValueError(f"{holder} holds no label")
    number = {name: place for place, name in enumerate(classes)}
    labels = np.array([number.get(cell, NO_LABEL) for cell in text.values], np.int64)[text.codes]
    absent = labels == NO_LABEL
    if absent.any():
        written = some(table.rows(absent).text(column).values)
        reading.note(
            "unlabelled_rows",
            f"no label in {counted(absent.sum(), 'row')} ({written}): kept, but in no split",
            table.columns[column],
        )
    sizes = np.bincount(labels[~absent], minlength=len(classes))
    if single := [name for name, size in zip(classes, sizes, strict=True) if size == 1]:
        reading.note(
            "class_of_one",
            f"a class of one member is trained on, and never tested: {some(single)}",
            table.columns[column],
        )
    return Labels(labels, tuple(classes))


def _require_clear_gaps(
    table: Table, column: int, text: Text, reading: Reading, training: np.ndarray | None
) -> None:
    """Ask where what usually means no label fits in among the classes: −1 beside 0 and 1, or NA."""
    cells, classes = table.text(column), set(text.values) - {""}
    usual = [cell for cell in cells.values if cell and cell.lower() in numerals.MISSING]
    # North America stands beside other codes in capitals, and sodium beside other elements.
    beside_codes = any(re.fullmatch("[A-Z]{2,4}", name) for name in classes - {"YES", "NO", "TRUE"})
    beside_elements = bool(classes) and all(re.fullmatch("[A-Z][a-z]?", name) for name in classes)
    doubtful = [w for w in usual if (w == "NA" and beside_codes) or (w == "Na" and beside_elements)]
    if set(map(gaps.spelling, classes)) in ({"-1", "0", "1"}, {"-1", "0", "+1"}):
        doubtful = ["-1"]
    if not doubtful:
        return
    word, asked = doubtful[0], list(reading.request.missing)
    rows = cells.map(gaps.spelling).among({word.lower()})
    if training is not None and not (rows & training).any():
        return  # the split leaves those rows out of training, as it would unlabelled ones
    others = [cell for cell in usual if cell != word]
    answers: dict[str, Settings] = {
        "if it means no label": {"missing": [*asked, word, *others]},
        "if it is a class": {"missing": [*asked, *(others or [gaps.EMPTY])]},
    }
    raise Ambiguous(f"{table.about(rows, column)} may be a class, or a missing label", answers)


def _has_marks(text: Text) -> bool:
    """Say whether every cell is yes, no, 1, 0, −1 or a sentinel, and so is no list of labels."""
    numbers = (_ANSWERS.get(v.lower(), numerals.parse(v, "point")) for v in text.values if v)
    return all(number in (-1, 0, 1, *gaps.SENTINELS) for number in numbers)


def _sets(table: Table, column: int, text: Text, reading: Reading) -> Labels:
    """Read a column whose cells list labels.

    An empty cell says nothing of the row, and `[]` says that it has none of the labels.
    """
    holder = f"column {quoted(table.columns[column])} of {table.name}"
    sets = lists.items(text.values)
    spelt = spellings.usual_forms([item for items in sets for item in items])
    names = sorted(set(spelt.values()), key=spellings.order)
    limits.check(holder, len(names), "classes")
    limits.check(f"{holder}, once encoded,", len(names) * len(table), "cells")
    marks = lists.marks([[spelt[item] for item in items] for items in sets], names).toarray()
    values = np.where((text.values == "")[:, None], np.nan, marks.astype(np.float64))
    return Labels(values[text.codes], tuple(names), "labels")


def _amounts(table: Table, column: int, reading: Reading) -> np.ndarray:
    """Return a column's numbers, with 1 for yes, 0 for no and NaN for a gap."""
    request, (values, worded) = reading.request, table.numbers(column)
    if worded.any():
        text = table.text(column)
        answers = np.array([_ANSWERS.get(cell.lower(), np.nan) for cell in text.values])[text.codes]
        gaps.require_declared(table, column, worded & np.isnan(answers), request, {})
        values = np.where(worded, answers, values)
    declared = [numerals.parse(word, "point") for word in gaps.declared(request)]
    values = gaps.without(values, [number for number in declared if number is not None])
    table.refuse(np.isinf(values), column, "is infinite")
    if gaps.EMPTY in gaps.declared(request):
        return values
    sentinels, codes = gaps.sentinels(values), [float(code) for code in NO_CLASS - {"-1"}]
    if set(np.unique(values[~np.isnan(values) & ~np.isin(values, codes)])) == {0, 1}:
        sentinels = (*sentinels, *codes)
    is_gap = np.isin(values, sentinels)
    if is_gap.any():
        reading.note(
            "sentinel_gap",
            f"{table.about(is_gap, column)} is a gap, unless --missing empty is given",
            table.columns[column],
        )
    return gaps.without(values, sentinels)


def _marks(
    table: Table, columns: Sequence[int], values: np.ndarray, reading: Reading
) -> np.ndarray:
    """Return 0, 1 or NaN. −1 is a 0 where there are no zeros."""
    for column, marks in zip(columns, values.T, strict=True):
        table.refuse(~np.isin(np.nan_to_num(marks), (-1, 0, 1)), column, "is not 0, 1 or a gap")
    if not (values == -1).any():
        return values
    if (values == 0).any() and not reading.request.target:
        as_gaps = {"if −1 means no label": {"missing": [*reading.request.missing, "-1"]}}
        raise Ambiguous(f"the labels of {table.name} are −1, 0 and 1", as_gaps | _AS_NUMBERS)
    return np.where(values == -1, np.nan if (values == 0).any() else 0, values)
