"""Readers of the user's own data."""

from suites.data.own.arrays import from_pyg
from suites.data.own.npz import read_npz
from suites.data.own.reading import read

__all__ = ["from_pyg", "read", "read_npz"]
