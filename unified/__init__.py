"""Graph neural layers under one formalism: y = Θ·S·x."""

import importlib
from types import ModuleType

from unified import forms, layers
from unified.acceleration import accelerate, left_to_pyg, trace
from unified.analysis import recover, relate
from unified.block import Block
from unified.contraction import contract
from unified.graph import Graph
from unified.graph.coarsening import coarsen
from unified.graph.sparse import Sparse
from unified.graph.spectra import fourier, lambda_max
from unified.layer import Layer
from unified.operators import laplacian
from unified.pyg.conversion import from_pyg, to_pyg
from unified.verification.checks import verify

__all__ = [
    "Block",
    "Graph",
    "Layer",
    "Sparse",
    "accelerate",
    "coarsen",
    "contract",
    "figures",
    "forms",
    "fourier",
    "from_pyg",
    "lambda_max",
    "laplacian",
    "layers",
    "left_to_pyg",
    "recover",
    "relate",
    "to_pyg",
    "trace",
    "verify",
]


def __getattr__(name: str) -> ModuleType:
    # On first use, so that importing the library doesn't import Matplotlib.
    if name == "figures":
        return importlib.import_module("unified.figures")
    raise AttributeError(f"module 'unified' has no attribute {name!r}")
