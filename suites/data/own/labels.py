"""Classes from a column of labels, and the splits that come with them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np

from suites.data.dataset import HELD_OUT, NO_LABEL, Split
from suites.data.own import limits
from suites.data.own.numerals import MISSING
from suites.data.own.table import Table, Text, fold
from suites.data.own.wording import counted, listed

PARTS = (
    ("train", "training"),
    ("val", "valid", "validation", "dev"),
    ("test", "testing"),
)
Labels = tuple[np.ndarray, tuple[str, ...]]


def unlabelled(count: int, notes: list[str]) -> Labels:
    notes.append("there are no labels: --label names the column to predict")
    return np.full(count, NO_LABEL), ()


def encode(
    text: Text, holder: str, notes: list[str], missing: Collection[str], advice: str
) -> Labels:
    """Each row's class, and the names of the classes: numbers in their order, then words.

    `advice` is given where a word, and not just an empty cell, was read as no label.
    """
    count = sum(value.lower() not in missing for value in text.values)
    limits.check(holder, count, "classes", "; --target numbers reads amounts")
    text = one_spelling(text.map(without_zeros), notes)
    classes = sorted((value for value in text.values if value.lower() not in missing), key=order)
    number = {name: place for place, name in enumerate(classes)}
    labels = np.array([number.get(value, NO_LABEL) for value in text.values], np.int64)[text.codes]
    if gaps := int((labels == NO_LABEL).sum()):
        written = listed(value for value in text.values if value not in number)
        note = f"no label in {counted(gaps, 'row')} ({written}): kept, but in no split"
        words = any(value and value not in number for value in text.values)
        notes.append(note + advice * words)
    sizes = np.bincount(labels[labels != NO_LABEL], minlength=len(classes))
    if single := [name for name, size in zip(classes, sizes, strict=True) if size == 1]:
        notes.append(
            f"{counted(len(single), 'class', 'classes')} of one member ({listed(single)}): "
            "a seeded split trains on such a class and never tests it"
        )
    return labels, tuple(classes)


def without_zeros(value: str) -> str:
    """pandas saves whole numbers as 1.0 once a column has a gap."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", value)


def one_spelling(text: Text, notes: list[str]) -> Text:
    """Red, red and "red." take the commonest of these forms. A and a stay two values."""
    counts = np.bincount(text.codes, minlength=len(text.values))
    forms: dict[str, str] = {}
    for value in text.values[np.argsort(-counts, kind="stable")]:
        forms.setdefault(_plain(value), value)

    def usual(value: str) -> str:
        return forms[_plain(value)]

    if changed := [value for value in text.values if usual(value) != value]:
        notes.append(f"read {listed(changed)} as {listed(map(usual, changed))}")
    return text.map(usual)


def _plain(value: str) -> str:
    if len(value) < 2:
        return value
    return unicodedata.normalize("NFKC", value).casefold().removesuffix(".")


def order(name: str) -> tuple[float, str, str]:
    number = float(name) if re.fullmatch(r"-?\d+(\.\d+)?", name) else np.inf
    return number, name.casefold(), name


def split_columns(columns: Sequence[str], free: Sequence[int]) -> list[int]:
    """Among the `free` columns: one called split, or masks called train_mask and so on."""
    named = [i for i in free if fold(columns[i]) == "split"]
    masks = [i for i in free if _part_of_mask(columns[i]) is not None]
    return named[:1] or masks


def _part_of_mask(name: str) -> int | None:
    found = re.fullmatch(r"(.+)masks?", fold(name))
    return next((i for i, words in enumerate(PARTS) if found and found[1] in words), None)


def masks_of(table: Table, columns: Sequence[int]) -> np.ndarray:
    """[1, 3, rows], from the columns that `split_columns` found."""
    masks = np.zeros((3, len(table)), bool)
    for column in columns:
        if (part := _part_of_mask(table.columns[column])) is None:
            text = table.text(column)
            masks[:] = [text.among(words) for words in PARTS]
            bad = ~masks.any(0) & ~text.among(MISSING | {"none"})
            table.refuse(bad, column, "is not train, validation or test; --ignore leaves it out")
        else:
            values, words = table.numbers(column)
            bad = words | ~np.isin(np.nan_to_num(values), (0, 1))
            table.refuse(bad, column, "is not true, false, 1 or 0")
            masks[part] |= values == 1
            table.refuse(masks.sum(0) > 1, column, "puts the row in a second part of the split")
    return masks[None]


def stored(
    masks: np.ndarray, labels: np.ndarray, holder: str, notes: list[str]
) -> tuple[Split, ...]:
    """Splits from masks [splits, 3, rows]. `Dataset` draws any missing validation rows."""
    if len(shared := np.argwhere(masks.sum(1) > 1)):
        number, row = shared[0]
        raise ValueError(f"{holder}: row {row} is in two parts of split {number}")
    labelled = labels != NO_LABEL
    if not labelled.any():
        return ()
    splits = []
    for number, parts in enumerate(masks & labelled):
        split = Split(*map(np.flatnonzero, parts))
        if not len(split.train) or not len(split.test) + len(split.validation):
            raise ValueError(f"{holder}: split {number} needs labelled rows to train and to test")
        splits.append(split)
    if not all(len(split.validation) for split in splits):
        notes.append(f"no validation rows are given: took {HELD_OUT[0]:.0%} of the training rows")
    if idle := int((labelled & ~masks.any((0, 1))).sum()):
        notes.append(f"the stored splits leave out {counted(idle, 'labelled row')}")
    return tuple(splits)
