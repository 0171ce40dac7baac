"""Loading a class that `compare` pickled, which names the library's modules as they were then."""

from __future__ import annotations

import importlib
import io
import pickle
from typing import Any

MOVED = {
    "unified.arcs": "unified.graph.arcs",
    "unified.coarsening": "unified.graph.coarsening",
    "unified.comparisons": "unified.verification.comparisons",
    "unified.conversion": "unified.pyg.conversion",
    "unified.graph": "unified.graph.base",
    "unified.matching": "unified.graph.matching",
    "unified.pattern": "unified.graph.pattern",
    "unified.problems": "unified.verification.problems",
    "unified.pyg": "unified.pyg.reference",
    "unified.routes": "unified.verification.routes",
    "unified.seen": "unified.graph.edge_index_cache",
    "unified.sparse": "unified.graph.sparse",
    "unified.spectra": "unified.graph.spectra",
    "unified.verification": "unified.verification.checks",
    "unified.weighting": "unified.graph.weighting",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name == "subimport" and module.startswith("cloudpickle"):  # it stands for a module
            return _module
        return super().find_class(MOVED.get(module, module), name)


def _module(name: str) -> Any:
    return importlib.import_module(MOVED.get(name, name))


def unpickled(content: bytes) -> Any:
    """Load a pickle, and find what it names in the modules that have it today."""
    return _Unpickler(io.BytesIO(content)).load()
