"""The split that comes with the data: in columns of a table, or in arrays of masks or indices."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from suites.core.messages import counted, quoted, some
from suites.data.dataset import HELD_OUT, NO_LABEL, Split, strata
from suites.data.io.numerals import MISSING, parse
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading
from suites.data.io.table import Table, clean, fold

PARTS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
IN_NO_PART = MISSING | {"none", "unlabelled", "unlabeled"}
MOST_FOLDS, SAMPLE_ROWS = 100, 1000
_PART = "|".join(word for words in PARTS for word in words)
# As in train_mask, is_test, idx_val and test_mask_2.
_MASK = re.compile(
    rf"(?P<before>is|in|idx|mask)?(?P<part>{_PART})(?P<after>masks?|idx|ind(?:ex|ices)|ids?)?"
    r"(?P<number>\d*)"
)
_FOLDS = re.compile("(cv|k)?folds?(id)?")


def part_of(word: object) -> int | None:
    """Return 0, 1 or 2 for a word that names the training, validation or test rows."""
    return next((part for part, words in enumerate(PARTS) if word in words), None)


def find(table: Table, free: Sequence[int], reading: Reading) -> list[int]:
    """Return those of the `free` columns that hold a split."""
    by_name = {i: match for i in free if (match := _MASK.fullmatch(fold(table.columns[i])))}
    marks = {i: match for i, match in by_name.items() if _holds_marks(table, i)}
    # On its own, a column called "test" or "training" may well be a feature.
    both = {part_of(match["part"]) for match in marks.values()} >= {0, 2}
    masks = [i for i, match in by_name.items() if (match["after"] or "").startswith("mask")]
    masks += [i for i, match in marks.items() if both or match["before"] or match["after"]]
    worded = [
        i for i in free if fold(table.columns[i]) in ("split", "splits") or _names_parts(table, i)
    ]
    request = reading.request
    folds = [i for i in free if _FOLDS.fullmatch(fold(table.columns[i])) and i not in worded]
    for flag in map(table.flag_value, folds if reading.wants_labels else ()):
        if fold(flag) not in map(fold, [*request.allow, request.split or ""]):
            raise Ambiguous(
                f"column {quoted(flag)} of {table.name} may be a split",
                {
                    "to test on each fold in turn": {"split": flag},
                    "to leave it out": {"ignore": [*request.ignore, flag]},
                    "if it is a feature": {"allow": [*request.allow, flag]},
                },
            )
    return worded or list(dict.fromkeys(masks))


def _holds_marks(table: Table, column: int) -> bool:
    return all(not cell or parse(cell, "point") in (0, 1) for cell in table.text(column).values)


def _names_parts(table: Table, column: int) -> bool:
    """Say whether the column has the word for training rows, and that for held-out ones."""
    top = table.cells[column].iloc[:SAMPLE_ROWS].dropna()
    if table.is_numeric(column) or not any(part_of(clean(c).lower()) is not None for c in set(top)):
        return False
    values = table.text(column).values
    parts = {part_of(value.lower()) for value in values} - {None}
    return 0 in parts and len(parts) > 1 and len(values) <= 2 * len(PARTS)


def of_columns(table: Table, columns: Sequence[int], reading: Reading) -> np.ndarray:
    """Return the masks [splits, 3, rows] that the columns of `find` hold."""
    reading.note(f"the split is from {some(table.columns[column] for column in columns)}")
    splits: dict[object, np.ndarray] = {}
    for column in columns:
        text, name = table.text(column), fold(table.columns[column])
        if (match := _MASK.fullmatch(name)) and not _names_parts(table, column):
            values, words = table.numbers(column)
            table.refuse(words | ~np.isin(np.nan_to_num(values), (0, 1)), column, "is not 1 or 0")
            masks = splits.setdefault(match["number"], np.zeros((3, len(table)), bool))
            masks[part_of(match["part"])] |= values == 1
            table.refuse(masks.sum(0) > 1, column, "puts the row in a second part of the split")
        elif "fold" in name and not _names_parts(table, column):
            folds = sorted(set(text.values) - {""}, key=lambda fold: (len(fold), fold))
            if not 1 < len(folds) <= MOST_FOLDS:
                raise ValueError(f"--split: {table.name} needs 2 to {MOST_FOLDS} folds")
            for tested in (text.among({one.lower()}) for one in folds):
                trained = ~tested & ~text.among({""})
                splits[len(splits)] = np.stack([trained, np.zeros_like(tested), tested])
        else:
            splits[column, name] = masks = np.stack([text.among(words) for words in PARTS])
            stray = ~masks.any(0) & ~text.among(IN_NO_PART)
            table.refuse(stray, column, "is not train, validation or test; --ignore leaves it out")
    return np.stack(list(splits.values()))


def keys_among(names: Sequence[str]) -> list[str]:
    """Return the names of arrays that hold a split, such as `train_mask` or `valid_idx`."""
    matches = {name: _MASK.fullmatch(fold(name)) for name in names}
    return [name for name, m in matches.items() if m and (m["before"] or m["after"])]


def of_arrays(arrays: Mapping[str, np.ndarray], count: int, holder: str) -> np.ndarray | None:
    """Return the masks [splits, 3, rows] of these arrays, each of masks or of row numbers.

    One of a single split serves for all, as WikiCS's test mask does.
    """
    parts = [np.zeros((1, count), bool)] * 3
    for key, given in arrays.items():
        match = _MASK.fullmatch(fold(key))
        assert match is not None
        if "mask" in key.lower() or given.dtype == bool:
            # As in PyG, a split is a column; under the plural name, as in Platonov's files, a row.
            by_row = given.shape[-1:] == (count,) and (key.endswith("s") or len(given) != count)
            masks = np.atleast_2d(given if by_row else given.T)
            if masks.shape[1:] != (count,) or not np.isin(masks, (0, 1)).all():
                raise ValueError(
                    f"{holder}: {key} must be true or false, as [{count}] or [{count}, splits]"
                )
        elif given.ndim != 1 or not np.isin(given, np.arange(count)).all():
            raise ValueError(f"{holder}: {key} must list row numbers from 0 to {count - 1}")
        else:
            masks = np.isin(np.arange(count), given)[None]
        part = part_of(match["part"])
        assert part is not None
        if parts[part].any() and not np.array_equal(parts[part], masks):
            raise ValueError(f"{holder}: {some(arrays)} give different splits: keep only one")
        parts[part] = masks.astype(bool)
    if len({len(masks) for masks in parts} - {1}) > 1:
        sizes = [len(masks) for masks in parts]
        raise ValueError(f"{holder}: the masks disagree on the number of splits: {sizes}")
    return np.stack(np.broadcast_arrays(*parts), axis=1) if arrays else None


def training_rows(masks: np.ndarray | None) -> np.ndarray | None:
    """Mark the rows whose label some split learns from."""
    return None if masks is None else np.asarray(masks[:, :2].any((0, 1)))


def stored(
    masks: np.ndarray | None, labels: np.ndarray, holder: str, reading: Reading
) -> tuple[Split, ...]:
    """Return the splits of the labelled rows. `Dataset` draws any missing validation rows."""
    labelled = strata(labels) != NO_LABEL
    if masks is None or not labelled.any():
        return ()
    for number, row in np.argwhere(masks.sum(1) > 1)[:1]:
        raise ValueError(f"{holder}: row {row} is in two parts of split {number}")
    splits = tuple(Split(*map(np.flatnonzero, parts)) for parts in masks & labelled)
    for number, split in enumerate(splits):
        if not len(split.train) or not len(split.test) + len(split.validation):
            raise ValueError(f"{holder}: split {number} needs labelled rows to train and to test")
    if not all(len(split.validation) for split in splits):
        reading.note(f"no validation rows are given: took {HELD_OUT[0]:.0%} of the training rows")
    if idle := int((labelled & ~masks.any((0, 1))).sum()):
        reading.note(f"the stored splits leave out {counted(idle, 'labelled row')}")
    return splits
