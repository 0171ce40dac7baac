"""Molecules from SMILES, through RDKit, with OGB's codes for atoms and bonds."""

from __future__ import annotations

import importlib.util
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from suites.data.dataset import NO_LABEL, Dataset, Split, strata
from suites.data.own import labels, limits, roles, union
from suites.data.own.delimited import name_of
from suites.data.own.folders import ATOMS, BONDS
from suites.data.own.sheets import open_sheet
from suites.data.own.table import Sheet, fold
from suites.data.own.wording import counted, listed, quoted
from suites.data.requests import Request

COLUMNS = ("smiles", "canonicalsmiles", "isomericsmiles", "smile", "smi")
# Where training ends, and where validation does.
CUTS = 0.8, 0.9
MOST_NAMED, SAMPLE_ROWS = 100, 50
# A value that is not listed gets the last code of its column.
_CHIRALITIES = ("CHI_UNSPECIFIED", "CHI_TETRAHEDRAL_CW", "CHI_TETRAHEDRAL_CCW", "CHI_OTHER")
_ORBITALS = ("SP", "SP2", "SP3", "SP3D", "SP3D2")
_ORDERS = ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC")
_STEREO = ("STEREONONE", "STEREOZ", "STEREOE", "STEREOCIS", "STEREOTRANS")
_LENGTH = "characters in a SMILES"
_ATOM = re.compile(r"\[[^\]]*\]|[BCNOPSFIbcnops]")


class _Molecule(NamedTuple):
    """`atoms` is [atoms, 9]. `bonds` is [bonds, 2 + 3]: the ends, and then the codes."""

    atoms: np.ndarray
    bonds: np.ndarray
    scaffold: str
    canonical: str


def read(path: Path, request: Request, notes: list[str]) -> Dataset:
    sheet = open_sheet(request, "smiles", roles.knows(request, "smiles", *COLUMNS), notes)
    column = _column(sheet, request)
    columns = roles.assign(sheet, request, "smiles", notes, apart=[column])
    table, text = columns.table, columns.table.text(column)
    notes.append(f"molecules are from column {quoted(sheet.columns[column])}")
    if columns.features:
        others = listed(sheet.columns[i] for i in columns.features)
        notes.append(f"a molecule's features are its atoms and bonds: left out {others}")
    texts = text.values[text.codes]
    found = list(_molecules(texts, str(path), scaffolds=not columns.split))
    if sheet.doubt and not found[0]:
        raise ValueError(sheet.doubt)
    good = np.array([molecule is not None for molecule in found])
    if not good.any():
        table.refuse(~good, column, "is no SMILES that RDKit can read, nor is any below it")
    if len(lines := table.cells.index[~good]):
        more = f" and {len(lines) - MOST_NAMED:,} more" * (len(lines) > MOST_NAMED)
        notes.append(
            f"warning: left out {counted(len(lines), 'row')} whose SMILES RDKit can't read, from "
            f"{quoted(texts[good.argmin()])}: line {', '.join(map(str, lines[:MOST_NAMED]))}{more}"
        )
    columns, molecules = replace(columns, table=table.rows(good)), list(filter(None, found))
    targets, splits = columns.targets(request, notes)
    if targets.classes and not splits:
        splits = _by_scaffold([one.scaffold for one in molecules], targets.labels, notes)
    ids = columns.table.text(column if columns.id is None else columns.id)
    fields = targets._asdict() | {"stored_splits": splits, "ids": ids.values[ids.codes]}
    return _dataset(name_of(path), molecules, notes, **fields)


def of_list(texts: Sequence[Any]) -> Dataset:
    """Without labels, and with a row for every one."""
    plain = [text.strip() if isinstance(text, str) else "" for text in texts]
    molecules = []
    for number, molecule in enumerate(_molecules(plain, "the list", scaffolds=False)):
        if molecule is None:
            raise ValueError(f"molecule {number}, {texts[number]!r}, is no SMILES that RDKit reads")
        molecules.append(molecule)
    y, classes = labels.unlabelled(len(plain), notes := list[str]())
    return _dataset(
        "data", molecules, notes, labels=y, classes=classes, ids=np.array(plain, object)
    )


def canonical(texts: Sequence[str]) -> list[str]:
    """Return each SMILES as RDKit writes it, or as it is where RDKit is absent or can't read it."""
    if not importlib.util.find_spec("rdkit"):
        return list(texts)
    molecules = (_parsed(text) if len(text) <= limits.LIMITS[_LENGTH] else None for text in texts)
    pairs = zip(texts, molecules, strict=True)
    return [text if molecule is None else _canonical(molecule) for text, molecule in pairs]


