"""Molecules through RDKit, with OGB's codes for atoms and bonds."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from suites.core.messages import extra, first_line, quoted
from suites.data import limits
from suites.data.io.table import fold

# How many values each of OGB's codes for an atom and for a bond can take.
ATOMS, BONDS = (119, 5, 12, 12, 10, 6, 6, 2, 2), (5, 6, 2)
FEATURES = (
    "element",
    "chirality",
    "degree",
    "charge",
    "count of hydrogens",
    "count of radicals",
    "hybridisation",
    "kind of ring",
    "kind of ring",
)
# A value that is not listed gets the last code of its column.
_CHIRALITIES = ("CHI_UNSPECIFIED", "CHI_TETRAHEDRAL_CW", "CHI_TETRAHEDRAL_CCW", "CHI_OTHER")
_ORBITALS = ("SP", "SP2", "SP3", "SP3D", "SP3D2")
_ORDERS = ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC")
_STEREO = ("STEREONONE", "STEREOZ", "STEREOE", "STEREOCIS", "STEREOTRANS")
_LENGTH = "characters in a SMILES"
_ATOM = re.compile(r"\[[^\]]*\]|[BCNOPSFIbcnops]")


class Molecule(NamedTuple):
    """A molecule in OGB's codes.

    `atoms` is [atoms, 9]. `bonds` is [bonds, 2 + 3]: the ends, and then the codes. A molecule that
    could not be read has neither, and `fault` says why.
    """

    atoms: np.ndarray = np.empty((0, len(ATOMS)), np.int16)
    bonds: np.ndarray = np.empty((0, 2 + len(BONDS)), np.int16)
    scaffold: str = ""
    canonical: str = ""
    fault: str = ""


def _chem() -> Any:
    return extra("rdkit.Chem", "molecules")


def quietly() -> Any:
    return extra("rdkit.rdBase", "molecules").BlockLogs()


def read_sdf(content: str, name: object) -> pd.DataFrame:
    """Return a row for each molecule, with its title as `name`, its SMILES and its properties."""
    limits.check(name, content.count("\n$$$$"), "graphs")
    chem, rows = _chem(), []
    checked, unchecked = chem.SDMolSupplier(), chem.SDMolSupplier()
    checked.SetData(content)
    unchecked.SetData(content, sanitize=False)
    with quietly():
        for number in range(len(checked)):
            # One that fails RDKit's checks goes on, so that it is refused as its SMILES would be.
            molecule = checked[number] or unchecked[number] or chem.Mol()
            row = {key: molecule.GetProp(key) for key in molecule.GetPropNames()}
            row = {key: value for key, value in row.items() if fold(key) != "smiles"}
            title = checked.GetItemText(number).partition("\n")[0].strip()
            if title and "name" not in map(fold, row):
                row["name"] = title
            rows.append({"smiles": chem.MolToSmiles(molecule), **row})
    if not rows:
        raise ValueError(f"{name} holds no molecule")
    return pd.DataFrame(rows, dtype=object)


def parsed(smiles: str, sanitize: bool = True) -> Any:
    """Return RDKit's molecule, or None."""
    # RDKit would take what follows a space for a name, and pass over what is not ASCII.
    options = _chem().SmilesParserParams()
    options.parseName, options.sanitize = False, sanitize
    if not (smiles and smiles.isascii() and len(smiles) <= limits.LIMITS[_LENGTH]):
        return None
    with quietly():
        return _chem().MolFromSmiles(smiles, options)


def canonical(texts: Sequence[str]) -> list[str]:
    """Return each SMILES as RDKit writes it, or as it is where RDKit is absent or can't read it."""
    if not importlib.util.find_spec("rdkit"):
        return list(texts)
    molecules = zip(texts, map(parsed, texts), strict=True)
    return [
        text if molecule is None else _chem().MolToSmiles(molecule) for text, molecule in molecules
    ]


def molecules(texts: Sequence[str], holder: str, scaffolds: bool) -> list[Molecule]:
    limits.check(holder, len(texts), "graphs")
    longest = max(texts, key=len)
    limits.check(f"{holder}, with {quoted(longest)},", len(longest), _LENGTH)
    limits.check(holder, sum(len(_ATOM.findall(text)) for text in texts), "vertices")
    return [_molecule(text, scaffolds) for text in texts]


def describe_codes(place: int, codes: Sequence[int]) -> str:
    """Say in words which atoms have these codes in that feature."""
    if place:
        return f"an atom with a {FEATURES[place]}"
    table = _chem().GetPeriodicTable()
    return f"atoms ({', '.join(table.GetElementSymbol((code + 1) % ATOMS[0]) for code in codes)})"


def _molecule(smiles: str, with_scaffold: bool) -> Molecule:
    molecule = parsed(smiles)
    if molecule is None:
        return Molecule(fault=_fault(smiles))
    atoms = np.array([_atom(atom) for atom in molecule.GetAtoms()], np.int16)
    atoms = np.where((atoms < 0) | (atoms >= ATOMS), np.array(ATOMS, np.int16) - 1, atoms)
    bonds = np.array([_bond(bond) for bond in molecule.GetBonds()], np.int16).reshape(-1, 5)
    text = _chem().MolToSmiles(molecule)  # before `_scaffold`, which may remove the stereochemistry
    return Molecule(atoms, bonds, _scaffold(molecule) if with_scaffold else "", text)


def _fault(smiles: str) -> str:
    if not smiles:
        return "it has no structure that can be read"
    unchecked = parsed(smiles, sanitize=False)
    with quietly():
        problems = () if unchecked is None else _chem().DetectChemistryProblems(unchecked)
    cause = first_line(problems[0].Message()) if problems else "it is no valid SMILES"
    return f"RDKit can't read {quoted(smiles)}: {cause}"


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
    """Return Bemis and Murcko's scaffold: the rings, and the chains between them."""
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    try:
        return str(MurckoScaffoldSmiles(mol=molecule, includeChirality=True))
    except RuntimeError:  # a double bond has lost an atom that its stereo refers to
        _chem().RemoveStereochemistry(molecule)
        return str(MurckoScaffoldSmiles(mol=molecule))
