"""The groups of scored rows whose errors may be shared, as a results folder keeps them."""

from __future__ import annotations

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from suites.core import storage


@dataclass(frozen=True, eq=False)
class Units:
    """The independent units of one split's scored `rows`. `name` says what they are, in the plural.

    `numbers` is [rows, 2]. A link has the unit of each end, a vertex on a border those of both
    sides, and any other row its own twice. A number means the same unit in every split.
    """

    name: str
    rows: np.ndarray
    numbers: np.ndarray

    @cached_property
    def crossing(self) -> np.ndarray:
        """The places of the rows that are in two units."""
        return np.flatnonzero(self.numbers[:, 0] != self.numbers[:, 1])

    @cached_property
    def present(self) -> np.ndarray:
        """The numbers of the units that have a row here, in rising order."""
        return np.unique(self.numbers)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.sums(np.ones(len(self.rows))) / len(self.rows)

    @cached_property
    def _places(self) -> np.ndarray:
        ends = np.concatenate([self.numbers[:, 0], self.numbers[self.crossing, 1]])
        return self.present.searchsorted(ends)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum the rows' values for each unit that is `present`. A crossing row counts in both."""
        return np.bincount(self._places, np.concatenate([values, values[self.crossing]]))


def effective_count(*numbers: np.ndarray) -> float:
    """Return how many units of equal size are worth those that these numbers name (Kish's formula).

    >>> effective_count(np.array([0, 0, 1, 1])), effective_count(np.array([0, 0, 0, 1]))
    (2.0, 1.6)
    """
    sizes = np.unique(np.concatenate(numbers), return_counts=True)[1].astype(float)
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def _path(folder: Path, fingerprint: str, part: str, split: int) -> Path:
    return folder / "units" / f"{fingerprint[:16]}-{part}-{split}.npz"


def save(folder: Path, fingerprint: str, part: str, split: int, units: Units) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, name=units.name, rows=units.rows, numbers=units.numbers)
    storage.write(_path(folder, fingerprint, part, split), buffer.getvalue())


def load(folder: Path, fingerprint: str, part: str, split: int) -> Units | None:
    """Return the stored units, or None where each row is its own."""
    path = _path(folder, fingerprint, part, split)
    if not path.exists():
        return None
    if not storage.sound_zip(path):
        raise ValueError(f"{path} is damaged: run the same command again to remake it")
    with np.load(path) as file:
        return Units(str(file["name"]), file["rows"], file["numbers"])
