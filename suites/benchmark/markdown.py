"""The tables, and the line about the machine, of every page of measurements.

Cells are Markdown already, and are not escaped. Nothing slow is imported here.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence


def row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(head: Sequence[str], rows: Iterable[Iterable[object]], text_columns: int = 1) -> str:
    """Return a table whose first `text_columns` are aligned left, and the others right.

    >>> print(table(["Model", "ms"], [["gcn", 1.5]]))
    | Model | ms |
    |---|--:|
    | gcn | 1.5 |
    """
    rules = ("---" if column < text_columns else "--:" for column in range(len(head)))
    return "\n".join([row(head), f"|{'|'.join(rules)}|", *map(row, rows)])


def padded_table(head: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> str:
    """Return a table with columns of even width, so that it reads in a terminal too.

    >>> print(padded_table(["Model", "ms"], [["gcn", "1.5"]], 1))
    | Model |  ms |
    | :---- | --: |
    | gcn   | 1.5 |
    """
    columns = []
    for number, (title, *cells) in enumerate(zip(head, *rows, strict=True)):
        width = max(3, *map(len, (title, *cells)))
        pad = str.ljust if number < text_columns else str.rjust
        columns.append([pad(title, width), pad(":", width, "-"), *(pad(c, width) for c in cells)])
    return "\n".join(map(row, zip(*columns, strict=True)))


def machine_line(environment: Mapping[str, object]) -> str:
    """Return the sentence that names the hardware and the packages of a measurement.

    >>> machine_line({"cpu": "AMD EPYC", "torch": "2.13"})
    'cpu AMD EPYC, torch 2.13.'
    """
    return ", ".join(f"{name} {value}" for name, value in environment.items()) + "."
