"""The harness: data, recipes, training, timing, records, tracking and reports."""

import importlib
from typing import Any

__all__ = ["VERSION", "compare"]

VERSION = "0.1.0"


def __getattr__(name: str) -> Any:
    # On first use: it imports torch, which `--help` must not wait for.
    if name == "compare":
        return importlib.import_module("suites.api").compare
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
