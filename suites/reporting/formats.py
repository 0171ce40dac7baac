"""Tables for the terminal, in Markdown and in LaTeX. Whatever a name holds, it stays text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable

from suites.reporting.tables import CAPTURED, DETECTED, SHARED, Column, Line, Table

WIDTH = 120
GUTTER = "  "
# More lines than these need smaller type to fit on a page with their caption.
LONG = 30
PREAMBLE = r"% Needs \usepackage{booktabs,graphicx}."

LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # After a line's end, LaTeX would read these as its options.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    '"': "''", "±": r"$\pm$", "−": "$-$", "×": r"$\times$", "†": r"$\dagger$", "–": "--",
    "‡": r"$\ddagger$", "≥": r"$\geq$",
    "·": r"$\cdot$", "Θ": r"$\Theta$", "λ": r"$\lambda$", "α": r"$\alpha$", "σ": r"$\sigma$",
}  # fmt: skip


def printable(text: str) -> str:
    """On one line, and without the characters that steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(printable(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def terminal(table: Table, said: set[str]) -> str:
    """One that is too wide is folded. Notes that are in `said` are left out; the others join it."""
    blocks = (
        [table] if _fits(table) else [part for half in table.halves() for part in _folded(half)]
    )
    notes = [note for note in table.notes if note not in said]
    said.update(notes)
    parts = [
        printable(table.title),
        *map(_grid, blocks),
        "\n".join(wrapped(n, GUTTER) for n in notes),
    ]
    return "\n\n".join(filter(None, parts))


def _cells(table: Table) -> list[list[str]]:
    """The two lines of the heading, and then those that have numbers."""
    whole = [line for line in table.lines if not line.reason]
    marked = [
        not column.text and any(_has_mark(line.cells[n]) for line in whole)
        for n, column in enumerate(table.columns)
    ]
    rows = [[_name(line), *map(_hung, line.cells[1:], marked[1:])] for line in whole]
    return [[c.top for c in table.columns], [c.bottom for c in table.columns], *rows]


def _name(line: Line) -> str:
    return GUTTER * line.minor + line.cells[0]


def _widths(table: Table) -> list[int]:
    first, *others = (max(map(len, column)) for column in zip(*_cells(table), strict=True))
    return [max([first, *(len(_name(line)) for line in table.lines)]), *others]


def _fits(table: Table) -> bool:
    return sum(widths := _widths(table)) + len(GUTTER) * (len(widths) - 1) <= WIDTH


def _folded(table: Table) -> list[Table]:
    groups: list[list[int]] = []
    for n in range(1, len(table.columns)):
        if groups and _fits(table.part([*groups[-1], n])):
            groups[-1].append(n)
        else:
            groups.append([n])
    return list(map(table.part, groups)) or [table]


def _grid(table: Table) -> str:
    widths, rows = _widths(table), iter(_cells(table))

    def laid(cells: list[str]) -> str:
        return GUTTER.join(
            format(printable(cell), f"{'<' if column.text else '>'}{width}")
            for cell, column, width in zip(cells, table.columns, widths, strict=True)
        ).rstrip()

    heading = filter(None, [laid(next(rows)), laid(next(rows))])
    text = [*heading, GUTTER.join("-" * width for width in widths)]
    for line in table.lines:
        name = line.cells[0].ljust(widths[0]) + GUTTER
        if line.reason:
            hang = " " * min(len(name), WIDTH // 2)
            text.append(wrapped(f"{name}{line.cells[1]}: {line.reason}", hang))
        else:
            text.append(laid(next(rows)))
    return "\n".join(text)


def _has_mark(cell: str) -> bool:
    return cell.endswith((DETECTED, SHARED, CAPTURED))


def _hung(cell: str, marked: bool) -> str:
    """In a column with marks, the digits line up and the marks hang to their right."""
    return f"{cell} " if marked and not _has_mark(cell) else cell


def _squared(
    table: Table, spell: Callable[[str], str], bold: str
) -> tuple[list[list[str]], list[str]]:
    """Full rows of cells, and the notes with the reasons first: a long reason won't fit a cell."""
    rows = [
        [bold % spell(cell) if n in line.bold else spell(cell) for n, cell in enumerate(line.cells)]
        + [""] * (len(table.columns) - len(line.cells))
        for line in table.lines
    ]
    notes = [*(_reason(line) for line in table.lines if line.reason), *table.notes]
    return rows, list(map(spell, notes))


def _reason(line: Line) -> str:
    return f"{line.cells[0]}, {line.cells[1]}: {line.reason.removesuffix('.')}."


def in_markdown(text: str) -> str:
    r"""
    >>> print(in_markdown("<b> a_b & c | $x$"))
    \<b\> a\_b \& c \| \$x\$
    """
    text = re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", printable(text).strip())
    return re.sub(r"^(\d+(?=[.)] )|(?=[-+] |-{3}))", r"\1\\", text)


def markdown(table: Table, level: int, lead: str = "") -> str:
    rows, notes = _squared(table, in_markdown, "**%s**")
    grid = [[in_markdown(column.heading) for column in table.columns], *rows]
    lines = [f"| {' | '.join(row)} |" for row in grid]
    lines.insert(1, f"|{'|'.join(':--' if c.text else '--:' for c in table.columns)}|")
    parts = [f"{'#' * level} {in_markdown(table.title)}", in_markdown(lead), "\n".join(lines)]
    parts.append("\n".join(f"- {note}" for note in notes))
    return "\n\n".join(filter(None, parts))


def in_latex(text: str) -> str:
    r"""
    >>> print(in_latex("<b> a_b & c, 5% --seeds"))
    \textless{}b\textgreater{} a\_b \& c, 5\% -{}-seeds
    """
    unjoined = re.split(r"(?<=-)(?=-)", printable(text))
    return "{}".join(part.translate(str.maketrans(LATEX)) for part in unjoined)


def latex(table: Table, lead: str = "") -> str:
    """It needs booktabs and graphicx. A table that is wider than the text is scaled to fit."""
    rows, notes = _squared(table, in_latex, r"\textbf{\boldmath %s}")
    caption, below = in_latex(f"{table.title}. {lead}".strip()), []
    if table.label:
        caption = " ".join([in_latex(lead), *notes]).strip()
    else:
        below = [r"\par\smallskip\parbox{\linewidth}{\footnotesize", *notes, "}"]

    def laid(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    def aligned(column: Column) -> str:
        return "l" if column.text else "r"

    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{caption}}}",
            *[rf"\label{{{table.label}}}"] * bool(table.label),
            r"\smallskip",
            *[r"\footnotesize"] * (len(rows) > LONG),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(map(aligned, table.columns))}}}",
            r"\toprule",
            laid([in_latex(column.top) for column in table.columns]),
            laid([in_latex(column.bottom) for column in table.columns]),
            r"\midrule",
            *map(laid, rows),
            r"\bottomrule",
            r"\end{tabular}}",
            *below,
            r"\end{table}",
        ]
    )
