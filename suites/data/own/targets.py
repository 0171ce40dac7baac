"""What an array of labels asks to be predicted: classes, numbers or several labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from suites.data.own import labels, limits
from suites.data.own.table import Text, clean

# With more classes than this, whole numbers may well be amounts.
MANY_CLASSES = 50


class Found(NamedTuple):
    """The fields of a `Dataset` that have these names."""

    labels: np.ndarray
    classes: tuple[str, ...]
    target: str = "classes"


def of_array(
    y: np.ndarray | None,
    count: int,
    holder: str,
    notes: list[str],
    target: str | None = None,
    names: Sequence[str] = (),
) -> Found:
    """From [count] or [count, outputs]. The values tell the `target`, unless it is given."""
    if y is None:
        return Found(*labels.unlabelled(count, notes))
    if y.ndim not in (1, 2) or len(y) != count or not y.size:
        raise ValueError(
            f"{holder}: the labels must be [{count:,}] or [{count:,}, outputs], "
            f"got shape {list(y.shape)}"
        )
    y = y.reshape(count, -1)
    limits.check(holder, width := y.shape[1], "columns")
    if y.dtype.kind not in "biuf":
        if width > 1 or target not in (None, "classes"):
            raise ValueError(f"{holder}: text can only be one class for each row")
        return _classes(y[:, 0], holder, notes)
    if (bad := np.isinf(y).any(1)).any():
        raise ValueError(f"{holder}: row {bad.argmax()} has a label that is not finite")
    target = target or _told(y, notes)
    if target == "classes":
        return _classes(_one_column(y, holder, notes), holder, notes)
    values = y.astype(np.float64)
    if target == "labels":
        values = _marks(values, holder, notes)
    if gaps := int(np.isnan(values).sum()):
        notes.append(
            f"{gaps:,} of the {values.size:,} values are unknown: no loss or score has them"
        )
    names = names or (["y"] if width == 1 else [f"y{n}" for n in range(width)])
    return Found(values, tuple(names), target)


def _one_hot(y: np.ndarray) -> bool:
    return bool(np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all())


def _told(y: np.ndarray, notes: list[str]) -> str:
    known = y[y == y]
    if y.shape[1] == 1:
        if not (known != np.floor(known)).any():
            return "classes"
        notes.append("the target has fractions, so it is read as numbers")
        return "numbers"
    if _one_hot(y):
        notes.append("each row has one 1, read as its class; --target labels keeps the columns")
        return "classes"
    if np.isin(known, (-1, 0, 1)).all():
        notes.append("each column of the target is a label; --target numbers reads amounts")
        return "labels"
    return "numbers"


def _one_column(y: np.ndarray, holder: str, notes: list[str]) -> np.ndarray:
    """A negative number is no label, but for −1 beside +1 alone."""
    if y.shape[1] > 1:
        if not _one_hot(y):
            raise ValueError(f"{holder}: classes need one column, or a single 1 in each row")
        return y.argmax(1)
    if (y := y[:, 0]).dtype.kind not in "if":
        return y
    if (bad := y > np.floor(y)).any():
        raise ValueError(f"{holder}: row {bad.argmax()} has {y[bad][0]}, which is no class")
    values = np.unique(y[y == y])
    if len(values) > MANY_CLASSES:
        notes.append(f"read {len(values):,} whole numbers as classes: --target numbers fits them")
    return y if values.tolist() == [-1, 1] else np.where(y >= 0, y, np.nan)


def _classes(y: np.ndarray, holder: str, notes: list[str]) -> Found:
    codes, values = pd.factorize(y.astype(str) if y.dtype.kind == "S" else y, use_na_sentinel=False)
    return Found(*labels.encode(Text(codes, values.astype(object)).map(clean), holder, notes))


def _marks(y: np.ndarray, holder: str, notes: list[str]) -> np.ndarray:
    """Of 0, 1 and NaN. −1 is a gap where there are zeros too, and else a 0."""
    if (bad := ~(np.isin(y, (-1, 0, 1)) | np.isnan(y))).any():
        row = bad.any(1).argmax()
        raise ValueError(f"{holder}: row {row} has {y[bad][0]:g}, and a label is 0, 1 or a gap")
    if (y == -1).any():
        notes.append(f"read −1 as {'a gap' if (zeros := (y == 0).any()) else '0'}")
        y = np.where(y == -1, np.nan if zeros else 0, y)
    return y
