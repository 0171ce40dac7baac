"""Which column of a table of vertices or samples is the id, the label, the split or a feature."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from suites.data.dataset import Split
from suites.data.own import labels
from suites.data.own.layout import Knows
from suites.data.own.table import Sheet, Table, fold
from suites.data.own.wording import listed, quoted
from suites.data.requests import Request

IDS = {
    "nodes": ("id", "nodeid", "node", "vertexid", "vertex", "name"),
    "signals": ("id", "sampleid", "sample"),
    "graph": (),
}
LABELS = ("label", "labels", "class")
TOTALS = ("total", "totals", "grandtotal", "sum")


def knows(request: Request, role: str) -> Knows:
    asked = (request.label, request.id, *request.ignore)
    names = {fold(name) for name in asked if name and not name.isdecimal()}
    names.update(IDS[role], LABELS)
    return lambda cells: not names.isdisjoint(cells)


@dataclass(frozen=True)
class Roles:
    table: Table
    id: int | None
    label: int | None
    split: list[int]
    features: list[int]

    def targets(self, notes: list[str]) -> tuple[np.ndarray, tuple[str, ...], tuple[Split, ...]]:
        """The labels, the classes and the stored splits."""
        table = self.table
        if self.label is None:
            return *labels.unlabelled(len(table), notes), ()
        holder = f"column {quoted(table.columns[self.label])} of {table.name}"
        numbers, classes = labels.encode(table.text(self.label), holder, notes)
        if not classes:
            raise ValueError(f"{holder} holds no label")
        if not self.split:
            return numbers, classes, ()
        notes.append(f"the split is from {listed(table.columns[i] for i in self.split)}")
        masks = labels.masks_of(table, self.split)
        return numbers, classes, labels.stored(masks, numbers, table.name, notes)

    def refuse_totals(self) -> None:
        """A spreadsheet's last row would pass for one more vertex or sample."""
        cells = self.table.cells
        for column, cell in enumerate(cells.iloc[-1]):
            if fold(str(cell)) in TOTALS and (cells[column] == cell).sum() == 1:
                raise ValueError(f"{self.table.where(-1)}: this is a row of totals; delete it")


def assign(sheet: Sheet, request: Request, role: str, notes: list[str]) -> Roles:
    """Read the sheet. `role` is "nodes", "signals" or "graph", whose ids are not in a column."""
    width = len(sheet.columns)
    ignored = [sheet.find(name, "--ignore") for name in request.ignore]
    pair = role == "nodes" and width == 2 and not sheet.headed
    label: int | None
    if request.label and not (pair and fold(request.label) in LABELS):
        label = sheet.find(request.label, "--label")
    else:
        label = 1 if pair else sheet.usual(LABELS)
        label = None if label in ignored else label
    id_ = sheet.find(request.id, "--id") if request.id else _id(sheet, role, [*ignored, label])
    if label is not None and label in (id_, *ignored):
        raise ValueError(
            f"--label: column {quoted(sheet.columns[label])} of {sheet.name} is also "
            f"{'the id' if label == id_ else 'in --ignore'}; positions count from 1, "
            "and --id names the column of ids"
        )
    taken = {id_, label, *ignored}
    unnamed = [i for i in range(width) if i not in taken and sheet.is_unnamed(i)]
    free = [i for i in range(width) if i not in taken and not sheet.is_unnamed(i)]
    split = labels.split_columns(sheet.columns, free)
    table = sheet.read([i for i in (*taken, *unnamed) if i is not None])
    for what, column in (("ids", id_), ("labels", label)):
        if column is not None:
            notes.append(f"{what} are from column {quoted(sheet.columns[column])}")
    if ignored:
        notes.append(f"left out by --ignore: {listed(sheet.columns[i] for i in ignored)}")
    if unnamed:
        notes.append(f"left out for having no name: column {listed(i + 1 for i in unnamed)}")
    return Roles(table, id_, label, split, [i for i in free if i not in split])


def _id(sheet: Sheet, role: str, taken: list[int | None]) -> int | None:
    usual = (sheet.usual([name]) for name in IDS[role])
    named = next((i for i in usual if i is not None and i not in taken), None)
    if named is not None or role != "nodes":
        return named
    # Any other column of names may be a feature, so the first column is the only guess.
    return 0
