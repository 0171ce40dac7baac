"""Taking Red, red and "red." for one value, and putting values in order."""

from __future__ import annotations

import collections
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np

from suites.core.messages import some
from suites.data.io.reading import Reading
from suites.data.io.table import Text


def plain(value: str) -> str:
    """Return what all spellings of a value share. A and a stay two values."""
    if len(value) < 2:
        return value
    return unicodedata.normalize("NFKC", value).casefold().removesuffix(".")


def usual_forms(values: Iterable[str] | Mapping[str, int]) -> dict[str, str]:
    """Map each value to its commonest spelling. The values may come with their counts."""
    counts, forms = collections.Counter(values), dict[str, str]()
    return {value: forms.setdefault(plain(value), value) for value, _ in counts.most_common()}


def merged(text: Text, column_name: str, reading: Reading) -> Text:
    """Give each value of a column its commonest spelling, and note the changes."""
    counts = np.bincount(text.codes, minlength=len(text.values))
    forms = usual_forms(dict(zip(text.values, counts, strict=True)))
    if changed := [value for value in text.values if forms[value] != value]:
        reading.note(
            "spellings_merged",
            f"read {some(changed)} as {some(forms[value] for value in changed)}",
            column_name,
        )
    return text.map(forms.__getitem__)


def order(name: str) -> tuple[float, str, str]:
    """Sort numbers by their value, and then words."""
    number = float(name) if re.fullmatch(r"-?\d+(\.\d+)?", name) else math.inf
    return number, name.casefold(), name
