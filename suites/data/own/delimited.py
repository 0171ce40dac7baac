"""Tables in text files. pandas parses the cells; every row keeps its number in the file."""

from __future__ import annotations

import csv
import gzip
import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from suites.data.own import layout, limits, numerals
from suites.data.own.cells import Lines, parse
from suites.data.own.layout import SEPARATORS, SPACES, Knows, Row
from suites.data.own.table import UNCLEAR_MARK, Sheet, Table
from suites.data.own.wording import counted, listed, quoted
from suites.data.requests import Request

SAMPLE_LINES, SAMPLE_CHARACTERS = 1000, 500_000
ROWS_ARE = {"edges": "edges", "smiles": "graphs", "graph-labels": "graphs"}
# A sign directly before a word may begin an id, such as a hashtag: see `_without_comments`.
_COMMENT = r"[#%](?![^\W_])|//\s|```|sep=.$"
_NETWORKX = re.compile(r" \{(?:.*'weight': (?:np\.\w+\()?([^,})]+))?.*\}$", re.MULTILINE)


def suffix(path: Path) -> str:
    """The suffix that tells the format: `.csv` for `a.CSV` and for `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def name_of(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem


def read_text(path: Path, limit: str = "bytes of text") -> str:
    limits.check(path, path.stat().st_size, limit)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as stream:
            text = stream.read(limits.LIMITS[limit] + 1)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from error
    limits.check(path, len(text), limit)
    # pandas would end a cell there.
    if (at := text.find("\0")) >= 0:
        row = text.count("\n", 0, at) + 1
        raise ValueError(f"{path}, row {row}: a NUL character; save the file as plain UTF-8 text")
    return text


def blank(text: str, line: str) -> tuple[str, int]:
    """Empty each line whose start matches, which keeps the numbers of the others; count them."""
    pattern = rf"[ \t]*(?:{line}).*"
    # A pattern that starts with a line end is found several times faster than one with ^.
    text, count = re.subn(rf"\n{pattern}", "\n", text, flags=re.MULTILINE)
    first = re.match(pattern, text, re.MULTILINE)
    return (text[first.end() :], count + 1) if first else (text, count)


def open_sheet(path: Path, role: str, request: Request, knows: Knows, notes: list[str]) -> Sheet:
    """`role` is the table's name for --header. Only rows of edges may be shorter than others."""
    text, header = read_text(path), request.has_header(role)
    if role in ROWS_ARE:
        limits.check(path, text.count("\n") - SAMPLE_LINES, ROWS_ARE[role])
    original = _top(text)
    text, comments = blank(text, _COMMENT)
    if role == "edges" and re.search(r"^\S+ \S+ \{('.*)?\}$", "\n".join(_top(text)), re.MULTILINE):
        text = _NETWORKX.sub(r" \1", text)
        notes.append(f"{path.name}: of the attributes in braces, only 'weight' is read")
    if end := layout.terminator(_top(text), suffix(path)):
        text = re.sub(rf"{end}[ \t]*$", "", text, flags=re.MULTILINE)
        notes.append(f"{path.name}: dropped the {end!r} that ends each row")
    sign = layout.separator(_top(text), suffix(path))
    text, more = _without_comments(text, sign)
    if sign not in (SPACES, "\t") and "\t" in text:
        text, _ = blank(text, r"\t[ \t]*$")
    try:
        found = layout.rows(_top(text), sign)
        commented = _commented_header(original, found, sign, knows) if header is not False else []
    except csv.Error as error:
        raise ValueError(f"{path} is not a table ({error}): is a quote left open?") from error
    if not found:
        raise ValueError(f"{path} is empty")
    titles = 0 if commented else layout.start(found, knows)
    if titles:
        title = quoted(" ".join(filter(None, found[0].cells)))
        notes.append(f"{path.name}: skipped {counted(titles, 'row')} above the table, from {title}")
    if skipped := comments + more - len(commented):
        notes.append(f"{path.name}: skipped {counted(skipped, 'comment line')}")
    found = commented + found[titles:]
    headed = layout.is_header(found, knows) if header is None else header
    first = found[0]
    told = f"row {first.first_line} is the header" if headed else "no header"
    notes.append(f"{path.name}: separated by {SEPARATORS[sign]}; {told}")

    # A separator at the end of each row makes no column.
    named = found[:1] if headed else found
    width = max(max(i for i, cell in enumerate(row.cells) if cell) for row in named) + 1
    limits.check(path, width, "columns")
    columns = first.cells[:width] if headed else [str(i + 1) for i in range(width)]
    above = first.last_line if headed else first.first_line - 1
    start = 0
    for _ in range(above):
        start = text.find("\n", start) + 1 or len(text)
    doubt = (
        f"{path}, row {first.first_line}: can't tell whether {listed(first.cells)} is a header; "
        f"pass --header with the tables that have one (such as --header {role}), or --header none"
    )
    sample = found[1:] if headed else found
    lines = Lines(str(path), text, start, above, sign)
    reader = _Body(lines, columns, sample, request.decimal, role == "edges", notes)
    doubt = doubt if headed is None else ""
    return Sheet(str(path), columns, reader.read, bool(headed), doubt, reader.rows)


