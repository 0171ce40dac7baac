"""Tables for the terminal and in Markdown. Whatever a name holds, it stays text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable

from suites.reporting.grid import CAPTURED, DETECTED, SHARED, Line, Table

WIDTH = 120
GUTTER = "  "


def printable(text: str) -> str:
    """Return the text on one line, and without the characters that steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(printable(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def terminal(table: Table, notes_shown: set[str]) -> str:
    """Lay a table out for the terminal, in several blocks if it is too wide for one.

    Notes that are in `notes_shown` are left out, and the others are added to it.
    """
    blocks = [table]
    if not _fits(table):
        blocks = [block for half in table.halves() for block in _folded(half)]
    notes = [note for note in table.notes if note not in notes_shown]
    notes_shown.update(notes)
    below = "\n".join(wrapped(note, GUTTER) for note in notes)
    return "\n\n".join(filter(None, [printable(table.title), *map(_aligned, blocks), below]))


def _terminal_cells(table: Table) -> list[list[str]]:
    """Return the two lines of the heading, and then the lines that have numbers."""
    lines = [line for line in table.lines if not line.reason]
    has_marks = [
        not column.text and any(_has_mark(line.cells[n]) for line in lines)
        for n, column in enumerate(table.columns)
    ]
    return [
        [column.top for column in table.columns],
        [column.bottom for column in table.columns],
        *(
            [_name(line), *map(_with_room_for_mark, line.cells[1:], has_marks[1:])]
            for line in lines
        ),
    ]


def _name(line: Line) -> str:
    return GUTTER + line.cells[0] if line.minor else line.cells[0]


def _has_mark(cell: str) -> bool:
    return cell.endswith((DETECTED, SHARED, CAPTURED))


def _with_room_for_mark(cell: str, column_has_marks: bool) -> str:
    """Pad a cell so that a column's digits line up, and its marks hang to their right."""
    return f"{cell} " if column_has_marks and not _has_mark(cell) else cell


def _widths(table: Table) -> list[int]:
    widths = [max(map(len, column)) for column in zip(*_terminal_cells(table), strict=True)]
    widths[0] = max([widths[0], *(len(_name(line)) for line in table.lines)])
    return widths


def _fits(table: Table) -> bool:
    return sum(_widths(table)) + len(GUTTER) * (len(table.columns) - 1) <= WIDTH


def _folded(table: Table) -> list[Table]:
    """Share the columns out among tables that fit. Each repeats the names."""
    groups: list[list[int]] = []
    for n in range(1, len(table.columns)):
        if groups and _fits(table.part([*groups[-1], n])):
            groups[-1].append(n)
        else:
            groups.append([n])
    return list(map(table.part, groups)) or [table]


def _aligned(table: Table) -> str:
    """Return the heading and the lines, with text to the left and numbers to the right."""
    widths, rows = _widths(table), iter(_terminal_cells(table))

    def joined(cells: list[str]) -> str:
        return GUTTER.join(
            printable(cell).ljust(width) if column.text else printable(cell).rjust(width)
            for cell, column, width in zip(cells, table.columns, widths, strict=True)
        ).rstrip()

    heading = filter(None, [joined(next(rows)), joined(next(rows))])
    text = [*heading, GUTTER.join("-" * width for width in widths)]
    for line in table.lines:
        if line.reason:
            name = line.cells[0].ljust(widths[0]) + GUTTER
            indent = " " * min(len(name), WIDTH // 2)
            text.append(wrapped(f"{name}{line.cells[1]}: {line.reason}", indent))
        else:
            text.append(joined(next(rows)))
    return "\n".join(text)


def escaped_rows(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """Return a cell for each line and column. `bold` has %s in the place of a bold cell's text."""
    rows = []
    for line in table.lines:
        cells = [escape(cell) for cell in line.cells]
        for n in line.bold:
            cells[n] = bold % cells[n]
        rows.append(cells + [""] * (len(table.columns) - len(cells)))
    return rows


def reasons_and_notes(table: Table) -> list[str]:
    """Return the lines' reasons, which may be too long for a cell, and then the table's notes."""
    reasons = [
        f"{line.cells[0]}, {line.cells[1]}: {line.reason.removesuffix('.')}."
        for line in table.lines
        if line.reason
    ]
    return reasons + table.notes


def in_markdown(text: str) -> str:
    r"""Escape whatever Markdown would read as markup.

    >>> print(in_markdown("<b> a_b & c | $x$"))
    \<b\> a\_b \& c \| \$x\$
    """
    text = re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", printable(text).strip())
    return re.sub(r"^(\d+(?=[.)] )|(?=[-+] |-{3}))", r"\1\\", text)


def markdown(table: Table, level: int, lead: str = "") -> str:
    """Lay a table out under a heading of this level, and after the sentences of `lead`."""
    headings = [in_markdown(column.heading) for column in table.columns]
    rows = [headings, *escaped_rows(table, in_markdown, "**%s**")]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    alignments = [":--" if column.text else "--:" for column in table.columns]
    lines.insert(1, f"|{'|'.join(alignments)}|")
    notes = "\n".join(f"- {in_markdown(note)}" for note in reasons_and_notes(table))
    title = f"{'#' * level} {in_markdown(table.title)}"
    return "\n\n".join(filter(None, [title, in_markdown(lead), "\n".join(lines), notes]))
