"""Which column of a table of vertices or samples is the id, the label, the split or a feature."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from suites.core.messages import quoted, some
from suites.data.dataset import Split
from suites.data.io import features, labels, lists, numerals, splits
from suites.data.io.features import Columns
from suites.data.io.headings import IDS, LABELS
from suites.data.io.labels import Labels
from suites.data.io.numerals import whole
from suites.data.io.reading import Reading, only_name
from suites.data.io.table import Table, fold
from suites.data.schema import Schema

TOTALS = ("total", "totals", "grandtotal", "sum")
# A column in which this share of the words is distinct holds names.
NAMES = 0.9


@dataclass(frozen=True)
class Roles:
    """A table, with the places of the columns that have each role."""

    table: Table
    id: int | None
    label: list[int]
    split: list[int]
    features: list[int]

    def labels(self, reading: Reading) -> tuple[Labels, tuple[Split, ...]]:
        """Return what is to be predicted, and the splits that come with it."""
        table = self.table
        if not (self.label and reading.wants_labels):
            return labels.unlabelled(len(table), reading), ()
        names = [table.columns[i] for i in self.label]
        reading.note("label_column", f"labels are from column {some(names)}", only_name(names))
        masks = splits.of_columns(table, self.split, reading) if self.split else None
        targets = labels.read(table, self.label, reading, splits.training_rows(masks))
        return targets, splits.stored(masks, targets.labels, table.name, reading)

    def inputs(self, reading: Reading, words: bool = True) -> tuple[Columns, list[Any]]:
        """Return the description of each column of features, and its block of values."""
        table, schema = self.table, reading.schema
        if schema is None:
            # A network that was trained on arrays knows no names, and takes numbers in order.
            columns = features.learn(table, self.features, reading, words and not reading.fitted)
        else:
            table = _named_by_position(table, schema)
            columns = features.matched(table, schema.columns)
        if reading.fitted:
            reading.cautions |= features.unseen_words(table, columns)
        return columns, features.encode(table, columns, reading)

    def schema(self, columns: Columns) -> Schema:
        return Schema(
            list(columns.values()),
            headed=self.table.headed,
            width=len(self.table.columns),
            label_positions=[*self.label, *self.split],
            split_names=[self.table.columns[column] for column in self.split],
        )

    def refuse_totals(self) -> None:
        """Refuse a spreadsheet's last row of totals, which would pass for a vertex or a sample."""
        cells = self.table.cells
        for column, cell in enumerate(cells.iloc[-1]):
            if fold(str(cell)) in TOTALS and (cells[column] == cell).sum() == 1:
                raise ValueError(f"{self.table.where(-1)}: this is a row of totals; delete it")


def assign(
    table: Table,
    role: str,
    reading: Reading,
    *,
    apart: Sequence[int] = (),
    labelled: bool = True,
    edge_ids: Collection[str] = (),
    edge_headings: Collection[str] = (),
) -> Roles:
    """Give each column of a table its role.

    `role` is a key of `IDS`, or "graph" for the attributes of vertices, which have no id column.

    The columns `apart` get no role. `edge_ids` must be among the ids. --ignore and --allow may also
    name the `edge_headings`, which are another table's.
    """
    request = reading.request
    ignored = _asked(table, request.ignore, "--ignore", reading, edge_headings)
    _asked(table, request.allow, "--allow", reading, edge_headings)
    label = _label_columns(table, role, reading, [*ignored, *apart]) if labelled else []
    asked_id = _asked(table, [request.id] if request.id else [], "--id", reading, ())
    id_ = (
        asked_id[0]
        if asked_id
        else _id_column(table, role, [*ignored, *label, *apart], apart, edge_ids)
    )
    if label and not request.label and _holds_names(table, label[0], id_):
        reading.note(
            "names_are_no_labels",
            f"column {quoted(table.columns[label[0]])} holds names, and is no label",
            table.columns[label[0]],
        )
        ignored, names = [*ignored, *label], label[0]
        label = _label_columns(table, role, reading, [*ignored, *apart])
        id_ = names if id_ is None and role != "graph" else id_
    if twice := [column for column in label if column in (id_, *ignored, *apart)]:
        column = twice[0]
        if column == id_:
            also = "the id"
        elif column in ignored:
            also = "in --ignore"
        else:
            also = "taken"
        raise ValueError(
            f"--label: column {quoted(table.columns[column])} of {table.name} is also {also}; "
            "positions count from 1, and --id names the column of ids"
        )
    taken = {id_, table.index, *label, *ignored, *apart}
    rest = [i for i in range(len(table.columns)) if i not in taken]
    free = [i for i in rest if not table.is_unnamed(i)]
    split = splits.find(table, free, reading)
    if request.split and labelled and reading.wants_labels:
        free, split = [i for i in free if i not in split], [table.find(request.split, "--split")]
    if id_ is not None:
        reading.note(
            "id_column",
            f"ids are from column {quoted(table.columns[id_] or id_ + 1)}",
            table.flag_value(id_),
        )
    if unnamed := [i + 1 for i in rest if i not in free + split]:
        reading.note(
            "column_left_out",
            f"left out column {some(unnamed)}, which has no name or is another split",
            only_name(unnamed),
        )
    return Roles(table, id_, label, split, [i for i in free if i not in split])


