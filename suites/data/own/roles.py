"""Which column of a table of vertices or samples is the id, the label, the split or a feature."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from suites.data.dataset import Split, strata
from suites.data.own import label_columns, labels, lists
from suites.data.own.layout import Knows
from suites.data.own.table import Sheet, Table, fold, whole
from suites.data.own.targets import Found
from suites.data.own.wording import listed, quoted
from suites.data.requests import Request

IDS = {
    "nodes": ("id", "nodeid", "node", "vertexid", "vertex", "name"),
    "signals": ("id", "sampleid", "sample"),
    "smiles": ("id", "molid", "moleculeid", "compoundid", "name"),
    "graph-labels": ("graphid", "graph", "id", "name"),
    "graph": (),
}
LABELS = ("label", "labels", "class")
TOTALS = ("total", "totals", "grandtotal", "sum")


def knows(request: Request, role: str, *more: str) -> Knows:
    label = request.label or ""
    asked = (label, *label.split(","), request.id, request.graph_id, *request.ignore)
    names = {fold(name) for name in asked if name and not fold(name).isdecimal()}
    names.update(IDS[role], LABELS, more)
    return lambda cells: not names.isdisjoint(cells)


@dataclass(frozen=True)
class Roles:
    table: Table
    id: int | None
    label: list[int]
    split: list[int]
    features: list[int]

    def targets(self, request: Request, notes: list[str]) -> tuple[Found, tuple[Split, ...]]:
        """What is to be predicted, and the stored splits."""
        table = self.table
        if not self.label:
            return Found(*labels.unlabelled(len(table), notes)), ()
        found = label_columns.read(table, self.label, request, notes)
        if not found.classes:
            raise ValueError(f"{table.name} holds no label")
        if not self.split:
            return found, ()
        notes.append(f"the split is from {listed(table.columns[i] for i in self.split)}")
        masks = labels.masks_of(table, self.split)
        return found, labels.stored(masks, strata(found.labels), table.name, notes)

    def inputs(self, request: Request, notes: list[str]) -> tuple[Table, list[int]]:
        """The columns of features, with those that hold vectors spread out."""
        return lists.spread(self.table, self.features, request, notes)

    def refuse_totals(self) -> None:
        """A spreadsheet's last row would pass for one more vertex or sample."""
        cells = self.table.cells
        for column, cell in enumerate(cells.iloc[-1]):
            if fold(str(cell)) in TOTALS and (cells[column] == cell).sum() == 1:
                raise ValueError(f"{self.table.where(-1)}: this is a row of totals; delete it")


def assign(
    sheet: Sheet,
    request: Request,
    role: str,
    notes: list[str],
    *,
    apart: Sequence[int] = (),
    labelled: bool = True,
    in_edges: Collection[str] = (),
) -> Roles:
    """Read the sheet. `role` is a key of IDS; the ids of a "graph" are not in a column.

    The columns `apart` are read as text and given no role. `in_edges` are ids that must be there.
    """
    ignored = [sheet.find(name, "--ignore") for name in request.ignore]
    label = _label(sheet, request, role, [*ignored, *apart]) if labelled else []
    if request.id:
        id_: int | None = sheet.find(request.id, "--id")
    else:
        id_ = _id(sheet, role, [*ignored, *label], apart, in_edges)
    for column in (i for i in label if i in (id_, *ignored, *apart)):
        also = "the id" if column == id_ else "in --ignore" if column in ignored else "taken"
        raise ValueError(
            f"--label: column {quoted(sheet.columns[column])} of {sheet.name} is also "
            f"{also}; positions count from 1, and --id names the column of ids"
        )
    taken = {id_, *label, *ignored, *apart}
    rest = [i for i in range(len(sheet.columns) - sheet.restored) if i not in taken]
    unnamed = [i for i in rest if sheet.is_unnamed(i)]
    free = [i for i in rest if not sheet.is_unnamed(i)]
    split = labels.split_columns(sheet.columns, free)
    table = sheet.read([i for i in (*taken, *unnamed) if i is not None])
    if id_ is not None:
        source = "pandas' index" if id_ == sheet.index else "column"
        notes.append(f"ids are from {source} {quoted(sheet.columns[id_])}")
    if label:
        notes.append(f"labels are from column {listed(sheet.columns[i] for i in label)}")
    if ignored:
        notes.append(f"left out by --ignore: {listed(sheet.columns[i] for i in ignored)}")
    if unnamed:
        notes.append(f"left out for having no name: column {listed(i + 1 for i in unnamed)}")
    return Roles(table, id_, label, split, [i for i in free if i not in split])


def could_be_ids(table: Table, column: int, in_edges: Collection[str]) -> bool:
    values = table.text(column).values
    return len(values) == len(table) and set(map(whole, values)).issuperset(map(whole, in_edges))


def _label(sheet: Sheet, request: Request, role: str, taken: list[int]) -> list[int]:
    pair = role not in ("signals", "graph") and len(sheet.columns) == 2 and not sheet.headed
    if request.label and not (pair and fold(request.label) in LABELS):
        return sheet.find_all(request.label, "--label")
    column = 1 if pair else sheet.usual(LABELS)
    return [] if column is None or column in taken else [column]


def _id(
    sheet: Sheet, role: str, taken: list[int], apart: Sequence[int], in_edges: Collection[str]
) -> int | None:
    usual = (sheet.usual([name]) for name in IDS[role])
    named = [i for i in usual if i is not None and i not in (*taken, *apart)]
    if role not in ("nodes", "graph-labels"):
        return next(iter(named), None)
    # Any other column of names may be a feature, so the first column is the only guess.
    first = next((i for i in range(len(sheet.columns)) if i not in apart), 0)
    if (index := sheet.index) is None or index in taken:
        return [*named, first][0]
    stored = next((i for i in named if not (sheet.restored and i == index)), first)
    if stored in taken or (apart and index in named):
        return index
    # Row numbers would fit by chance, and so hide a wrong id.
    by_chance = sheet.restored and sheet.is_unnamed(index)
    table = sheet.read(())
    better = not could_be_ids(table, stored, in_edges) and could_be_ids(table, index, in_edges)
    return index if better and not by_chance else stored
