"""Graph neural layers under one formalism: y = Θ·S·x."""

from unified import forms, layers
from unified.coarsening import coarsen
from unified.contraction import contract
from unified.graph import Graph
from unified.layer import Layer
from unified.operators import laplacian
from unified.pyg import from_pyg, to_pyg
from unified.sparse import Sparse
from unified.spectra import fourier, lambda_max
from unified.verification import verify

__all__ = [
    "Graph",
    "Layer",
    "Sparse",
    "coarsen",
    "contract",
    "forms",
    "fourier",
    "from_pyg",
    "lambda_max",
    "laplacian",
    "layers",
    "to_pyg",
    "verify",
]
