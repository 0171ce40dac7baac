"""Rows and columns from any kind of file, read as text or as numbers."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from suites.data.own import numerals
from suites.data.own.wording import listed, quoted

# What pandas calls the row numbers that it saves with a table.
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_FLOAT = re.compile(r"-?(0|[1-9]\d{0,17})([.,]0+|(\.\d{1,20})?[eE]\+[01]\d)")


def clean(value: object) -> str:
    """A cell as text: trimmed, and with one spelling of each accent."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def whole(text: str) -> str:
    """A whole number that was saved as a float, as pandas, NumPy and R do, without that.

    >>> whole("2.0"), whole("2.000e+00"), whole("1e+05"), whole("2.5"), whole("007")
    ('2', '2', '100000', '2.5', '007')
    """
    if not _FLOAT.fullmatch(text) or (value := Decimal(text.replace(",", "."))) != int(value):
        return text
    return str(int(value))


def fold(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


class Text(NamedTuple):
    """A column as its distinct values, and each row's place among them. An empty cell is ""."""

    codes: np.ndarray
    values: np.ndarray

    def at(self, row: int) -> str:
        return str(self.values[self.codes[row]])

    def map(self, change: Callable[[str], str]) -> Text:
        changed = np.array([change(value) for value in self.values], dtype=object)
        if (changed == self.values).all():
            return self
        codes, values = pd.factorize(changed)
        return Text(codes.astype(np.int32)[self.codes], values)

    def among(self, values: Collection[str]) -> np.ndarray:
        """Which rows hold one of the lower-case `values`, in any letter case."""
        return np.array([value.lower() in values for value in self.values], bool)[self.codes]


@dataclass(frozen=True)
class Table:
    """`cells` has the columns 0, 1, …, and as its index the number of each row in the file.

    `decimal` is None where neither the user nor the file's first rows have settled the mark.
    Then 1,234 is in doubt, and with `semicolons` between the cells so is 1.234.
    """

    name: str
    columns: Sequence[str]
    cells: pd.DataFrame
    decimal: str | None = "point"
    unit: str = "row"
    semicolons: bool = False

    def __len__(self) -> int:
        return len(self.cells)

    def where(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.cells.index[row]}"

    def rows(self, kept: np.ndarray | slice) -> Table:
        cells = self.cells.iloc[kept].copy()
        for column in cells.select_dtypes("category"):
            cells[column] = cells[column].cat.remove_unused_categories()
        return replace(self, cells=cells)

    def refuse(self, bad: np.ndarray, column: int, fault: str) -> None:
        """Raise for the first row that `bad` marks, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            cell = self.cells[column].iloc[row]
            value = "an empty cell" if pd.isna(cell) else quoted(clean(cell))
            heading = quoted(self.columns[column])
            raise ValueError(f"{self.where(row)}: {value} in column {heading} {fault}")

    def text(self, column: int) -> Text:
        cells = self.cells[column]
        if isinstance(cells.dtype, pd.CategoricalDtype):
            codes, values = cells.cat.codes.to_numpy(), cells.cat.categories
        else:
            codes, values = pd.factorize(cells)
        codes, values = codes.astype(np.int32), np.asarray(values, dtype=object)
        if (empty := codes < 0).any():
            codes[empty], values = len(values), np.append(values, "")
        return Text(codes, values).map(clean)

    def ids(self, column: int) -> Text:
        ids = self.text(column)
        self.refuse((ids.values == "")[ids.codes], column, "is no id")
        broken = np.array(["\n" in value for value in ids.values], bool)
        self.refuse(broken[ids.codes], column, "runs over a line end: is a quote left open?")
        return ids

    def numbers(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The column as float64, with NaN where there is no number; and which cells are words."""
        cells = self.cells[column]
        if pd.api.types.is_numeric_dtype(cells):
            return cells.to_numpy(np.float64, na_value=np.nan), np.zeros(len(cells), bool)
        codes, values = self.text(column)
        mark = self.decimal
        if mark is None:
            shown = numerals.marks_shown(values)
            if not shown:
                unclear = [
                    (self.semicolons or "," in v) and numerals.is_ambiguous(v) for v in values
                ]
                self.refuse(np.array(unclear, bool)[codes], column, UNCLEAR_MARK)
            mark = "comma" if shown == {"comma"} else "point"
        parsed = [numerals.parse(value, mark) for value in values]
        words = np.array([value is None for value in parsed], bool)
        return np.array(parsed, np.float64)[codes], words[codes]


UNCLEAR_MARK = "can be read in two ways: pass --decimal point or --decimal comma"


@dataclass(frozen=True)
class Sheet:
    """A table of which only the top has been read. `read` takes the columns to keep as text.

    Without a header the columns are called 1, 2, …. `doubt` is set where the first row was
    taken as data but might be a header: it is the message for a reader that can't settle that.
    `rows` gives the cells of a text file's first rows or, if asked, of all, by line.
    `index` is the column that pandas saved as the index; it is `restored` if only a range was.
    """

    name: str
    columns: Sequence[str]
    read: Callable[[Collection[int]], Table]
    headed: bool = True
    doubt: str = ""
    rows: Callable[[bool], dict[int, list[str]]] = lambda every: {}
    index: int | None = None
    restored: bool = False

    @classmethod
    def of(cls, table: Table) -> Sheet:
        return cls(table.name, table.columns, lambda text: table)

    @property
    def numbered(self) -> bool:
        """Whether the first row was taken as data, and is pandas' default header: 0, 1, …."""
        first = next(iter(self.rows(False).values()), None)
        return not self.headed and first == [str(i) for i in range(len(self.columns))]

    def is_unnamed(self, column: int) -> bool:
        return bool(_UNNAMED.fullmatch(self.columns[column]))

    def usual(self, names: Iterable[str]) -> int | None:
        """The column with the first of these folded names that is there."""
        folded = [fold(column) for column in self.columns]
        return next((self._only(folded, name) for name in names if name in folded), None)

    def find(self, wanted: str, flag: str) -> int:
        """The column that the user means: by name or, failing that, by position from 1."""
        for form in (clean, fold):
            names = [form(column) for column in self.columns]
            if form(wanted) and form(wanted) in names:
                return self._only(names, form(wanted))
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return int(wanted) - 1
        there = (
            f"its columns are {listed(self.columns) or 'none'}"
            if self.headed
            else f"no header was found, so give a position from 1 to {len(self.columns)}"
        )
        raise ValueError(f"{flag}: {self.name} has no column {quoted(wanted)}; {there}")

    def find_all(self, wanted: str, flag: str) -> list[int]:
        """The columns that are listed between commas. A name may hold commas too."""
        words, found = wanted.split(","), list[int]()
        names = {tuple(map(fold, column.split(","))) for column in self.columns}
        try:
            while words:
                ends = range(len(words), 1, -1)
                end = next((end for end in ends if tuple(map(fold, words[:end])) in names), 1)
                name, words = ",".join(words[:end]).strip(), words[end:]
                found.append(self.find(name, flag))
        except ValueError:
            if fold(wanted) not in map(fold, self.columns):
                raise
            return [self.find(wanted, flag)]
        return list(dict.fromkeys(found))

    def _only(self, names: list[str], name: str) -> int:
        places = [place for place, other in enumerate(names) if other == name]
        if len(places) > 1:
            raise ValueError(
                f"{self.name}: columns {places[0] + 1} and {places[1] + 1} are both called "
                f"{quoted(self.columns[places[0]])}: rename one"
            )
        return places[0]
