"""A DataFrame that knows where its rows came from, and reads its cells as text or as numbers."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from suites.core.messages import quoted, some
from suites.data.io import numerals
from suites.data.io.questions import Ambiguous

# So many cells at the top of a table are searched for its decimal mark.
SAMPLE_CELLS = 20_000
SAMPLE_ROWS = 1000
# What pandas calls the row numbers that it saves with a table.
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_ARROW_TEXT = ("string[pyarrow]", "large_string[pyarrow]")
# Every whole number of so many digits fits in an int64.
_INT64_DIGITS = 18


def clean(value: object) -> str:
    """Return a cell as text: trimmed, and with one spelling of each accent."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def fold(name: str) -> str:
    """Return a column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


class Text(NamedTuple):
    """A column as its distinct values, and each row's place among them. An empty cell is ""."""

    codes: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, cells: pd.Series) -> Text:
        """Clean each distinct cell, and join those that have become equal."""
        codes, distinct = _factorized(cells)
        cleaned = list(map(clean, distinct))
        if (codes < 0).any():
            cleaned.append("")
        if cleaned == distinct:
            return cls(codes, np.array(cleaned, object))
        merged, values = pd.factorize(np.array(cleaned, object))
        return cls(merged.astype(np.int32)[codes], values)

    @classmethod
    def stacked(cls, *columns: Text) -> Text:
        """Give the columns one list of values. The codes are then [columns, rows]."""
        values = pd.Index(np.concatenate([column.values for column in columns]), dtype=object)
        values = values[~values.duplicated()]
        codes = [
            values.get_indexer(pd.Index(column.values, dtype=object)).astype(np.int32)[column.codes]
            for column in columns
        ]
        return cls(np.stack(codes), values.to_numpy())

    @property
    def cells(self) -> np.ndarray:
        return self.values[self.codes]

    def map(self, change: Callable[[Any], str]) -> Text:
        changed = np.array([change(value) for value in self.values], dtype=object)
        if (changed == self.values).all():
            return self
        codes, values = pd.factorize(changed)
        return Text(codes.astype(np.int32)[self.codes], values)

    def among(self, values: Collection[str]) -> np.ndarray:
        """Mark the rows that hold one of the lower-case `values`, in any letter case."""
        return np.array([value.lower() in values for value in self.values], bool)[self.codes]


