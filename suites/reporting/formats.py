"""Tables for the terminal, in Markdown and in LaTeX. Whatever a name holds, it stays text."""

from __future__ import annotations

import re
import textwrap

from suites.reporting.tables import CAPTURED, DETECTED, SHARED, Column, Line, Table

WIDTH = 118
GUTTER = "  "
PREAMBLE = r"% Needs \usepackage{booktabs,graphicx}."

LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # After a line's end, LaTeX would read these as its options.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    '"': "''", "±": r"$\pm$", "−": "$-$", "×": r"$\times$", "†": r"$\dagger$", "–": "--",
    "‡": r"$\ddagger$",
    "·": r"$\cdot$", "Θ": r"$\Theta$", "λ": r"$\lambda$", "α": r"$\alpha$", "σ": r"$\sigma$",
}  # fmt: skip


def printable(text: str) -> str:
    """On one line, and without the characters that steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(printable(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def terminal(table: Table, said: set[str]) -> str:
    """Notes that are in `said` are left out, and the others join it."""
    whole = [line for line in table.lines if not line.reason]
    names = max(len(line.cells[0]) for line in table.lines)
    widths, marked = {}, set()
    for n, column in enumerate(table.columns):
        if not column.text and any(_has_mark(line.cells[n]) for line in whole):
            marked.add(n)
        cells = [_hung(line.cells[n], n in marked) for line in whole]
        widths[n] = max(len(column.top), len(column.bottom), *map(len, cells), 0 if n else names)
    for n in sorted(widths, key=lambda n: -table.columns[n].spare):
        if table.columns[n].spare and len(GUTTER.join(" " * w for w in widths.values())) > WIDTH:
            del widths[n]

    def laid(cells: list[str]) -> str:
        return GUTTER.join(
            format(printable(cells[n]), f"{'<' if table.columns[n].text else '>'}{width}")
            for n, width in widths.items()
        ).rstrip()

    text = [printable(table.title), ""]
    text += [laid([c.top for c in table.columns]), laid([c.bottom for c in table.columns])]
    text.append(GUTTER.join("-" * width for width in widths.values()))
    for line in table.lines:
        if line.reason:
            name = line.cells[0].ljust(widths[0]) + GUTTER
            hang = " " * min(len(name), WIDTH // 2)
            text.append(wrapped(f"{name}{line.cells[1]}: {line.reason}", hang))
        else:
            text.append(laid([_hung(cell, n in marked) for n, cell in enumerate(line.cells)]))
    shown = [None, *(table.columns[n] for n in widths)]
    notes = [note for note in table.notes if note not in said and table.explains.get(note) in shown]
    said.update(notes)
    return "\n".join([*text, *([""] if notes else []), *(wrapped(one, GUTTER) for one in notes)])


def _has_mark(cell: str) -> bool:
    return cell.endswith((DETECTED, SHARED, CAPTURED))


def _hung(cell: str, marked: bool) -> str:
    """In a column with marks, the digits line up and the marks hang to their right."""
    return f"{cell} " if marked and not _has_mark(cell) else cell


def _squared(table: Table) -> tuple[list[list[str]], list[str]]:
    """Full rows of cells, and the notes with the reasons first: a long reason won't fit a cell."""
    rows = [line.cells + [""] * (len(table.columns) - len(line.cells)) for line in table.lines]
    return rows, [*(_reason(line) for line in table.lines if line.reason), *table.notes]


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
    rows, notes = _squared(table)
    grid = [[column.heading for column in table.columns], *rows]
    lines = [f"| {' | '.join(map(in_markdown, row))} |" for row in grid]
    lines.insert(1, f"|{'|'.join(':--' if c.text else '--:' for c in table.columns)}|")
    parts = [f"{'#' * level} {in_markdown(table.title)}", in_markdown(lead), "\n".join(lines)]
    parts.append("\n".join(f"- {in_markdown(note)}" for note in notes))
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
    rows, notes = _squared(table)

    def laid(cells: list[str]) -> str:
        return " & ".join(map(in_latex, cells)) + r" \\"

    def aligned(column: Column) -> str:
        return "l" if column.text else "r"

    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{in_latex(f'{table.title}. {lead}'.strip())}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(map(aligned, table.columns))}}}",
            r"\toprule",
            laid([column.top for column in table.columns]),
            laid([column.bottom for column in table.columns]),
            r"\midrule",
            *map(laid, rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\par\smallskip\parbox{\linewidth}{\footnotesize",
            *map(in_latex, notes),
            "}",
            r"\end{table}",
        ]
    )
