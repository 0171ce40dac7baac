"""Which columns of a table of edges are the ends, and what those without a usual name hold."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from suites.core.messages import quoted, some
from suites.data.io import edge_values
from suites.data.io.edge_values import EdgeRoles
from suites.data.io.edges import Edges
from suites.data.io.headings import ENDS, LABELS
from suites.data.io.numerals import whole
from suites.data.io.questions import Ambiguous, Settings
from suites.data.io.reading import Reading
from suites.data.io.table import Table, fold

# Whole numbers from here up may be dates such as 20240131, or Unix times.
TIMES = 10**7
_DATE = re.compile(r"\d+[-/.:]\d+[-/.:]\d")


def read(table: Table, reading: Reading) -> Edges:
    """Give each column of a table of edges its role, and return the edges."""
    asked = asked_columns(table, reading)
    ends = asked[:2] or trained_ends(table, reading) or named_ends(table)
    graph = _graph_column(table, reading)
    direction = _direction_column(table)
    columns = [i for i in range(len(table.columns)) if i not in asked + ends + graph + direction]
    if len(columns) + len(ends) > 2:  # pandas' index is an end only if it must be
        columns = [column for column in columns if column != table.index]
    roles = edge_values.assign(table, columns, reading)
    if asked:
        roles = roles._replace(weight=asked[2:], others=roles.weight + roles.others)
    else:
        ends, roles = _infer_roles(table, ends, roles, reading)
    if both := set(ends) & set(roles.features + graph):
        raise ValueError(f"column {quoted(table.columns[min(both)])} holds the ends of the edges")
    source, target = (quoted(table.columns[end]) for end in ends)
    file_name = Path(table.name).name
    reading.note("edge_ends", f"{file_name}: edges from column {source} to {target}", file_name)

    directed = True if table.says("asym") else None
    if direction:
        table, directed = _as_arcs(table, ends, direction[0])
    edges = Edges.between(table.name, table.id_pairs(ends[0], ends[1]), table.cells.index)
    graphs = table.ids(graph[0]).map(whole) if graph else None
    names = [table.columns[end] for end in ends] if table.has_names else []
    edges = replace(edges, directed=directed, graphs=graphs, end_names=names)
    return edge_values.applied(edges, table, roles, reading)


def asked_columns(table: Table, reading: Reading) -> list[int]:
    """Return the columns of --edge-columns. New data need not have those that training had."""
    names = reading.request.edge_columns
    if reading.fitted and any(table.named(name) is None for name in names):
        return []
    chosen = [table.find(name, "--edge-columns") for name in names]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"--edge-columns names a column of {table.name} twice")
    return chosen


def trained_ends(table: Table, reading: Reading) -> list[int]:
    """Return the columns of new data that are called as the training table's ends were."""
    names = reading.schema.end_names if reading.schema and table.has_names else ()
    return _pair_named(table, names)


def named_ends(table: Table) -> list[int]:
    """Return the columns that have a usual pair of names, such as source and target, if any do."""
    for names in ENDS:
        if columns := _pair_named(table, names):
            return columns
    return []


def _pair_named(table: Table, names: Sequence[str]) -> list[int]:
    """Return the two columns that have these names, or [] unless both are there."""
    columns = [column for column in map(table.named, names) if column is not None]
    return columns if len(columns) == 2 else []


def _graph_column(table: Table, reading: Reading) -> list[int]:
    """Return the column of --graph-id, or [].

    The edges may lack it where there is a vertex table, which tells the graph of each edge if no id
    comes twice in it.
    """
    wanted = reading.request.graph_id
    if not wanted:
        return []
    is_there = len(table.columns) > 2 if wanted.isdecimal() else table.named(wanted) is not None
    return [table.find(wanted, "--graph-id")] if is_there or reading.request.nodes is None else []


def _direction_column(table: Table) -> list[int]:
    """Return the column Type, in which Gephi says whether each edge is directed, or []."""
    column = table.named("type")
    if column is None or not table.text(column).among({"directed", "undirected"}).all():
        return []
    return [column]


def _as_arcs(table: Table, ends: list[int], direction: int) -> tuple[Table, bool]:
    """Say whether any row is directed, and if so add each other row the other way round."""
    undirected = table.text(direction).among({"undirected"})
    if undirected.all():
        return table, False
    back = table.cells[undirected].rename(columns=dict(zip(ends, ends[::-1], strict=True)))
    back = back[back[ends[0]] != back[ends[1]]]
    return replace(table, cells=pd.concat([table.cells, back])), True