def _top(text: str) -> list[str]:
    """The first lines that hold something, with the empty ones between them."""
    end = 0
    for count, line in enumerate(re.finditer(r"\S.*", text), 1):
        end = line.end()
        if count == SAMPLE_LINES or (end > SAMPLE_CHARACTERS and count > layout.MOST_TITLE_ROWS):
            break
    return text[:end].split("\n")


def _without_comments(text: str, sign: str) -> tuple[str, int]:
    """`#word …` is a comment too, unless it is split as a row is and so begins with an id."""
    if "#" not in text and "%" not in text:
        return text, 0
    if sign != SPACES:
        return blank(text, rf"[#%](?![^\n]*{re.escape(sign)})")
    widths = [len(line.split()) for line in _top(text) if line.strip()]
    usual = max(reversed(widths), key=widths.count, default=1)
    return blank(text, rf"[#%](?!\S+(?:[ \t]+\S+){{{usual - 1}}}[ \t]*$)")


def _commented_header(lines: list[str], found: list[Row], sign: str, knows: Knows) -> list[Row]:
    """A header behind a comment sign, as NumPy and SNAP write it, just above the first row."""
    if not found or (line := found[0].first_line - 1) < 1 or layout.is_known(found[0], knows):
        return []
    return [
        Row(line, line, row.cells)
        for row in layout.rows([lines[line - 1].lstrip("#% \t")], sign)
        if len(row.cells) == len(found[0].cells) and layout.is_known(row, knows)
    ]


@dataclass
class _Body:
    lines: Lines
    columns: Sequence[str]
    sample: Sequence[Row]
    decimal: str | None
    ragged: bool
    notes: list[str]

    def rows(self, every: bool) -> dict[int, list[str]]:
        if not every:
            return {row.first_line: row.cells for row in self.sample}
        try:
            found = layout.rows(self.lines.text[self.lines.start :].split("\n"), self.lines.sign)
        except csv.Error as error:
            raise ValueError(f"{self.lines.name}: {error}: is a quote left open?") from error
        return {row.first_line + self.lines.skipped: row.cells for row in found}

    def read(self, text: Collection[int]) -> Table:
        width = len(self.columns)
        widest = max([width, *(len(row.cells) for row in self.sample)])
        mark = self.decimal or self._mark(text)
        lengths = {
            i: max(
                (len(cell.encode()) for row in self.sample for cell in row.cells[i : i + 1]),
                default=0,
            )
            for i in text
        }
        cells = parse(self.lines, widest, lengths, mark or "point", self.notes)
        if cells.empty:
            raise ValueError(f"{self.lines.name} has no rows below its header")
        if (over := cells.iloc[:, width:].notna().any(axis=1)).any():
            raise ValueError(
                f"{self.lines.name}, row {over.idxmax()}: more cells than the {width} columns "
                f"{listed(self.columns)}; name every column, and quote cells that hold "
                f"{SEPARATORS[self.lines.sign]}"
            )
        if not self.ragged and cells[width - 1].isna().any():
            self._refuse_short_rows()
        cells, semicolons = cells.iloc[:, :width], self.lines.sign == ";"
        table = Table(self.lines.name, self.columns, cells, mark, semicolons=semicolons)
        if len(text) > 1 and not self.columns[0].isdecimal():
            again = np.all([cells[i] == self.columns[i] for i in text], axis=0)
            table.refuse(again, min(text), "repeats the header: delete the row")
        # A sheet is read once, and its text is the largest thing in memory.
        self.lines = replace(self.lines, text="", start=0)
        return table

    def _mark(self, text: Collection[int]) -> str | None:
        """The decimal mark that the first rows show, if they do."""
        cells = [
            (row.first_line, i, cell)
            for row in self.sample
            for i, cell in enumerate(row.cells[: len(self.columns)])
            if i not in text and ("." in cell or "," in cell)
        ]
        shown = numerals.marks_shown(cell for _, _, cell in cells)
        if len(shown) == 1:
            return shown.pop()
        # Semicolons come with decimal commas, so there even 1.234 is in doubt.
        for line, i, cell in cells if self.lines.sign == ";" or shown else ():
            if numerals.is_ambiguous(cell):
                where, heading = f"{self.lines.name}, row {line}", quoted(self.columns[i])
                raise ValueError(f"{where}: {quoted(cell)} in column {heading} {UNCLEAR_MARK}")
        return None

    def _refuse_short_rows(self) -> None:
        """pandas pads a short row at its end, though any of its cells may be the lost one."""
        width = len(self.columns)
        if self.lines.sign == SPACES and width == 2:
            return
        for line, cells in self.rows(every=True).items():
            if len(cells) < width:
                raise ValueError(
                    f"{self.lines.name}, row {line}: "
                    f"{counted(len(cells), 'cell')}, where the table has {width} columns; "
                    "write NA for a missing value, and # before a comment"
                )
