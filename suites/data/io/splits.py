"""The split that comes with the data: in columns of a table, or in arrays of masks or indices."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from suites.core.messages import counted, quoted, some
from suites.data.dataset import HELD_OUT, NO_LABEL, Split, strata
from suites.data.io.numerals import MISSING, parse
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading, only_name
from suites.data.io.table import Table, fold

PARTS = (
    ("train", "training"),
    ("val", "valid", "validation", "dev"),
    ("test", "testing", "holdout", "heldout"),
)
IN_NO_PART = MISSING | {"none", "unlabelled", "unlabeled"}
MOST_FOLDS = 100
_PART = "|".join(word for words in PARTS for word in words)
# As in train_mask, is_test, idx_val and test_mask_2.
_MASK = re.compile(
    rf"(?P<before>is|in|idx|mask)?(?P<part>{_PART})(?P<after>masks?|idx|ind(?:ex|ices)|ids?)?"
    r"(?P<number>\d*)"
)
_WHOLE_SPLITS = ("split", "splits", "splitidx", "idxsplit")
_SURE = re.compile("^is|mask|idx|ind(ex|ices)")
_FOLDS = re.compile("(cv|k)?folds?(id)?")


def part_of(word: object) -> int | None:
    """Return 0, 1 or 2 for a word that names the training, validation or test rows."""
    return next((part for part, words in enumerate(PARTS) if word in words), None)


def _mask_names(names: Iterable[str]) -> dict[str, int]:
    """Return the part for which each of these stands, if they are masks or indices of a split.

    On its own, something called "test" or "test_id" may well be a feature.
    """
    matches = {name: _MASK.fullmatch(fold(name)) for name in names}
    parts = {name: part_of(match["part"]) or 0 for name, match in matches.items() if match}
    if {0, 2} <= set(parts.values()):
        return parts
    return {name: part for name, part in parts.items() if _SURE.search(fold(name))}


def find(table: Table, free: Sequence[int], reading: Reading) -> list[int]:
    """Return those of the `free` columns that hold a split."""
    request = reading.request
    allowed = set(map(fold, request.allow))
    names = {i: table.columns[i] for i in free if fold(table.flag_value(i)) not in allowed}
    worded = [i for i in names if fold(names[i]) in ("split", "splits") or _names_parts(table, i)]
    folds = [i for i in names if _FOLDS.fullmatch(fold(names[i])) and i not in worded]
    if folds and reading.wants_labels and not request.split:
        flag = table.flag_value(folds[0])
        raise Ambiguous(
            f"column {quoted(flag)} of {table.name} may be a split",
            {
                "to test on each fold in turn": {"split": flag},
                "to leave it out": {"ignore": [*request.ignore, flag]},
                "if it is a feature": {"allow": [*request.allow, flag]},
            },
        )
    masks = _mask_names(name for i, name in names.items() if _holds_marks(table, i))
    return worded or [i for i in names if names[i] in masks]


def _holds_marks(table: Table, column: int) -> bool:
    match = _MASK.fullmatch(fold(table.columns[column]))
    if not match:
        return False
    cells = table.text(column).values
    return "mask" in match[0] or all(not cell or parse(cell, "point") in (0, 1) for cell in cells)


def _names_parts(table: Table, column: int) -> bool:
    """Say whether the column has the words for training and held-out rows, and few others."""
    if table.is_numeric(column):
        return False
    if all(part_of(cell) is None for cell in set(table.sample(column, str.lower))):
        return False
    parts = [part_of(cell) for cell in set(map(str.lower, table.text(column).values)) - IN_NO_PART]
    return 0 in parts and len(set(parts) - {None}) > max(1, parts.count(None))


def of_columns(table: Table, columns: Sequence[int], reading: Reading) -> np.ndarray:
    """Return the masks [splits, 3, rows] that the columns of `find` hold."""
    names = [table.columns[column] for column in columns]
    reading.note("stored_split", f"the split is from {some(names)}", only_name(names))
    splits: dict[object, np.ndarray] = {}
    for column in columns:
        text, name = table.text(column), fold(table.columns[column])
        match = _MASK.fullmatch(name)
        if match and not _names_parts(table, column):
            values, words = table.numbers(column)
            table.refuse(words | ~np.isin(np.nan_to_num(values), (0, 1)), column, "is not 1 or 0")
            masks = splits.setdefault(match["number"], np.zeros((3, len(table)), bool))
            masks[part_of(match["part"])] |= values == 1
            table.refuse(masks.sum(0) > 1, column, "puts the row in a second part of the split")
        elif "fold" in name and not _names_parts(table, column):
            folds = sorted(set(text.values) - {""}, key=lambda fold: (len(fold), fold))
            if not 1 < len(folds) <= MOST_FOLDS:
                raise ValueError(f"--split: {table.name} needs 2 to {MOST_FOLDS} folds")
            for fold_name in folds:
                tested = text.among({fold_name.lower()})
                trained = ~tested & ~text.among({""})
                splits[len(splits)] = np.stack([trained, np.zeros_like(tested), tested])
        else:
            splits[column, name] = masks = np.stack([text.among(words) for words in PARTS])
            stray = ~masks.any(0) & ~text.among(IN_NO_PART)
            table.refuse(stray, column, "is not train, validation or test (see --ignore, --allow)")
    stacked = np.stack(list(splits.values()))
    if len(columns) == 1 and fold(table.columns[columns[0]]) in ("istrain", "istest"):
        marked = stacked[0].any(0)
        stacked[0, 2 if stacked[0, 0].any() else 0] = ~marked  # the other rows are the other part
    return stacked


def keys_among(names: Iterable[str]) -> list[str]:
    """Return the names of attributes that hold a split, such as `train_mask` or `split_idx`."""
    names = sorted(names)
    return [*_mask_names(names), *(name for name in names if fold(name) in _WHOLE_SPLITS)]


def of_arrays(attributes: Mapping[str, Any], count: int, holder: str) -> np.ndarray | None:
    """Return the masks [splits, 3, rows] of the attributes of `keys_among`.

    Each has masks, row numbers, a dict of those by part, or each row's part as a word. A single
    mask serves every split, as WikiCS's test mask does.
    """
    arrays = _array_for_each_part(attributes, holder)
    parts = [np.zeros((1, count), bool)] * 3
    for key, array in arrays.items():
        match = _MASK.fullmatch(fold(key))
        if not match:
            raise ValueError(f"{holder}: a split has the parts train, val and test, and not {key}")
        masks = _as_masks(key, array, count, holder)
        part = part_of(match["part"])
        assert part is not None
        if parts[part].any() and not np.array_equal(parts[part], masks):
            raise ValueError(f"{holder}: {some(arrays)} give different splits: keep only one")
        parts[part] = masks.astype(bool)
    if len({len(masks) for masks in parts} - {1}) > 1:
        sizes = [len(masks) for masks in parts]
        raise ValueError(f"{holder}: the masks disagree on the number of splits: {sizes}")
    return np.stack(np.broadcast_arrays(*parts), axis=1) if arrays else None


def _array_for_each_part(attributes: Mapping[str, Any], holder: str) -> dict[str, np.ndarray]:
    """Replace each attribute that holds a whole split by an array for each of its parts."""
    arrays: dict[str, np.ndarray] = {}
    for key, value in attributes.items():
        if isinstance(value, Mapping):
            arrays |= {f"{name}_idx": np.asarray(rows) for name, rows in value.items()}
        elif fold(key) in _WHOLE_SPLITS:
            cells = np.char.lower(np.asarray(value).astype(str)).ravel()
            if strays := set(cells.tolist()) - IN_NO_PART - set(sum(PARTS, ())):
                raise ValueError(f"{holder}: {key} has {some(strays)}, and not train, val or test")
            arrays |= {f"{words[0]}_mask": np.isin(cells, words) for words in PARTS}
        else:
            arrays[key] = value
    return arrays


def _as_masks(key: str, array: np.ndarray, count: int, holder: str) -> np.ndarray:
    """Return the masks [splits, rows] of one part, from its masks or its row numbers."""
    if "mask" in key.lower() or array.dtype == bool:
        # As in PyG, a split is a column; under the plural name, as in Platonov's files, a row.
        by_row = array.shape[-1:] == (count,) and (key.endswith("s") or len(array) != count)
        masks = np.atleast_2d(array if by_row else array.T)
        if masks.shape[1:] != (count,) or not np.isin(masks, (0, 1)).all():
            raise ValueError(
                f"{holder}: {key} must be true or false, as [{count}] or [{count}, splits]"
            )
        return masks
    if array.ndim != 1 or not np.isin(array, np.arange(count)).all():
        raise ValueError(f"{holder}: {key} must list row numbers from 0 to {count - 1}")
    return np.isin(np.arange(count), array)[None]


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
    twice = masks.sum(1) > 1
    if twice.any():
        number, row = np.argwhere(twice)[0]
        raise ValueError(f"{holder}: row {row} is in two parts of split {number}")
    splits = tuple(Split(*map(np.flatnonzero, parts)) for parts in masks & labelled)
    for number, split in enumerate(splits):
        if not len(split.train) or not len(split.test) + len(split.validation):
            raise ValueError(f"{holder}: split {number} needs labelled rows to train and to test")
    if not all(len(split.validation) for split in splits):
        reading.note(
            "validation_drawn",
            f"no validation rows are given: took {HELD_OUT[0]:.0%} of the training rows",
        )
    if left_out := int((labelled & ~masks.any((0, 1))).sum()):
        reading.note(
            "rows_in_no_split", f"the stored splits leave out {counted(left_out, 'labelled row')}"
        )
    return splits
