"""Whether two ids in a table of edges are one vertex: 2 and 2.0, or user 1 and item 1."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from suites.core.messages import quoted
from suites.data.io import edge_table
from suites.data.io.edges import Edges
from suites.data.io.headings import KINDS
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading
from suites.data.io.table import Table, Text, fold, whole

# Each side must have so many vertices, for its numbering to say anything.
FEWEST = 10


def with_one_spelling(edges: Edges, reading: Reading) -> Edges:
    """Join 2 and 2.0, since a column of whole numbers is saved as floats once it has had a gap."""
    assert edges.ids is not None
    asked = reading.request.id_type
    if asked == "text" or not re.search("[.,+]", "".join(edges.ids)):
        return edges
    plain = np.array(list(map(whole, edges.ids)), object)
    twice = (plain != edges.ids) & np.isin(plain, edges.ids)
    if len(set(plain)) == len(plain):
        return edges
    example = edges.ids[(twice if twice.any() else plain != edges.ids).argmax()]
    if not asked and not all(name.removeprefix("-").isdecimal() for name in plain):
        raise Ambiguous(
            f"{edges.name} has the ids {quoted(whole(example))} and {quoted(example)}, beside text",
            {
                "if they are one vertex": {"id_type": "number"},
                "if they are two": {"id_type": "text"},
            },
        )
    reading.note(f"read ids such as {quoted(example)} as whole numbers")
    source, target = (Text(end, plain) for end in edges.ends)
    joined = Edges.between(edges.name, source, target, edges.rows)
    return replace(edges, ends=joined.ends, count=joined.count, ids=joined.ids)


def with_sides(edges: Edges, table: Table | None, reading: Reading) -> Edges:
    """Give sources and targets their own vertices, if the flag or the file says so."""
    assert edges.ids is not None
    request = reading.request
    declared = table is not None and any(re.match(r"%\s*bip\b", line) for line in table.comments)
    named_elsewhere = request.nodes is not None or request.features
    if request.one_sided:
        return edges
    if not (reading.schema.two_sided if reading.schema else request.two_sided or declared):
        if table is not None and not (named_elsewhere or reading.fitted):
            _require_one_kind(edges, table, reading)
        return edges
    (sources, source), (targets, target) = (np.unique(e, return_inverse=True) for e in edges.ends)
    if named_elsewhere:
        for vertex in np.intersect1d(sources, targets)[:1]:
            raise ValueError(
                f"--two-sided: {quoted(edges.ids[vertex])} is the id of a source and of a target, "
                "so another file can't say which it means: give each side its own ids, such as u1 "
                "and i1"
            )
        return edges
    reading.note(f"the {len(sources):,} sources and {len(targets):,} targets have their own ids")
    ends = np.stack([source, len(sources) + target]).astype(np.int32)
    ids = edges.ids[np.concatenate([sources, targets])]
    return replace(edges, ends=ends, count=len(ids), ids=ids, first_target=len(sources))


def _require_one_kind(edges: Edges, table: Table, reading: Reading) -> None:
    """Ask if the ends share ids, though their names or their numbering set them apart."""
    assert edges.ids is not None
    used = [np.flatnonzero(np.bincount(end, minlength=edges.count)) for end in edges.ends]
    columns = edge_table.asked_columns(table, reading)[:2] or range(len(table.columns))
    kinds = {kind[0] for i in columns if (kind := KINDS.match(fold(table.columns[i])))}
    # The ids are in order, so a side that counts from the start has the first places.
    fewer, more = sorted(map(len, used))
    counted_apart = (
        edges.ids[0] in ("0", "1")
        and all(len(side) and side[0] == 0 and side[-1] < 1.02 * len(side) for side in used)
        and FEWEST <= fewer < 0.8 * more
        and not edge_table.named_ends(table)
    )
    named_apart = len(kinds) > 1 and not edge_table.named_ends(table)
    if (named_apart or counted_apart) and len(shared := np.intersect1d(used[0], used[1])):
        raise Ambiguous(
            f"{table.name}: the id {quoted(edges.ids[shared[0]])} is a source and a target, and "
            "each side seems to be numbered on its own",
            {
                "if those are two vertices, such as a user and an item": {"two_sided": True},
                "if they are one": {"one_sided": True},
            },
        )