def _column(sheet: Sheet, request: Request) -> int:
    """One that is named so or, failing that, the one where most of the first rows parse."""
    ignored = [sheet.find(name, "--ignore") for name in request.ignore]
    names = {i: fold(name) for i, name in enumerate(sheet.columns) if i not in ignored}
    named = [i for usual in COLUMNS for i in names if names[i] == usual]
    if named := named or [i for i in names if "smiles" in names[i]]:
        return named[0]
    # A sheet that has no rows of text is already in memory.
    top = list(sheet.rows(False).values()) or sheet.read(()).cells[:SAMPLE_ROWS].to_numpy().tolist()
    cells = {i: [str(c) for row in top[:SAMPLE_ROWS] for c in row[i : i + 1]] for i in names}
    cells = {i: [c for c in some if len(c) <= limits.LIMITS[_LENGTH]] for i, some in cells.items()}
    parsed = {i: set(filter(None, map(_parsed, set(some)))) for i, some in cells.items()}
    if not any(parsed.values()):
        raise ValueError(f"{sheet.name} has no column of SMILES among {listed(sheet.columns)}")
    return max(parsed, key=lambda i: len(parsed[i]))


def _parsed(text: str) -> Any:
    """RDKit's molecule, or None."""
    try:
        from rdkit import Chem, rdBase
    except ImportError as error:
        raise ValueError("SMILES are read by RDKit: pip install 'thetasx[molecules]'") from error
    # It would take what follows a space for a name, and pass over what is not ASCII.
    options: Any = Chem.SmilesParserParams()
    options.parseName = False
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(text, options) if text and text.isascii() else None


def _molecules(texts: Any, holder: str, scaffolds: bool) -> Iterator[_Molecule | None]:
    limits.check(holder, len(texts), "graphs")
    longest, atoms = max(texts, key=len), 0
    limits.check(f"{holder}, with {quoted(longest)},", len(longest), _LENGTH)
    for text in texts:
        limits.check(holder, atoms := atoms + len(_ATOM.findall(text)), "vertices")
    for text in texts:
        if (molecule := _parsed(text)) is None:
            yield None
            continue
        codes = np.array([_atom(atom) for atom in molecule.GetAtoms()], np.int16)
        bonds = np.array([_bond(bond) for bond in molecule.GetBonds()], np.int16).reshape(-1, 5)
        codes = np.where((codes < 0) | (codes >= ATOMS), np.array(ATOMS, np.int16) - 1, codes)
        text = _canonical(molecule)  # before `_scaffold`, which may remove the stereochemistry
        yield _Molecule(codes, bonds, _scaffold(molecule) if scaffolds else "", text)


def _canonical(molecule: Any) -> str:
    from rdkit import Chem

    return str(Chem.MolToSmiles(molecule))


def _code(value: Any, names: tuple[str, ...]) -> int:
    return names.index(value.name) if value.name in names else len(names)


def _atom(atom: Any) -> tuple[int, ...]:
    return (
        atom.GetAtomicNum() - 1,
        _code(atom.GetChiralTag(), _CHIRALITIES),
        atom.GetTotalDegree(),
        atom.GetFormalCharge() + 5,
        atom.GetTotalNumHs(),
        atom.GetNumRadicalElectrons(),
        _code(atom.GetHybridization(), _ORBITALS),
        atom.GetIsAromatic(),
        atom.IsInRing(),
    )


def _bond(bond: Any) -> tuple[int, ...]:
    order, stereo = _code(bond.GetBondType(), _ORDERS), _code(bond.GetStereo(), _STEREO)
    return bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), order, stereo, bond.GetIsConjugated()


def _scaffold(molecule: Any) -> str:
    """Bemis and Murcko's: the rings, and the chains between them."""
    from rdkit import Chem
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    try:
        return str(MurckoScaffoldSmiles(mol=molecule, includeChirality=True))
    except RuntimeError:  # a double bond has lost an atom that its stereo refers to
        Chem.RemoveStereochemistry(molecule)
        return str(MurckoScaffoldSmiles(mol=molecule))


def _by_scaffold(scaffolds: list[str], y: np.ndarray, notes: list[str]) -> tuple[Split, ...]:
    """The commonest scaffolds go first, each whole to the first part that has room for it."""
    rows, groups = np.flatnonzero(strata(y) != NO_LABEL).tolist(), defaultdict(list)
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
        notes.append(f"warning: {count} can't be split 80/10/10, so the split is seeded instead")
        return ()
    notes.append(f"split 80/10/10, with each of the {count} in one part")
    return (Split(*map(np.sort, parts)),)


def _dataset(name: str, molecules: list[_Molecule], notes: list[str], **fields: Any) -> Dataset:
    atoms, bonds, _, texts = zip(*molecules, strict=True)
    sizes, links = np.array(list(map(len, atoms))), list(map(len, bonds))
    every = np.concatenate(bonds)
    ends = every[:, :2].T + (sizes.cumsum() - sizes).repeat(links)
    graph, edge_attr = union.arcs(ends, int(sizes.sum()), every[:, 2:], False, notes)
    return union.dataset(
        name, graph, np.arange(len(sizes)).repeat(sizes), np.concatenate(atoms), edge_attr, notes,
        smiles=texts, categories=ATOMS, arc_categories=BONDS, **fields,
    )  # fmt: skip
