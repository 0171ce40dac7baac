"""The harness: data, recipes, training, timing, records, tracking and reports."""

import importlib
from typing import Any

__all__ = ["VERSION", "compare", "load"]

VERSION = "0.2.0"


def __getattr__(name: str) -> Any:
    # On first use: it imports torch, which `--help` must not wait for.
    if name in __all__:
        return getattr(importlib.import_module("suites.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