def covers(table: Table, column: int, ids: Collection[str]) -> bool:
    """Say whether the column never repeats, and has all of these ids."""
    values = table.text(column).values
    if len(values) != len(table):
        return False
    return set(values).issuperset(ids) or set(map(whole, values)).issuperset(map(whole, ids))


def _asked(
    table: Table, names: Sequence[str], flag: str, reading: Reading, elsewhere: Collection[str]
) -> list[int]:
    """Return the columns of a flag. New data need not have all that the training table had."""
    others = set(map(fold, elsewhere))
    if reading.fitted:
        others = {fold(name) for name in names}
    here = [name for name in names if table.named(name) is not None or fold(name) not in others]
    return table.find_all(here, flag)


def _label_columns(table: Table, role: str, reading: Reading, taken: list[int]) -> list[int]:
    asked = reading.request.label
    is_pair = role in ("nodes", "smiles", "graph-labels") and len(table.columns) == 2
    is_pair = is_pair and not table.has_names
    if reading.fitted:
        return _asked(table, (asked or "label").split(","), "", reading, ()) if table.headed else []
    if asked and not (is_pair and fold(asked) in LABELS):
        return table.find_all(asked.split(","), "--label")
    usual = [1] if is_pair else [table.named(name) for name in LABELS]
    return [column for column in usual if column is not None and column not in taken][:1]


def _holds_names(table: Table, column: int, id_: int | None) -> bool:
    """Say whether a column that would be the label holds names.

    Graph editors keep a vertex's name in `label`, and a .smi file a molecule's beside it.
    """
    text = table.text(column)
    if len(table) < 3 or len(text.values) <= NAMES * len(table):
        return False
    if id_ is not None and np.array_equal(text.cells, table.text(id_).cells):
        return True
    first = [cell for cell in text.values[:1000] if cell]
    return 2 * sum(map(numerals.is_word, first)) > len(first) and not lists.are_sets(first)


def _id_column(
    table: Table, role: str, taken: list[int], apart: Sequence[int], edge_ids: Collection[str]
) -> int | None:
    usual = [table.named(name) for name in IDS.get(role, ())]
    places = [i for i in range(len(table.columns)) if i not in taken]
    if role == "smiles":
        usual += [i for i in places if fold(table.columns[i]).endswith("id")]
    elif role in ("nodes", "graph-labels"):
        # Any other column of names may be a feature, so the first is the only guess.
        first = [i for i in places if not table.is_unnamed(i)][:1] if table.headed else []
        if len(edge_ids) or table.index is None:
            usual += first
    candidates = [i for i in dict.fromkeys([*usual, table.index]) if i in places and i is not None]
    if len(candidates) > 1 and len(edge_ids):
        return next((i for i in candidates if covers(table, i, edge_ids)), candidates[0])
    if role in ("nodes", "graph-labels"):
        candidates += [i for i in range(len(table.columns)) if i not in apart]
        if not candidates:
            raise ValueError(f"{table.name} has no column of ids")
    return next(iter(candidates), None)


def _named_by_position(table: Table, schema: Schema) -> Table:
    """Name the columns of a table without a header as the training table's, which had none."""
    if not schema.columns or (table.headed and (schema.headed or table.has_names)):
        return table
    if schema.headed:
        raise ValueError(
            f"{table.name} seems to have no header, and needs the training table's names: "
            f"{some(column.name for column in schema.columns)} (see --header)"
        )
    positions = list(range(schema.width))
    if len(table.columns) != schema.width:
        positions = [place for place in positions if place not in schema.label_positions]
    if len(table.columns) != len(positions):
        raise ValueError(
            f"{table.name} has no header and {len(table.columns)} columns, and the training table "
            f"had {schema.width}, or {len(positions)} without its label"
        )
    return replace(table, columns=[str(place + 1) for place in positions])
