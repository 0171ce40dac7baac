"""Numbers as people write them, with either decimal mark."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

# Not "none" or "unknown": those are as often the name of a class.
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"})
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys([*MISSING, "none", "-"], math.nan)
_FLOAT = re.compile(r"-?(0|[1-9]\d{0,17})([.,]0+|(\.\d{1,20})?[eE]\+[01]\d)")
SIGNS = {"point": ".", "comma": ","}


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|\d+)"
    return re.compile(
        rf"[-+]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf(inity)?)"
    )


_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}
_PLAIN = {
    "point": str.maketrans("", "", ", '’"),
    "comma": str.maketrans(",", ".", ". '’"),
}


def parse(text: str, mark: str) -> float | None:
    """Return the number, or NaN for a missing value, or None for any other text.

    >>> parse("1.234,5", "comma"), parse("−1,234", "point"), parse("1,5", "point")
    (1234.5, -1234.0, None)
    """
    text = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")
    if _GRAMMARS[mark].fullmatch(text):
        return float(text.translate(_PLAIN[mark]))
    return _WORDS.get(text)


def is_number(text: str) -> bool:
    values = (parse(text, mark) for mark in SIGNS)
    return any(value is not None and not math.isnan(value) for value in values)


def is_word(text: str) -> bool:
    return all(parse(text, mark) is None for mark in SIGNS)


def marks_shown(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks of those cells that can be read in one way only."""
    shown: set[str] = set()
    for cell in cells:
        if "." in cell or "," in cell:
            fitting = [mark for mark in SIGNS if parse(cell, mark) is not None]
            shown.update(fitting if len(fitting) == 1 else ())
    return shown


def is_ambiguous(text: str) -> bool:
    """Say whether the two marks give two different numbers, as for 1,234."""
    point, comma = (parse(text, mark) for mark in SIGNS)
    return point is not None and comma is not None and abs(point - comma) > 0


def whole(text: str) -> str:
    """Respell a whole number that was saved as a float, as pandas, NumPy and R do.

    >>> whole("2.0"), whole("2.000e+00"), whole("1e+05"), whole("2.5"), whole("007")
    ('2', '2', '100000', '2.5', '007')
    """
    if not _FLOAT.fullmatch(text):
        return text
    value = Decimal(text.replace(",", "."))
    return str(int(value)) if value == int(value) else text
