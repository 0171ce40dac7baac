"""What an array of labels asks to be predicted: classes, numbers or several labels."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from suites.data.own import labels, limits, numerals
from suites.data.own.table import Text, clean
from suites.data.requests import Request

# With more classes than these, whole numbers may well be amounts; the second, if few repeat.
MANY_CLASSES, SEVERAL_CLASSES = 50, 10


class Found(NamedTuple):
    """The fields of a `Dataset` that have these names."""

    labels: np.ndarray
    classes: tuple[str, ...]
    target: str = "classes"


def missing(request: Request) -> frozenset[str]:
    """The words that mean no label, in lower case."""
    asked = {labels.without_zeros(clean(word)).lower() for word in request.missing}
    floats = {word + zeros for word in asked if word[-1].isdecimal() for zeros in (".0", ",0")}
    return frozenset({"", *asked, *floats}) if asked else numerals.MISSING


def classes(
    text: Text, holder: str, notes: list[str], absent: Collection[str], request: Request
) -> Found:
    advice = "; --missing empty keeps every word as a class" * request.has_labels
    found = Found(*labels.encode(text, holder, notes, absent, advice))
    count, rows = len(found.classes), (found.labels >= 0).sum()
    many = count > MANY_CLASSES or (count > SEVERAL_CLASSES and 2 * count > rows)
    amount = re.compile(r"\W*\d" if many else r"\W*\d+[.,]\d")
    if not request.target and 2 * sum(bool(amount.match(name)) for name in found.classes) > count:
        notes.append(f"read {count:,} values as classes: for amounts, pass --target numbers")
    return found


def of_array(
    y: np.ndarray | None,
    count: int,
    holder: str,
    notes: list[str],
    request: Request,
    names: Sequence[str] = (),
) -> Found:
    """From [count] or [count, outputs]. The values tell the target, unless the request does."""
    if y is None:
        return Found(*labels.unlabelled(count, notes))
    if y.ndim not in (1, 2) or len(y) != count or not y.size:
        raise ValueError(
            f"{holder}: the labels must be [{count:,}] or [{count:,}, outputs], "
            f"got shape {list(y.shape)}"
        )
    y = y.reshape(count, -1)
    limits.check(holder, width := y.shape[1], "columns")
    target = request.target
    if y.dtype.kind not in "biuf":
        if width > 1 or target not in (None, "classes"):
            raise ValueError(f"{holder}: text can only be one class for each row")
        return classes(_text(y[:, 0]), holder, notes, missing(request), request)
    if gone := [n for word in request.missing if (n := numerals.parse(word, "point")) is not None]:
        y = np.where(np.isin(y, gone), np.nan, y)
    if (bad := np.isinf(y).any(1)).any():
        raise ValueError(f"{holder}: row {bad.argmax()} has a label that is not finite")
    target = target or _told(y, notes)
    if target == "classes" and width > 1:
        if not _one_hot(y):
            raise ValueError(f"{holder}: classes need one column, or a single 1 in each row")
        found = classes(_text(y.argmax(1)), holder, notes, (), request)
        return (
            found._replace(classes=tuple(names[int(n)] for n in found.classes)) if names else found
        )
    if target == "classes":
        return _whole_numbers(y[:, 0], holder, request, notes)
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


def _whole_numbers(y: np.ndarray, holder: str, request: Request, notes: list[str]) -> Found:
    """A negative number is no label, but for −1 beside +1 alone, or with --missing."""
    if y.dtype.kind == "f" and (bad := y > np.floor(y)).any():
        raise ValueError(f"{holder}: row {bad.argmax()} has {y[bad][0]}, which is no class")
    text, absent = _text(y), {"", "nan"}
    if set(text.values) - absent == {"-1", "1"}:
        notes.append("−1 and 1 are two classes")
    elif not request.missing:
        absent |= (negative := {value for value in text.values if value.startswith("-")})
        if len(negative) > 1:
            notes.append(
                "warning: a negative class is no label: for amounts, pass --target numbers"
            )
    return classes(
        text.map(lambda value: "" if value == "nan" else value), holder, notes, absent, request
    )


def _text(y: np.ndarray) -> Text:
    codes, values = pd.factorize(y.astype(str) if y.dtype.kind == "S" else y, use_na_sentinel=False)
    return Text(codes, values.astype(object)).map(clean)


def _marks(y: np.ndarray, holder: str, notes: list[str]) -> np.ndarray:
    """Of 0, 1 and NaN. −1 is a gap where there are zeros too, and else a 0."""
    if (bad := ~(np.isin(y, (-1, 0, 1)) | np.isnan(y))).any():
        row = bad.any(1).argmax()
        raise ValueError(f"{holder}: row {row} has {y[bad][0]:g}, and a label is 0, 1 or a gap")
    if (y == -1).any():
        notes.append(f"read −1 as {'a gap' if (zeros := (y == 0).any()) else '0'}")
        y = np.where(y == -1, np.nan if zeros else 0, y)
    return y