@dataclass(frozen=True)
class Table:
    """A table that the user gave, with what is known of how it was written.

    `cells` has the columns 0, 1, …, and as its index the number of each row in the file.

    Without a header the columns are called 1, 2, …, and `unsure` says that the first row may be
    one after all. `index` is the column that pandas saved as its index. `decimal` is the mark that
    the user named. `comments` are the comment lines at the top of the file.
    """

    name: str
    columns: Sequence[str]
    cells: pd.DataFrame
    headed: bool = True
    unsure: bool = False
    index: int | None = None
    decimal: str | None = None
    semicolons: bool = False
    unit: str = "row"
    comments: Sequence[str] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, name: object, unit: str = "row", first: int = 1) -> Table:
        """Make a table of a DataFrame's columns, with its rows counted from `first`."""
        cells = frame.set_axis(range(frame.shape[1]), axis=1)
        cells.index = pd.RangeIndex(first, first + len(frame))
        return cls(str(name), [clean(column) for column in frame.columns], cells, unit=unit)

    def __len__(self) -> int:
        return len(self.cells)

    def rows(self, selection: np.ndarray | slice) -> Table:
        return replace(self, cells=self.cells.iloc[selection])

    def where(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.cells.index[row]}"

    def about(self, bad: np.ndarray, column: int) -> str:
        """Name the first cell that `bad` marks."""
        row = int(bad.argmax())
        cell = self.cells[column].iloc[row]
        value = "an empty cell" if pd.isna(cell) or not clean(cell) else quoted(clean(cell))
        return f"{self.where(row)}: {value} in column {quoted(self.columns[column])}"

    def refuse(self, bad: np.ndarray, column: int, fault: str) -> None:
        """Raise for the first row that `bad` marks, if there is one."""
        if bad.any():
            raise ValueError(f"{self.about(bad, column)} {fault}")

    def says(self, *formats: str) -> bool:
        """Say whether the file begins as KONECT's of these formats do, as in `% bip`."""
        return any(re.match(rf"%\s*({'|'.join(formats)})\b", line) for line in self.comments)

    # Finding columns

    @property
    def has_names(self) -> bool:
        """Whether its header says more than pandas' default one, 0, 1, …."""
        return self.headed and any(name != str(i) for i, name in enumerate(self.columns))

    def is_unnamed(self, column: int) -> bool:
        return bool(_UNNAMED.fullmatch(self.columns[column]))

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.columns):
            places.setdefault(fold(name) or name, []).append(place)
        return places

    def named(self, *names: str) -> int | None:
        """Return the column with the first of these names that is there, in any letter case."""
        for name in names:
            places = self._places.get(fold(name) or name, [])
            places = [i for i in places if self.columns[i] == clean(name)] or places
            if len(places) > 1:
                raise ValueError(
                    f"{self.name}: columns {places[0] + 1} and {places[1] + 1} are both called "
                    f"{quoted(self.columns[places[0]])}: rename one"
                )
            if places:
                return places[0]
        return None

    def find(self, wanted: str, flag: str) -> int:
        """Return the column that the user means: by name or else by its position, from 1."""
        column = self.named(wanted)
        if column is not None:
            return column
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return int(wanted) - 1
        advice = f"its columns are {some(self.columns) or 'none'}"
        if not self.headed:
            advice = f"no header was found, so give a position from 1 to {len(self.columns)}"
        raise ValueError(f"{flag}: {self.name} has no column {quoted(wanted)}; {advice}")

    def find_all(self, words: Iterable[str], flag: str) -> list[int]:
        """Return the columns of a list that was split at commas. A name may hold commas too."""
        words, columns = list(words), []
        names = {tuple(map(fold, name.split(","))) for name in self.columns if "," in name}
        while words:
            lengths = range(len(words), 1, -1)
            length = next((n for n in lengths if tuple(map(fold, words[:n])) in names), 1)
            columns.append(self.find(",".join(words[:length]).strip(), flag))
            words = words[length:]
        return list(dict.fromkeys(columns))

    def flag_value(self, column: int) -> str:
        """Return what the user can write in a flag to name this column."""
        name = self.columns[column]
        return name if name and self.columns.count(name) == 1 else str(column + 1)

    # Reading cells

    def text(self, column: int) -> Text:
        return Text.of(self.cells[column])

    def sample(self, column: int, spell: Callable[[str], str] = str) -> list[str]:
        """Return the column's first cells that hold something."""
        cells = self.cells[column].iloc[:SAMPLE_ROWS].dropna().tolist()
        return [spell(cell) for cell in map(clean, cells) if cell]

    def has_words(self, column: int) -> bool:
        """Say whether most of the column's first cells are no numbers."""
        cells = self.sample(column)
        return 2 * sum(map(numerals.is_word, cells)) > len(cells)

    def ids(self, column: int) -> Text:
        ids = self.text(column)
        self._require_ids(ids, [column])
        return ids

    def id_pairs(self, source: int, target: int) -> Text:
        """Return the ids of two columns, with the codes [2, rows]."""
        first, second = self.cells[source], self.cells[target]
        if _is_arrow_text(first) and first.dtype == second.dtype:
            # As one column, so that an id which is in both is handled once.
            codes, values = Text.of(pd.concat([first, second], ignore_index=True))
            ids = Text(codes.reshape(2, len(self)), values)
        else:
            ids = Text.stacked(self.text(source), self.text(target))
        self._require_ids(ids, [source, target])
        return ids

    def _require_ids(self, ids: Text, columns: Sequence[int]) -> None:
        empty = ids.values == ""
        broken = np.array(["\n" in value for value in ids.values], bool)
        if not (empty.any() or broken.any()):
            return
        for column, codes in zip(columns, np.atleast_2d(ids.codes), strict=True):
            self.refuse(empty[codes], column, "is no id")
            self.refuse(broken[codes], column, "runs over a line end: is a quote left open?")

    def is_numeric(self, column: int) -> bool:
        """Say whether the file or the DataFrame gave the column a type of number."""
        return bool(pd.api.types.is_numeric_dtype(self.cells[column]))

    def numbers(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the column as float64, with NaN for no number, and mark the cells with words."""
        cells = self.cells[column] if self.is_numeric(column) else self._plain_numbers(column)
        if cells is not None:
            return cells.to_numpy(np.float64, na_value=np.nan), np.zeros(len(self), bool)
        if self.cells[column].dtype != object:
            return self._parsed(column)
        # A workbook or a DataFrame may hold numbers among its text.
        cells = self.cells[column]
        is_text = cells.map(lambda cell: not isinstance(cell, int | float)).to_numpy(bool)
        values = cells.mask(is_text).to_numpy(np.float64, copy=True)
        words = np.zeros(len(self), bool)
        values[is_text], words[is_text] = self.rows(is_text)._parsed(column)
        return values, words

    def _parsed(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        codes, values = self.text(column)
        marks = {self.decimal} if self.decimal else numerals.marks_shown(values) or self._marks
        if len(marks) != 1:
            # Semicolons come with decimal commas, so there even 1.234 is in doubt.
            unclear = [(self.semicolons or "," in v) and numerals.is_ambiguous(v) for v in values]
            if any(unclear):
                raise Ambiguous(
                    f"{self.about(np.array(unclear)[codes], column)} can be read in two ways",
                    {f"if a {mark} marks decimals": {"decimal": mark} for mark in numerals.SIGNS},
                )
        parsed = [numerals.parse(v, "comma" if marks == {"comma"} else "point") for v in values]
        words = np.array([number is None for number in parsed], bool)
        return np.array(parsed, np.float64)[codes], words[codes]

    def _plain_numbers(self, column: int) -> pd.Series | None:
        """Let Arrow parse a column of text that has only gaps and numbers without a doubt."""
        cells = self.cells[column]
        if not (isinstance(cells.dtype, pd.ArrowDtype) and pd.api.types.is_string_dtype(cells)):
            return None
        marks = {self.decimal} if self.decimal else self._marks
        points_are_in_doubt = "comma" in marks or (self.semicolons and not marks)
        if points_are_in_doubt and cells.str.contains(".", regex=False).any():
            return None
        if marks == {"comma"}:
            cells = cells.str.replace(",", ".")
        try:
            return cells.astype("float64[pyarrow]")
        except (ValueError, TypeError, NotImplementedError):
            return None

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the first rows show, in columns that hold no word."""
        top = self.cells.head(max(2, SAMPLE_CELLS // len(self.columns))).to_numpy(object).T
        columns = ({cell for cell in cells if isinstance(cell, str)} for cells in top)
        numeric = (cells for cells in columns if not any(map(numerals.is_word, cells)))
        return numerals.marks_shown(cell for cells in numeric for cell in cells)


def _is_arrow_text(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.name in _ARROW_TEXT


def _factorized(cells: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each cell's place among the distinct values, or −1 if it has none, and the values."""
    if cells.empty or not _is_arrow_text(cells):
        codes, distinct = cells.factorize()
        return codes.astype(np.int32), distinct.tolist()
    # pandas would copy the codes several times, and take the values out of Arrow one by one.
    import pyarrow as pa

    column = pa.table({"cells": pa.array(cells)})["cells"]
    if _are_plain_integers(column):  # numbers are told apart much faster than text
        column = column.cast(pa.int64())
    chunks = column.dictionary_encode().chunks
    codes = np.concatenate([chunk.indices.fill_null(-1).to_numpy() for chunk in chunks])
    distinct = chunks[-1].dictionary.cast(pa.large_string())  # the chunks share it
    return codes, distinct.to_numpy(zero_copy_only=False).tolist()


def _are_plain_integers(column: Any) -> bool:
    """Say whether Arrow's text would come back from int64 as it is written, unlike 007 or +7."""
    from pyarrow import compute

    if not compute.all(compute.ascii_is_decimal(column)).as_py():
        return False
    digits = compute.binary_length(column)
    padded = compute.and_(compute.starts_with(column, "0"), compute.greater(digits, 1))
    return compute.max(digits).as_py() <= _INT64_DIGITS and not compute.any(padded).as_py()
