"""Which trials a later edit of a user's code has outdated. No paper should mix two versions."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from suites.core.messages import listed
from suites.core.notes import Note
from suites.store.records import Record


def without_outdated(commands: Sequence[list[Record]]) -> tuple[list[list[Record]], list[Note]]:
    """Return each command's trials that are current, and notes on the rows that are now missing.

    The commands come oldest first. A version is outdated once a row of that name has run with
    another. Its other rows, such as its ablations, go with it, unless one of those has run since.
    """
    newest: dict[str, Record] = {}
    outdated: list[Record] = []
    kept: list[list[Record]] = []
    for records in reversed(commands):
        # A failed trial doesn't say what it loaded, so a finished one stands for its row.
        rows = {record.spec.model: record for record in sorted(records, key=_has_dependencies)}
        for name, row in rows.items():
            is_edited = name in newest and row.spec.layer == newest[name].spec.layer
            if is_edited and row.spec.source and not _is_among(row, list(newest.values())):
                outdated.append(row)
        current = {
            name
            for name, row in rows.items()
            if not _is_among(row, outdated) and _is_same_code(row, newest.setdefault(name, row))
        }
        kept.insert(0, [record for record in records if record.spec.model in current])
    return kept, _notes(commands, kept)


def _has_dependencies(record: Record) -> bool:
    return bool(record.dependencies)


def _is_among(row: Record, others: Sequence[Record]) -> bool:
    return any(row.spec.layer == other.spec.layer and _is_same_code(row, other) for other in others)


def _is_same_code(first: Record, second: Record) -> bool:
    """Say whether two trials ran the same code of a user's, or both ran none."""
    if not (first.spec.source or second.spec.source):
        return True
    ours, theirs = (record.dependencies.get("files", {}) for record in (first, second))
    has_same_files = all(ours[path] == theirs[path] for path in ours.keys() & theirs.keys())
    return has_same_files and first.spec.code[:3] == second.spec.code[:3]


def _notes(commands: Sequence[list[Record]], kept: Sequence[list[Record]]) -> list[Note]:
    """Name each row that ran on a problem, and has not run there since its code was edited."""

    def rows(trials: Sequence[list[Record]]) -> dict[tuple[str, str, str], None]:
        specs = (record.spec for records in trials for record in records)
        return dict.fromkeys((spec.model, spec.problem, spec.recipe_label) for spec in specs)

    remaining, places = rows(kept), collections.defaultdict(list)
    for model, problem, recipe in rows(commands):
        if (model, problem, recipe) not in remaining:
            places[model].append(problem)
    return [
        Note(
            "edited_since",
            f"the code of {model} has been edited since some of its trials on "
            f"{listed(dict.fromkeys(problems))}, which are left out: run their commands again",
            model,
            warning=True,
        )
        for model, problems in places.items()
    ]
