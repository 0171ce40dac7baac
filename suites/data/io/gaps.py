"""Telling which cells stand for a missing value, in labels and in features alike."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from suites.config.requests import Request
from suites.data.io import numerals
from suites.data.io.numerals import whole
from suites.data.io.questions import Ambiguous, Settings
from suites.data.io.table import Table, clean

# What programs write for a missing measurement, where a cell must hold a number.
SENTINELS = (-99.0, -999.0, -9999.0, -99999.0, -999999.0)
# In --missing, these stand for no further value, and for every word in a column of numbers.
EMPTY, TEXT = "empty", "text"


def spelling(cell: str) -> str:
    """Return the form in which a cell is compared with the words of --missing."""
    return whole(clean(cell).replace("−", "-")).lower()


def declared(request: Request) -> set[str]:
    """Return the values that --missing names. They replace the usual ones for labels."""
    return set(map(spelling, request.missing)) - {TEXT}


def words(request: Request) -> frozenset[str]:
    """Return the values that mean no label."""
    return frozenset({"", *declared(request)}) if declared(request) else numerals.MISSING


def sentinels(values: np.ndarray) -> tuple[float, ...]:
    """Return the sentinels that can't be measurements, since all the other values lie far above."""
    others = values[~np.isnan(values) & ~np.isin(values, SENTINELS)]
    if not len(others):
        return ()
    lowest, spread = others.min(), np.ptp(others)
    return tuple(s for s in SENTINELS if lowest - s > spread or (s <= -999 and lowest > s / 2))


def is_mostly_numbers(table: Table, column: int, numbers: np.ndarray, worded: np.ndarray) -> bool:
    """Say whether the column is one of numbers, perhaps with words among them."""
    if not numbers.any() or numbers.sum() >= worded.sum():
        return bool(numbers.any())
    codes = table.text(column).codes
    distinct = len(np.unique(codes[numbers]))
    are_common = distinct > 1 and 4 * numbers.sum() > worded.sum()
    return bool(are_common or distinct > len(np.unique(codes[worded])))


def require_declared(
    table: Table, column: int, worded: np.ndarray, request: Request, answers: dict[str, Settings]
) -> None:
    """Ask about the words in a column of numbers that --missing does not cover."""
    if TEXT in request.missing or not worded.any():
        return
    stray = worded & ~table.text(column).map(spelling).among(declared(request))
    if stray.any():
        missing = {"missing": [*request.missing, TEXT]}
        raise Ambiguous(
            f"{table.about(stray, column)} is not a number",
            {"if every such word is a missing value": missing, **answers},
        )


def without(values: np.ndarray, gaps: Sequence[float]) -> np.ndarray:
    return np.where(np.isin(values, gaps), np.nan, values)
