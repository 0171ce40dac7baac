"""Tables and figures as floats of LaTeX. Whatever a name holds, it stays text."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace

from suites.reporting.formats import escaped_rows, printable, reasons_and_notes
from suites.reporting.grid import Line, Table

PREAMBLE = (
    "% Needs \\usepackage{booktabs,graphicx}. Names in a script other than Latin need XeLaTeX or\n"
    "% LuaLaTeX, and a font that has them."
)
# In letters of small type: the width of one of two columns, and the most that a page is given.
COLUMN_LETTERS, PAGE_LETTERS = 56, 112
# A float has room for so many lines of a table, and a heading takes so many of them.
PAGE_LINES, HEADING_LINES = 44, 3
# The columns that wrap share this much of the text's width, in which so many letters fit.
WRAPPED_SHARE, WRAPPED_LETTERS = 0.72, 56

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


def escaped(text: str) -> str:
    r"""Escape whatever LaTeX would read as markup, or join into a dash.

    >>> print(escaped("<b> a_b & c, 5% --seeds"))
    \textless{}b\textgreater{} a\_b \& c, 5\% -{}-seeds
    """
    unjoined = re.split(r"(?<=-)(?=-)", printable(text))
    return "{}".join(part.translate(str.maketrans(LATEX)) for part in unjoined)


def table(table: Table, lead: str = "") -> str:
    """Lay a table out as one float, or as several if it is long. `lead` begins its caption."""
    notes = list(map(escaped, reasons_and_notes(table)))
    is_wide = _letters(table) > COLUMN_LETTERS or any(column.wraps for column in table.columns)
    floats = []
    for page, blocks in enumerate(_pages(table)):
        if page:
            caption = [rf"\caption{{{escaped(table.title)}, continued.}}"]
        elif table.label:
            text = " ".join([escaped(lead), *notes]).strip()
            caption = [rf"\caption{{{text}}}", rf"\label{{{table.label}}}"]
        else:
            caption = [rf"\caption{{{escaped(f'{table.title}. {lead}'.strip())}}}"]
        tabulars = "\n\\par\\medskip\n".join(map(_tabular, blocks))
        floats.append([*caption, r"\smallskip\footnotesize", tabulars])
    if not table.label:
        floats[-1] += [r"\par\smallskip\parbox{\linewidth}{", *notes, "}"]
    return "\n\n".join(_float("table", is_wide, lines) for lines in floats)


def figure(path: str, caption: str, label: str, is_wide: bool) -> str:
    """Return the float of a picture, which is scaled down only if it doesn't fit."""
    picture = _fitted(rf"\includegraphics{{{path}}}")
    lines = [picture, rf"\caption{{{escaped(caption)}}}", rf"\label{{{label}}}"]
    return _float("figure", is_wide, lines)


def _float(kind: str, is_wide: bool, lines: list[str]) -> str:
    """A wide float spans both columns of a page that has two."""
    name, places = (f"{kind}*", "tp") if is_wide else (kind, "htbp")
    return "\n".join([rf"\begin{{{name}}}[{places}]", r"\centering", *lines, rf"\end{{{name}}}"])


def _fitted(box: str) -> str:
    return r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%" + f"\n{box}}}"


def _letters(table: Table) -> int:
    """Estimate the width of the columns that don't wrap."""
    cells = escaped_rows(table, str, "%s")
    tops = [column.top for column in table.columns]
    return sum(
        2 + max(len(column.top) // tops.count(column.top), len(column.bottom), *map(len, texts))
        for column, *texts in zip(table.columns, *cells, strict=True)
        if not column.wraps
    )


def _groups(table: Table) -> list[list[int]]:
    """Return the positions of each run of columns that share the top line of their heading."""
    runs = itertools.groupby(enumerate(table.columns), lambda pair: pair[1].top)
    return [[position for position, _ in run] for _, run in runs]


def _folded(table: Table) -> list[Table]:
    """Share out the columns of a paper's table, if it would be scaled down too far to read."""
    if not table.label or _letters(table) <= PAGE_LETTERS:
        return [table]
    folds: list[list[int]] = []
    for group in _groups(table)[1:]:
        if folds and _letters(table.part(folds[-1] + group)) <= PAGE_LETTERS:
            folds[-1] += group
        else:
            folds.append(group)
    return list(map(table.part, folds))


def _height(table: Table, line: Line) -> int:
    cells = zip(table.columns, line.cells, strict=False)
    wrapped = [len(cell) for column, cell in cells if column.wraps]
    return max([1, *(math.ceil(length * len(wrapped) / WRAPPED_LETTERS) for length in wrapped)])


def _pages(table: Table) -> Iterator[list[Table]]:
    """Yield the blocks of each float. The first has less room, for its caption."""
    blocks: list[Table] = []
    room = PAGE_LINES - sum(map(len, table.notes)) // PAGE_LETTERS
    for fold in _folded(table):
        blocks.append(replace(fold, lines=[]))
        room -= HEADING_LINES
        for line in fold.lines:
            if room < _height(fold, line) and any(block.lines for block in blocks):
                yield [block for block in blocks if block.lines]
                blocks, room = [replace(fold, lines=[])], PAGE_LINES - HEADING_LINES
            blocks[-1].lines.append(line)
            room -= _height(fold, line)
    yield blocks


def _joined(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _heading(table: Table) -> list[str]:
    """Return a heading's lines. Neighbours with the same top line share it."""
    tops, rules = [], ""
    for group in _groups(table):
        top = escaped(table.columns[group[0]].top)
        tops.append(rf"\multicolumn{{{len(group)}}}{{c}}{{{top}}}" if len(group) > 1 else top)
        if len(group) > 1:
            rules += rf"\cmidrule(lr){{{group[0] + 1}-{group[-1] + 1}}}"
    bottoms = [escaped(column.bottom) for column in table.columns]
    return [_joined(tops) + rules, *([_joined(bottoms)] if any(bottoms) else [])]


def _tabular(table: Table) -> str:
    wrapping = [position for position, column in enumerate(table.columns) if column.wraps]
    wrapped = rf"p{{{WRAPPED_SHARE / max(len(wrapping), 1):.2f}\linewidth}}"
    alignments = [
        wrapped if column.wraps else "l" if column.text else "r" for column in table.columns
    ]
    rows = escaped_rows(table, escaped, r"\textbf{\boldmath %s}")
    for line, cells in zip(table.lines, rows, strict=True):
        cells[0] = rf"\quad {cells[0]}" if line.minor else cells[0]
        for position in wrapping:
            cells[position] = rf"\raggedright\let\\\tabularnewline {cells[position]}"
    lines = [
        rf"\begin{{tabular}}{{{''.join(alignments)}}}",
        r"\toprule",
        *_heading(table),
        r"\midrule",
        *map(_joined, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return _fitted("\n".join(lines))
