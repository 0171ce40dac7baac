"""Where the table is in a text file: its separator, its first row, and whether that is a header.

The libraries' sniffers are not used for this. They take edges without a weight, above ones with,
for a title and drop them, and they cut `a;0,5;0,25` at the commas.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from suites.data.io.numerals import is_number, is_word
from suites.data.io.table import clean, fold

SPACES = " "
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", SPACES: "spaces"}
MOST_TITLE_ROWS = 30
# Says from a row's folded cells whether they are names that the reader knows.
Knows = Callable[[set[str]], bool]


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def separator(lines: Sequence[str], suffix: str) -> str:
    """Return the sign that most lines have outside quotes.

    A comma loses a tie, because it may be a decimal mark.
    """
    bare = re.sub(r'"[^"]*"', "x", "\n".join(lines)).split("\n")
    bare = [line for line in bare if line.strip()]
    counts = {sign: sum(sign in line for line in bare) for sign in SEPARATORS if sign != SPACES}
    best = max(counts, key=counts.__getitem__)
    if 3 * counts[best] <= len(bare):
        return SPACES
    if suffix in (".csv", ".tsv") or any(len(line.split()) < 2 for line in bare):
        return best
    if best == ",":
        only_marks = not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in bare)
        return SPACES if only_marks else best
    if best == "\t":
        # Hand-edited lists mix tabs and spaces, but between tabs a space is part of a cell.
        spaced = ["\t" in line for line in bare if " " in line.strip()]
        return SPACES if spaced and not any(spaced) else best
    return best


def terminator(lines: Sequence[str], suffix: str) -> str:
    """Return a sign that ends the rows and separates no cells, as `;` does in MATLAB, or ""."""
    lines = [line.strip() for line in lines if line.strip()]
    for end in ";,":
        ended = [line[:-1] for line in lines if line.endswith(end)]
        # A title, a header and the last row may lack it.
        if len(ended) >= max(len(lines) - 3, len(lines) / 2, 1):
            sign = separator(ended, suffix)
            split = all(len(line.split(None if sign == SPACES else sign)) > 1 for line in ended)
            if split and not any(end in line.removesuffix(end) for line in lines):
                return end
    return ""


def rows(lines: Iterable[str], sign: str) -> list[Row]:
    """Parse the lines, and return the rows that hold something."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=sign, skipinitialspace=True)
    parsed, previous_line = [], 0
    for cells in reader:
        parsed.append(Row(previous_line + 1, reader.line_num, [clean(cell) for cell in cells]))
        previous_line = reader.line_num
    return [row for row in parsed if row.filled]


def is_known(row: Row, knows: Knows) -> bool:
    return row.filled > 1 and knows({fold(cell) for cell in row.cells if cell})


def start(sample: Sequence[Row], knows: Knows) -> int:
    """Count the rows of a title: those above a known header, or lone words at the top."""
    top = sample[:MOST_TITLE_ROWS]
    if all(len(row.cells) == 1 for row in sample):  # a table of one column has only lone words
        return 0

    def after_gap(place: int) -> bool:
        return place < len(sample) and sample[place].first_line > sample[place - 1].last_line + 1

    for place, row in enumerate(top):
        narrower = all(above.filled < row.filled for above in top[:place])
        if is_known(row, knows) and (narrower or after_gap(place)):
            return place
    for place, row in enumerate(top):
        lone = row.filled == 1 and is_word(row.cells[0])
        if not (lone and (len(row.cells) == 1 or after_gap(place + 1))):
            return place
    return 0


def is_header(sample: Sequence[Row], knows: Knows) -> bool | None:
    """Say whether the first row names the columns, or return None if the rows don't tell."""
    first = sample[0].cells
    if is_known(sample[0], knows) or (len(first) > 2 and not first[0] and all(first[1:])):
        return True
    if len(first) == 1 and knows({fold(first[0])}):
        return True
    below = [{row.cells[i] for row in sample[1:] if i < len(row.cells)} for i in range(len(first))]
    words = [i for i, cell in enumerate(first) if is_word(cell)]
    # The two ends of an edge come from one set of ids.
    ends = set().union(*below[:2])
    if any(first[i] in (ends if i < 2 else below[i]) for i in words):
        return False
    over_numbers = any(
        any(map(is_number, below[i])) and not any(map(is_word, below[i])) for i in words
    )
    if not any(map(is_number, first)):
        return True if over_numbers else None
    like_pandas = len(sample) > 1 and first == [str(i) for i in range(len(first))]
    return None if over_numbers or like_pandas else False
