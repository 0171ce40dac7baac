"""Whether two ids in a table of edges are one vertex: 2 and 2.0, or user 1 and item 1."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from suites.core.messages import quoted
from suites.data.io import edge_table
from suites.data.io.edges import Edges
from suites.data.io.headings import KINDS
from suites.data.io.numerals import whole
from suites.data.io.questions import Ambiguous, Settings
from suites.data.io.reading import Reading
from suites.data.io.table import Table, Text, fold

# Each side must have so many vertices, for its numbering to say anything.
FEWEST = 10
# Each side must use the share COVERED of the ids up to its last. The smaller side must have under
# MOST_ALIKE times the vertices of the larger.
COVERED, MOST_ALIKE = 0.98, 0.8
# Words for the part that a vertex plays in an edge, which either end may play in another.
_ROLES = re.compile(
    "source|target|src|dst|dest|origin|^from|^to|start|end|follow|cit[ie]|parent|child|send|"
    "rec[ei]|call|manager|neighbo|other|first|second"
)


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
    reading.note(
        "float_ids", f"read ids such as {quoted(example)} as whole numbers", Path(edges.name).name
    )
    joined = Edges.between(edges.name, Text(edges.ends, edges.ids).map(whole), edges.rows)
    return replace(edges, ends=joined.ends, count=joined.count, ids=joined.ids)


def with_sides(edges: Edges, table: Table | None, reading: Reading) -> Edges:
    """Give sources and targets their own vertices, if the flag or the file says so."""
    assert edges.ids is not None
    request = reading.request
    declared = table is not None and table.says("bip")
    named_elsewhere = request.nodes is not None or request.features
    if request.one_sided:
        return edges
    two_sided = reading.schema.two_sided if reading.schema else request.two_sided or declared
    if not two_sided:
        if table is not None and not reading.fitted:
            _require_one_kind(edges, table, reading)
        return edges
    (sources, source), (targets, target) = (np.unique(e, return_inverse=True) for e in edges.ends)
    if named_elsewhere:
        shared = np.intersect1d(sources, targets)
        if len(shared):
            raise ValueError(
                f"--two-sided: {quoted(edges.ids[shared[0]])} is a source and a target, "
                "so another file can't say which it means: give each side its own ids, such as u1 "
                "and i1"
            )
        return edges
    reading.note(
        "two_sided_ids",
        f"the {len(sources):,} sources and {len(targets):,} targets have their own ids",
        Path(edges.name).name,
    )
    ends = np.stack([source, len(sources) + target]).astype(np.int32)
    ids = edges.ids[np.concatenate([sources, targets])]
    return replace(edges, ends=ends, count=len(ids), ids=ids, first_target=len(sources))


def _require_one_kind(edges: Edges, table: Table, reading: Reading) -> None:
    """Ask if the ends share numbers, though their names or their numbering set them apart."""
    assert edges.ids is not None
    if edge_table.named_ends(table) or not edges.ids[0].isdecimal():
        return
    sources, targets = (np.flatnonzero(np.bincount(e, minlength=edges.count)) for e in edges.ends)
    is_listed = reading.request.nodes is not None
    apart = _named_apart(edges.end_names) or (not is_listed and _counted_apart(sources, targets))
    if not apart:
        return
    shared = np.intersect1d(sources, targets)
    if len(shared):
        cause = f"{table.name}: the id {quoted(edges.ids[shared[0]])} is a source and a target"
        answers: dict[str, Settings] = {"if that is one vertex": {"one_sided": True}}
        if is_listed:
            cause += "; if those are two vertices, give each side its own ids, such as u1 and i1"
        else:
            answers = {
                "if those are two, such as a user and an item": {"two_sided": True}
            } | answers
        raise Ambiguous(cause, answers)


def _named_apart(names: Sequence[str]) -> bool:
    """Say whether the columns name different kinds of thing, as user_id and anime_id do."""
    folded = [fold(name) for name in names]
    stems = {re.sub(r"ids?$|[ab]$", "", re.sub(r"\d", "", name)) for name in folded}
    are_things = all(name.endswith("id") for name in folded) or any(map(KINDS.match, folded))
    return are_things and len(stems - {""}) == 2 and not any(map(_ROLES.search, folded))


def _counted_apart(sources: np.ndarray, targets: np.ndarray) -> bool:
    """Say whether each side has nearly all of the first ids, and one has clearly more of them."""
    fewer, more = sorted((len(sources), len(targets)))
    if not FEWEST <= fewer < MOST_ALIKE * more:
        return False
    return all(side[0] == 0 and len(side) > COVERED * side[-1] for side in (sources, targets))
