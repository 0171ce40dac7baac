"""Opens one of the tables of a request with the reader for its suffix."""

from __future__ import annotations

from suites.data.own import delimited, parquet
from suites.data.own.layout import Knows
from suites.data.own.table import Sheet
from suites.data.requests import Request

PARQUET = (".parquet", ".pq")
NO_TABLES = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".mat", ".npy", ".gexf", ".net")
PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".gpickle")
ELSEWHERE = {".json": "lists of features go to --features", ".zip": "TU or OGB goes to --graphs"}


def open_sheet(request: Request, role: str, knows: Knows, notes: list[str]) -> Sheet:
    """`role` is one of `requests.TABLES`."""
    path = getattr(request, role.replace("-", "_"))
    suffix = delimited.suffix(path)
    if suffix in PARQUET:
        return parquet.read(path, role)
    if suffix in NO_TABLES + PICKLES:
        hint = f" ({ELSEWHERE[suffix]})" if suffix in ELSEWHERE else ""
        raise ValueError(
            f"--{role}: {path}: {suffix} files are not read; save it as CSV or Parquet{hint}"
        )
    return delimited.open_sheet(path, role, request, knows, notes)
