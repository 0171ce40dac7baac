"""Which trials a later edit of a user's code has outdated. No paper should mix two versions."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from suites.core.messages import listed
from suites.core.notes import Note
from suites.store.records import Record


def without_outdated(commands: Sequence[list[Record]]) -> tuple[list[list[Record]], list[Note]]:
    """Return each command's trials that are current, and notes on the rows that are now missing.

    The commands come oldest first. Once a version is outdated, all of its rows go, such as its
    ablations, unless one of them has run since.
    """
    newer: list[Record] = []
    outdated: list[Record] = []
    kept: list[list[Record]] = []
    for records in reversed(commands):
        # A failed trial doesn't say what it loaded, so a finished one stands for its row.
        rows = {record.spec.model: record for record in sorted(records, key=_has_dependencies)}
        outdated += [row for row in rows.values() if _was_edited(row, newer)]
        current = {
            name: row
            for name, row in rows.items()
            if not _is_among(row, outdated) and not _has_lost_its_name(row, newer)
        }
        newer += current.values()
        kept.insert(0, [record for record in records if record.spec.model in current])
    return kept, _notes(commands, kept)


def _was_edited(row: Record, newer: Sequence[Record]) -> bool:
    """Say whether another version of its layer has run since, under its name or as an ablation.

    Two versions with the same options and different names are meant to be compared.
    """
    ours = row.spec
    successors = [
        theirs
        for theirs in (other.spec for other in newer if other.spec.layer == ours.layer)
        if theirs.model == ours.model
        or (theirs.folder == ours.folder and theirs.options != ours.options)
    ]
    return bool(ours.source and successors) and not _is_among(row, newer)


def _has_lost_its_name(row: Record, newer: Sequence[Record]) -> bool:
    namesakes = (other for other in newer if other.spec.model == row.spec.model)
    return any(not _is_same_code(row, other) for other in namesakes)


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
