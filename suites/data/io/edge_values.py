"""What the further columns of edges hold: a weight, a mark, a type, features or the split.

A table's columns and a graph file's attributes are read alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from suites.core.messages import counted, quoted, some
from suites.data import limits
from suites.data.io import features, numerals, splits
from suites.data.io.edges import Edges
from suites.data.io.headings import RELATIONS, WEIGHTS
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading, only_name
from suites.data.io.table import Table, fold
from suites.data.schema import Column

# A column with one of these names has types if it has words.
LOOSE_RELATIONS = ("type", "interaction", "r")
LINKED, UNLINKED = {"1", "true", "yes", "y"}, {"0", "-1", "false", "no", "n"}


class EdgeRoles(NamedTuple):
    """The columns that have each role. `weight` and `relation` list one column at most."""

    features: list[int]
    relation: list[int]
    split: list[int]
    weight: list[int]
    others: list[int]


def assign(table: Table, columns: Sequence[int], reading: Reading) -> EdgeRoles:
    """Give these columns the roles that the flags or their names say."""
    request = reading.request
    if reading.schema:
        listed = list(features.matched(table, reading.schema.edge_columns))
    else:
        listed = table.find_all(request.edge_features, "--edge-features")
    taken = [*listed, *map(table.named, request.ignore)]
    free = [i for i in columns if i not in taken and not table.is_unnamed(i)]
    split = splits.find(table, free, reading)
    if request.split and not reading.fitted and (reading.for_links or not request.has_labels):
        split = [table.find(request.split, "--split")]
    names = {i: fold(table.columns[i]) for i in free if i not in split}
    relation = [i for i in names if names[i] in RELATIONS]
    if not listed:
        relation += [i for i in names if names[i] in LOOSE_RELATIONS and table.has_words(i)]
    relation = [] if reading.fitted else relation[:1]
    weight = [i for usual in WEIGHTS for i in names if names[i] == usual][:1]
    others = [i for i in names if i not in relation + weight]
    return EdgeRoles(listed, relation, split, weight, others)


def applied(edges: Edges, table: Table, roles: EdgeRoles, reading: Reading) -> Edges:
    """Give the edges the values of their rows."""
    if roles.others:
        others = [table.columns[i] for i in roles.others]
        reading.note(
            "edge_columns_left_out",
            f"left out the edges' {some(others)} (see --edge-columns and --edge-features)",
            only_name(others),
        )
    if roles.split and not reading.fitted:
        edges = replace(edges, part=_parts(table, roles.split, reading))
    if roles.weight:
        edges = _with_weights(edges, table, roles.weight[0], reading)
    if reading.schema:
        columns = dict(zip(roles.features, reading.schema.edge_columns, strict=True))
    else:
        columns = features.learn(table, roles.features, reading)
        if roles.features and not columns:
            raise ValueError(f"--edge-features: {table.name} gives none: {reading.notes[-1]}")
        columns |= {column: _types(table, column, reading) for column in roles.relation}
    cautions = features.unseen_words(table, columns) if reading.fitted else {}
    if cautions:
        row = min(cautions)
        reading.warn("unseen_word", f"{table.where(row)}: {cautions[row]}", Path(table.name).name)
    values = features.joined(features.encode(table, columns, reading), dense=True)
    return replace(edges, values=values, columns=list(columns.values()), headings=table.columns)


def unlinked(table: Table, column: int) -> np.ndarray | None:
    """If the column only says yes or no, as with 1 and 0, mark the rows that say no."""
    if not {cell.lower() for cell in table.sample(column, numerals.whole)} <= LINKED | UNLINKED:
        return None
    cells = table.text(column).map(numerals.whole)
    yes, no = cells.among(LINKED), cells.among(UNLINKED)
    return no if yes.any() and no.any() and (yes | no | cells.among({""})).all() else None


def _with_weights(edges: Edges, table: Table, column: int, reading: Reading) -> Edges:
    values, words = table.numbers(column)
    name = table.columns[column]
    is_named_weight = fold(name) in WEIGHTS
    absent = unlinked(table, column)
    if absent is not None and not (is_named_weight and (values < 0).any()):
        if not is_named_weight:
            table.refuse(table.text(column).among({""}), column, "must say whether it is an edge")
        rows = counted(int(absent.sum()), "row")
        reading.note("non_edges", f"column {quoted(name)} marks {rows} as no edge", name)
        return replace(edges, absent=absent)
    if np.isnan(values).any() and not table.is_numeric(column):
        # Unlike an empty cell or NA, this is what a computation leaves when it goes wrong.
        words = words | table.text(column).among({"nan"})
    table.refuse(words, column, "is not a number, which a weight must be")
    table.refuse(np.isinf(values) | (values < 0), column, "is no weight: it must be finite and ≥ 0")
    reading.note("weights", f"weights are from column {quoted(name)}", name)
    return replace(edges, weight=values)


def _types(table: Table, column: int, reading: Reading) -> Column:
    """Describe a column of edge types. An empty cell is a type of its own."""
    name, types = table.columns[column], sorted(table.text(column).values, key=str.casefold)
    most = limits.LIMITS["types of edge"]
    if len(types) > most:
        raise Ambiguous(
            f"column {quoted(name)} of {table.name} has over the limit of {most} types",
            {"to read the edges without": {"ignore": [*reading.request.ignore, name]}},
        )
    reading.note("edge_types", f"the edges have {counted(len(types), 'type')}: {some(types)}", name)
    return Column(name, "word", len(types), types)


def _parts(table: Table, columns: Sequence[int], reading: Reading) -> np.ndarray:
    """Return each row's part, or −1 if it is in none."""
    masks = splits.of_columns(table, columns, Reading())
    if len(masks) > 1 and reading.for_links:
        raise ValueError(f"{table.name} has {len(masks)} splits: name one with --split")
    names = [table.columns[i] for i in columns]
    reading.note(
        "link_split", f"for --task link, the split is from {some(names)}", only_name(names)
    )
    return np.where(masks[0].any(0), masks[0].argmax(0), -1)