def _infer_roles(
    table: Table, ends: list[int], roles: EdgeRoles, reading: Reading
) -> tuple[list[int], EdgeRoles]:
    """Return the ends and the roles without --edge-columns, or ask if a column leaves a doubt."""
    are_named, others = bool(ends), roles.others
    if not are_named and len(others) == 3 and not roles.relation and not reading.fitted:
        roles = roles._replace(relation=_column_of_types(table, others))
        others = [column for column in others if column not in roles.relation]
    if not are_named:
        ends, others = others[:2], others[2:]
    if len(ends) < 2:
        raise ValueError(f"{table.name} has one column for the ends, and an edge needs two")
    if not reading.fitted:
        _require_no_marks(table, ends, roles._replace(others=others), reading)
    if are_named or not others:
        return ends, roles._replace(others=others)

    third = others[0]
    is_konect = table.says("sym", "asym", "bip")  # its fourth column has times
    is_weight = not table.has_names and len(others) == 1 and not _are_times(table, third)
    if is_weight or is_konect:
        return ends, roles._replace(weight=[third], others=others[1:])
    answers = {
        "if the first two columns are the ends": _edge_columns_answer(table, *ends, *roles.weight)
    }
    if not table.has_words(third):
        answers["if the third has their weights"] = _edge_columns_answer(table, *ends, third)
    if len(others) > 1 and (not table.has_names or abs(len(table) - len(table.columns)) < 2):
        answers["if it is a matrix, or each row a vertex and its neighbours"] = {"adjacency": True}
    if table.has_names:
        raise Ambiguous(f"{table.name}: can't tell the ends among {some(table.columns)}", answers)
    if len(others) > 1:
        raise Ambiguous(f"{table.name} has {len(table.columns)} columns and no header", answers)
    raise Ambiguous(f"the third column of {table.name} seems to hold times", answers)


def _edge_columns_answer(table: Table, *columns: int) -> Settings:
    return {"edge_columns": [table.flag_value(column) for column in columns]}


def _require_no_marks(table: Table, ends: list[int], roles: EdgeRoles, reading: Reading) -> None:
    """Ask about a column of yes and no, which may say whether each pair is an edge at all."""
    is_only_value = len(roles.others) == 1 and not roles.weight
    for column in roles.others:
        name = fold(table.columns[column])
        matters = is_only_value or reading.for_links or name in (*LABELS, "y")
        if matters and name != "id" and edge_values.unlinked(table, column) is not None:
            values = some(table.text(column).values)
            raise Ambiguous(
                f"column {quoted(table.columns[column])} of {table.name} has only {values}",
                {
                    "if it says which rows are edges": _edge_columns_answer(table, *ends, column),
                    "if every row is an edge": _edge_columns_answer(table, *ends, *roles.weight),
                },
            )


def _column_of_types(table: Table, columns: list[int]) -> list[int]:
    """Return the column of triples that has words which are no ids, if there is one."""
    first, middle, last = columns
    if not table.has_words(last) and table.has_words(first):
        return []  # words and then numbers are the ends and a weight
    values = {column: set(table.text(column).values) for column in columns}
    candidates = [
        column
        for column in (middle, last)
        if table.has_words(column)
        and not _are_times(table, column)
        and edge_values.unlinked(table, column) is None
        and all(values[column].isdisjoint(values[other]) for other in columns if other != column)
    ]
    candidates.sort(key=lambda column: len(values[column]))
    if len(candidates) < 2 or 3 * len(values[candidates[0]]) <= len(values[candidates[1]]):
        return candidates[:1]
    answers = {
        f"if column {quoted(table.columns[types])} has the types": _edge_columns_answer(
            table, first, target
        )
        | {"edge_features": [table.flag_value(types)]}
        for types, target in ((middle, last), (last, middle))
    }
    raise Ambiguous(f"{table.name} has triples, whose second and third columns look alike", answers)


def _are_times(table: Table, column: int) -> bool:
    if any(map(_DATE.match, table.sample(column))):
        return True
    values = table.numbers(column)[0]
    values = values[~np.isnan(values)]
    if not len(values):
        return False
    are_years = 1900 <= values.min() < values.max() <= 2100 and not (values % 1).any()
    return bool(are_years or values.min() >= TIMES)
