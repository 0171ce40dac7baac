"""Opens one of the tables of a request with the reader for its suffix."""

from __future__ import annotations

from suites.data.own import delimited, parquet
from suites.data.own.layout import Knows
from suites.data.own.table import Sheet
from suites.data.requests import Request

PARQUET = (".parquet", ".pq")
NO_TABLES = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".mat", ".npy", ".gexf", ".net")
PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".gpickle")


def open_sheet(request: Request, role: str, knows: Knows, notes: list[str]) -> Sheet:
    path = getattr(request, role)
    suffix = delimited.suffix(path)
    if suffix in PARQUET:
        return Sheet.of(parquet.read(path, role))
    if suffix in NO_TABLES + PICKLES:
        raise ValueError(
            f"--{role}: {path}: {suffix} files are not read; save it as CSV or Parquet"
        )
    return delimited.open_sheet(path, role, request.has_header(role), request.decimal, knows, notes)
