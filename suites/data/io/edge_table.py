"""Which column of a table of edges is an end, the weight, the type, the split or a feature."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from suites.core.messages import counted, quoted, some
from suites.data import limits
from suites.data.io import features, numerals, splits
from suites.data.io.edges import Edges
from suites.data.io.headings import ENDS, LABELS, RELATIONS, WEIGHTS
from suites.data.io.questions import Ambiguous, Settings
from suites.data.io.reading import Reading
from suites.data.io.table import Table, clean, fold, whole
from suites.data.schema import Column

# Names of a column that says whether a pair is linked.
MARKS = (*LABELS, "y", "link", "linked", "edge", "isedge", "exists", "interaction", "outcome")
# Whole numbers from here up may be dates such as 20240131, or Unix times.
TIMES = 10**7
SAMPLE_ROWS = 1000


def read(table: Table, reading: Reading) -> Edges:
    request = reading.request
    taken = [table.named(name) for name in request.ignore]
    graph = _graph_column(table, reading)
    listed = _feature_columns(table, reading)
    free = [i for i in range(len(table.columns)) if i not in (*taken, *graph, *listed)]
    split = _split_columns(table, free, reading)
    direction = [i for i in free if fold(table.columns[i]) == "type" and _is_direction(table, i)]
    free = [i for i in free if i not in split + direction and not table.is_unnamed(i)]
    if len(free) > 2 and table.index not in named_ends(table):
        free = [i for i in free if i != table.index]
    chosen = asked_columns(table, reading)
    relation = [] if chosen or listed else _relation(table, free)
    chosen = chosen or _usual(table, [i for i in free if i not in relation], reading)
    if both := {*chosen[:2]} & {*listed, *graph}:
        raise ValueError(f"column {quoted(table.columns[min(both)])} holds the ends of the edges")

    source, target, *weight = (quoted(table.columns[column]) for column in chosen)
    note = f"{Path(table.name).name}: edges from column {source} to {target}"
    note += f", weights from {weight[0]}" if weight else ""
    if others := [table.columns[i] for i in free if i not in chosen + relation]:
        note += f"; left out {some(others)} (see --edge-columns and --edge-features)"
    reading.note(note)
    edges = Edges.between(table.name, table.ids(chosen[0]), table.ids(chosen[1]), table.cells.index)
    edges = with_features(edges, table, listed or relation, reading, typed=bool(relation))
    return replace(
        with_weights(edges, table, chosen[2], reading) if weight else edges,
        directed=_declared_direction(table, direction),
        part=_parts(table, split, reading) if split else None,
        graphs=table.ids(graph[0]).map(whole) if graph else None,
        headings=table.columns,
    )


def asked_columns(table: Table, reading: Reading) -> list[int]:
    """Return the columns of --edge-columns. New data may call its own otherwise."""
    names = reading.request.edge_columns
    if reading.fitted and any(table.named(name) is None for name in names):
        return []
    chosen = [table.find(name, "--edge-columns") for name in names]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"--edge-columns names a column of {table.name} twice")
    return chosen


def named_ends(table: Table) -> list[int]:
    """Return the columns that have a usual pair of names, such as source and target, if any do."""
    pairs = ([i for name in pair if (i := table.named(name)) is not None] for pair in ENDS)
    return next((pair for pair in pairs if len(pair) == 2), [])


def _feature_columns(table: Table, reading: Reading) -> list[int]:
    if reading.schema:
        return list(features.matched(table, reading.schema.edge_columns))
    return table.find_all(reading.request.edge_features, "--edge-features")


def _graph_column(table: Table, reading: Reading) -> list[int]:
    """The vertex table can tell the graph of each edge too, if no id comes twice in it."""
    if not (wanted := reading.request.graph_id):
        return []
    there = len(table.columns) > 2 if wanted.isdecimal() else table.named(wanted) is not None
    return [table.find(wanted, "--graph-id")] if there or reading.request.nodes is None else []


def _split_columns(table: Table, free: Sequence[int], reading: Reading) -> list[int]:
    request = reading.request
    if reading.fitted:
        return []
    if request.split and (reading.for_links or not request.has_labels):
        return [table.find(request.split, "--split")]
    return splits.find(table, free, reading) if len(free) > 2 else []


def _parts(table: Table, columns: Sequence[int], reading: Reading) -> np.ndarray:
    masks = splits.of_columns(table, columns, Reading())
    if len(masks) > 1:
        raise ValueError(
            f"{table.name} has {len(masks)} splits of its edges: name one with --split"
        )
    reading.note(f"for --task link, the split is from {some(table.columns[i] for i in columns)}")
    return masks[0].argmax(0)


def _is_direction(table: Table, column: int) -> bool:
    """Gephi says in the column Type whether each edge has a direction."""
    return set(map(str.lower, table.text(column).values)) in ({"directed"}, {"undirected"})


def _declared_direction(table: Table, columns: Sequence[int]) -> bool | None:
    if columns:
        return clean(table.cells[columns[0]].iloc[0]).lower() == "directed"
    # KONECT begins its files so.
    return True if any(re.match(r"%\s*asym\b", line) for line in table.comments) else None


def _relation(table: Table, free: Sequence[int]) -> list[int]:
    """Return the column of triples that has the type of each edge, if there is one."""
    if table.has_names:
        worded = [i for i in free if fold(table.columns[i]) in ("type", "interaction")]
        named = [i for i in free if fold(table.columns[i]) in RELATIONS]
        return (named or [i for i in worded if _has_words(table, i)])[:1] if len(free) > 2 else []
    if len(free) != 3 or not (worded := [i for i in free[1:] if _has_words(table, i)]):
        return []
    values = {i: set(table.text(i).values) for i in free}
    apart = [i for i in worded if all(values[i].isdisjoint(values[j]) for j in free if j != i)]
    if _has_words(table, free[0]) and not _has_words(table, free[2]):
        return []  # words and then numbers are more likely the ends and a weight
    return sorted(apart, key=lambda i: len(values[i]))[:1]


def _has_words(table: Table, column: int) -> bool:
    top = [clean(cell) for cell in table.cells[column].iloc[:SAMPLE_ROWS].dropna()]
    return 2 * sum(map(numerals.is_word, top)) > len(top)


def _usual(table: Table, free: list[int], reading: Reading) -> list[int]:
    """Return the ends and perhaps the weight, where the table leaves no doubt of them."""
    weight = table.named(*WEIGHTS) if table.has_names else None
    weighted = [weight] if weight is not None and weight in free else []
    rest = [i for i in free if i not in weighted]
    ends = (named_ends(table) if table.has_names else []) or rest[:2]
    others = [i for i in rest if i not in ends]
    if len(ends) < 2:
        raise ValueError(f"{table.name} has one column for the ends, and an edge needs two")

    def asking(*columns: int) -> Settings:
        return {"edge_columns": [table.flag_value(column) for column in columns]}

    is_third = len(others) == 1 and not weighted
    marked = [i for i in others if is_third or fold(table.columns[i]) in MARKS]
    for column in marked if not reading.fitted else ():
        if _is_marks(table, column):
            raise Ambiguous(
                f"column {quoted(table.columns[column])} of {table.name} has only 0 and 1",
                {
                    "if the rows with 0 are no edges": asking(*ends, column),
                    "if every row is an edge": asking(*ends, *weighted),
                },
            )
    if not others or named_ends(table):
        return [*ends, *weighted]
    with_weight = {"if the third has their weights": asking(*ends, *weighted or others[:1])}
    answers = {"if the first two columns are the ends": asking(*ends), **with_weight}
    if len(others) > 1 and (not table.has_names or len(table) == len(table.columns)):
        answers["if it is a matrix, or each row a vertex and its neighbours"] = {"adjacency": True}
    if table.has_names:
        raise Ambiguous(f"{table.name}: can't tell the ends among {some(table.columns)}", answers)
    if len(others) > 1:
        raise Ambiguous(f"{table.name} has {len(free)} columns and no header", answers)
    if _are_times(table, others[0]) and not reading.fitted:
        raise Ambiguous(f"the third column of {table.name} may hold times or weights", answers)
    return [*ends, *others]


def _is_marks(table: Table, column: int) -> bool:
    """Say whether the column has 0 and 1 and nothing else, as numbers or as true and false."""
    top = map(clean, table.cells[column].iloc[:SAMPLE_ROWS].dropna())
    if not all(numerals.parse(cell, "point") in (0, 1) for cell in top):
        return False
    values = table.numbers(column)[0]
    return bool(np.isin(values, (0, 1)).all() and values.any() and not values.all())


def _are_times(table: Table, column: int) -> bool:
    values = table.numbers(column)[0]
    if not len(values := values[~np.isnan(values)]):
        return False
    are_years = 1900 <= values.min() < values.max() <= 2100 and not (values % 1).any()
    return bool(are_years or values.min() >= TIMES)


def with_weights(edges: Edges, table: Table, column: int, reading: Reading) -> Edges:
    """Give the edges the weights of a column. One of just 0 and 1 says which rows are edges."""
    values, words = table.numbers(column)
    if np.isnan(values).any() and not table.is_numeric(column):
        # Unlike an empty cell or NA, this is what a computation leaves when it goes wrong.
        words = words | table.text(column).among({"nan"})
    table.refuse(words, column, "is not a number, which a weight must be")
    table.refuse(np.isinf(values) | (values < 0), column, "is no weight: it must be finite and ≥ 0")
    if not _is_marks(table, column):
        return replace(edges, weight=values)
    reading.note(f"{counted(int((values == 0).sum()), 'row')} with a 0 are no edges")
    return replace(edges, absent=values == 0)


def with_features(
    edges: Edges, table: Table, places: Sequence[int], reading: Reading, typed: bool = False
) -> Edges:
    """Give the edges the features of these columns or, if they are `typed`, the types of one."""
    if not places:
        return edges
    if reading.schema:
        columns = dict(zip(places, reading.schema.edge_columns, strict=True))
    elif typed:
        types = sorted(set(table.ids(places[0]).values), key=str.casefold)
        limits.check(table.name, len(types), "types of edge")
        columns = {places[0]: Column(table.columns[places[0]], "word", len(types), types)}
        reading.note(f"the edges have {counted(len(types), 'type')}: {some(types)}")
    elif not (columns := features.learn(table, places, reading)):
        raise ValueError(f"--edge-features: {table.name} gives none: {reading.notes[-1]}")
    values = features.joined(features.encode(table, columns, reading), dense=True)
    return replace(edges, values=values, columns=list(columns.values()))
