"""A molecule's Morgan fingerprint and descriptors, from RDKit."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np
import scipy.sparse as sp

from suites.core.identity import digest
from suites.core.messages import extra
from suites.data import files
from suites.data.dataset import Dataset
from suites.data.features.graphs import pooled
from suites.data.io import chemistry

RADIUS, BITS = 2, 2048
# These are RDKit's compiled descriptors. They are named, so that another release gives the same
# columns. The rest of its list takes many times as long.
DESCRIPTORS = (
    "CalcExactMolWt", "CalcCrippenDescriptors", "CalcTPSA", "CalcLabuteASA", "CalcFractionCSP3",
    "CalcNumHBA", "CalcNumHBD", "CalcNumRotatableBonds", "CalcNumHeteroatoms", "CalcNumAmideBonds",
    "CalcNumRings", "CalcNumAromaticRings", "CalcNumSaturatedRings", "CalcNumHeterocycles",
    "CalcNumAromaticHeterocycles", "CalcHallKierAlpha", "CalcKappa1", "CalcKappa2", "CalcChi0v",
    "CalcChi1v", "SlogP_VSA_", "SMR_VSA_", "PEOE_VSA_", "MQNs_",
)  # fmt: skip
# The features of so many molecules are worth keeping on disk.
WORTH_STORING = 5000


def morgan_bits(data: Dataset, rows: np.ndarray) -> sp.csr_array:
    return _with_encodings(data, rows, _table(_smiles(data), False)[rows].sign())


def counts_and_descriptors(data: Dataset, rows: np.ndarray) -> sp.csr_array:
    return _with_encodings(data, rows, _table(_smiles(data), True)[rows])


def _smiles(data: Dataset) -> tuple[str, ...]:
    if data.smiles is None:
        raise ValueError("this model reads molecules' SMILES, and these graphs have none")
    return tuple(data.smiles)


def _with_encodings(data: Dataset, rows: np.ndarray, table: sp.csr_array) -> sp.csr_array:
    encoded = sum(width for _, width in data.encoded)
    if not encoded:
        return table
    encodings = sp.csr_array(pooled(data, data.features[:, -encoded:])[rows])
    return sp.hstack([table, encodings], "csr", np.float32)


@functools.lru_cache(maxsize=2)
def _table(smiles: tuple[str, ...], with_descriptors: bool) -> sp.csr_array:
    make = functools.partial(_computed, smiles, with_descriptors)
    if len(smiles) < WORTH_STORING:
        arrays = make()
    else:
        version = extra("rdkit", "molecules").__version__
        settings = digest(smiles), RADIUS, BITS, with_descriptors and DESCRIPTORS, version
        arrays = files.prepared(settings, make)
    return sp.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), arrays["shape"])


def _computed(smiles: tuple[str, ...], with_descriptors: bool) -> dict[str, np.ndarray]:
    """Return the parts of the sparse table. A molecule that can't be read has a row of 0."""
    generators = extra("rdkit.Chem.rdFingerprintGenerator", "molecules")
    morgan = generators.GetMorganGenerator(radius=RADIUS, fpSize=BITS)
    described = len(_descriptors(chemistry.parsed("C"))) if with_descriptors else 0
    table = np.zeros((len(smiles), BITS + described), np.float32)
    with chemistry.quietly():
        for row, molecule in zip(table, map(_molecule, smiles), strict=True):
            if molecule is None:
                continue
            row[:BITS] = morgan.GetCountFingerprintAsNumPy(molecule)
            if with_descriptors:
                with contextlib.suppress(RuntimeError, ValueError):  # it has an impossible valence
                    row[BITS:] = np.nan_to_num(_descriptors(molecule), posinf=0, neginf=0)
    sparse = sp.csr_array(table)
    return {key: np.asarray(getattr(sparse, key)) for key in ("data", "indices", "indptr", "shape")}


def _molecule(smiles: str) -> Any:
    """Parse a SMILES. Published sets have a few that RDKit reads only without its checks."""
    molecule = chemistry.parsed(smiles)
    if molecule is not None:
        return molecule
    unchecked = chemistry.parsed(smiles, sanitize=False)
    if unchecked is not None:
        unchecked.UpdatePropertyCache(strict=False)
        extra("rdkit.Chem", "molecules").GetSymmSSSR(unchecked)
    return unchecked


def _descriptors(molecule: Any) -> np.ndarray:
    functions = extra("rdkit.Chem.rdMolDescriptors", "molecules")
    return np.hstack([getattr(functions, name)(molecule) for name in DESCRIPTORS])
