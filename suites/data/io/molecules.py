"""A table with a row for each molecule, and its split by scaffold."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from suites.core.messages import counted, quoted, some
from suites.data import union
from suites.data.dataset import NO_LABEL, Dataset, Split, strata
from suites.data.io import chemistry, headings, roles, tables, text
from suites.data.io.chemistry import ATOMS, BONDS
from suites.data.io.reading import Reading, only_name
from suites.data.io.table import Table, clean, fold

# The shares of the molecules at which training ends, and at which validation ends.
CUTS = 0.8, 0.9
MOST_NAMED, SAMPLE_ROWS = 100, 50


def read(reading: Reading) -> Dataset:
    """Read a table of molecules.

    A row that RDKit can't read is left out of training. In new data it keeps its place.
    """
    table = tables.read("smiles", reading)
    column = _smiles_column(table, reading)
    table = replace(
        table, unsure=table.unsure and not chemistry.parsed(clean(table.cells.iat[0, column]))
    )
    headings.settled({"smiles": table}, reading)
    columns = roles.assign(table, "smiles", reading, apart=[column])
    reading.note(
        "smiles_column",
        f"molecules are from column {quoted(table.columns[column])}",
        table.columns[column],
    )
    if others := [table.columns[i] for i in columns.features]:
        reading.note(
            "column_left_out",
            f"a molecule's features are its atoms and bonds: left out {some(others)}",
            only_name(others),
        )
    by_scaffold = bool(reading.wants_labels and not columns.split)
    molecules = chemistry.molecules(table.text(column).cells.tolist(), table.name, by_scaffold)
    faults = {row: molecule.fault for row, molecule in enumerate(molecules) if molecule.fault}
    if len(faults) == len(molecules):
        raise ValueError(f"{table.where(0)}: {faults[0]}; nor can any other row be read")
    if reading.fitted:
        reading.faults |= faults
    elif faults:
        _warn_of_unreadable(table, faults, reading)
        columns = replace(columns, table=table.rows(np.array([not m.fault for m in molecules])))
        molecules = [molecule for molecule in molecules if not molecule.fault]
    targets, splits = columns.labels(reading)
    if targets.classes and by_scaffold:
        scaffolds = [molecule.scaffold for molecule in molecules]
        splits = _by_scaffold(scaffolds, targets.labels, reading)

    smiles = columns.table.text(column).cells
    ids = smiles if columns.id is None else columns.table.text(columns.id).cells
    sizes = np.array([len(molecule.atoms) for molecule in molecules])
    bonds = np.concatenate([molecule.bonds for molecule in molecules])
    bond_counts = [len(molecule.bonds) for molecule in molecules]
    ends = bonds[:, :2].T + union.first_vertices(sizes).repeat(bond_counts)
    graph, on_arcs = union.arcs(ends, int(sizes.sum()), bonds[:, 2:], False, reading.notes)
    return union.dataset(
        text.name_of(reading.request.smiles),
        graph,
        np.arange(len(sizes)).repeat(sizes),
        np.concatenate([molecule.atoms for molecule in molecules]),
        on_arcs,
        reading.notes,
        smiles=[molecule.canonical for molecule in molecules],
        categories=ATOMS,
        arc_categories=BONDS,
        **targets._asdict(),
        stored_splits=splits,
        ids=np.where(ids == "", smiles, ids),
    )


def _warn_of_unreadable(table: Table, faults: dict[int, str], reading: Reading) -> None:
    lines = table.cells.index[list(faults)]
    listed = ", ".join(map(str, lines[:MOST_NAMED]))
    if len(lines) > MOST_NAMED:
        listed += f" and {len(lines) - MOST_NAMED:,} more"
    first_fault = next(iter(faults.values()))
    text = f"left out {counted(len(lines), table.unit)} ({listed}); of the first, {first_fault}"
    reading.warn("unreadable_molecules", text, Path(table.name).name)


def _smiles_column(table: Table, reading: Reading) -> int:
    """Return the column that is named for SMILES, or else the one where most first rows parse."""
    ignored = [table.named(name) for name in reading.request.ignore]
    names = {i: fold(name) for i, name in enumerate(table.columns) if i not in ignored}
    usual = [i for wanted in headings.SMILES for i in names if names[i] == wanted]
    if named := usual or [i for i in names if "smiles" in names[i]]:
        return named[0]
    top = table.rows(slice(SAMPLE_ROWS))
    parsed = {i: sum(bool(chemistry.parsed(cell)) for cell in top.text(i).values) for i in names}
    if not any(parsed.values()):
        raise ValueError(f"{table.name} has no column of SMILES among {some(table.columns)}")
    return max(parsed, key=parsed.__getitem__)


def _by_scaffold(scaffolds: Sequence[str], y: np.ndarray, reading: Reading) -> tuple[Split, ...]:
    """Split by scaffold, or return no split if the scaffolds can't fill the parts.

    The commonest scaffolds go first, each whole to the first part that has room for it.
    """
    rows, groups = np.flatnonzero(strata(y) != NO_LABEL).tolist(), collections.defaultdict(list)
    for row in rows:
        groups[scaffolds[row]].append(row)
    train, validation, test = parts = list[int](), list[int](), list[int]()
    for group in sorted(groups.values(), key=lambda group: (len(group), group[0]), reverse=True):
        if len(train) + len(group) <= CUTS[0] * len(rows):
            train += group
        elif len(train) + len(validation) + len(group) <= CUTS[1] * len(rows):
            validation += group
        else:
            test += group
    count = counted(len(groups), "scaffold")
    if not all(parts) or len(train) < len(rows) / 2:
        reading.warn(
            "no_scaffold_split", f"{count} can't be split 80/10/10, so the split is seeded instead"
        )
        return ()
    reading.note("scaffold_split", f"split 80/10/10, with each of the {count} in one part")
    return (Split(*map(np.sort, parts)),)
